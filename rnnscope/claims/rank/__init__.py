"""Numbers as the separation-rank paper prints them."""
