"""Separation rank."""
