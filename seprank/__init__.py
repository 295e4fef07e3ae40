"""Separation rank: exact bounds and certificates, tensors, and measurements of trained models."""

import lazy_loader

# The names are listed in __init__.pyi. Each loads its libraries only when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
