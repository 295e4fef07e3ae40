"""The work of the commands that examine something: a module for each."""
