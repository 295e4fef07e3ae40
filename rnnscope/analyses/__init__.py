"""The work of the commands that examine something, and their choice of sentences and words."""
