"""How much context some language models use, on one sample of a text."""
