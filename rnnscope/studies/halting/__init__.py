"""A positive control for adaptive depth: the parity of a vector, after Graves (2016)."""
