"""Proofs of rank by elimination modulo a prime."""
