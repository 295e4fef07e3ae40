"""Turning a torch module into a circuit. Only this part of a proof needs torch."""
