"""The algebra that a network has learned, read from its outputs alone."""
