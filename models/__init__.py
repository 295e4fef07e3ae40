"""The papers' models as torch modules, with one trainer and one checkpoint format.

``__init__.pyi`` lists the names. Each is imported at its first use, so importing loads no torch.
"""

import lazy_loader

_FOR_THE_APPLICATION = {
    "LastStateClassifier",
    "PooledClassifier",
    "architectures_with",
    "language_models",
    "stored_classes",
    "use_device",
}

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in _FOR_THE_APPLICATION]
