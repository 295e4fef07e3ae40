"""Proofs of the separation rank of any torch module."""
