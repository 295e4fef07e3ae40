"""Bounds on the rank as exact counts, and the search for architectures that reach a rank."""
