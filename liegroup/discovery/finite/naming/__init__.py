"""Proofs that a finite group is one with a name."""
