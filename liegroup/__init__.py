"""Lie-group axioms."""
