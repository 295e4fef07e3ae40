"""Measuring a trained model: how far back it looks, and its separation rank on a sample."""
