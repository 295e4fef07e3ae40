"""Class and sample weights, with the meanings that scikit-learn gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._checks import non_negative
from ..errors import ModelError


def as_weights(sample_weight: Any, count: int) -> np.ndarray:
    """Accept a weight for each text, one number for all, or None. The largest becomes 1."""
    given = 1.0 if sample_weight is None else sample_weight
    try:
        weights = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"sample_weight must be a list of numbers; got {given!r:.60}") from None
    if weights.shape not in ((), (count,)):
        raise ModelError(
            f"each text needs one sample_weight; got {count} texts and shape {weights.shape}"
        )
    weights = np.broadcast_to(weights, count)
    for weight in (weights.min(), weights.max()):
        non_negative("every sample_weight", float(weight))
    if not weights.any():
        raise ModelError("every sample_weight is zero, which leaves nothing to train on")
    return weights / weights.max()


def row_weights(
    class_weight: Any, classes: np.ndarray, targets: np.ndarray, given: np.ndarray, held: np.ndarray
) -> np.ndarray | None:
    """Return each text's class weight times its ``given`` one, or None if all weigh the same.

    They average 1 over the training texts, and over the ``held`` ones, so the loss keeps its
    scale beside the ponder cost and the gradient's limit.
    """
    totals = np.bincount(targets[~held], given[~held], minlength=len(classes))
    factors = _by_class(class_weight, classes.tolist(), totals)
    if np.count_nonzero(factors * totals) < 2:
        raise ModelError("training needs two classes or more whose weight is not zero")
    weights = given * (factors / factors.max())[targets]
    if (weights == weights[0]).all():
        return None
    if held.any() and not weights[held].any():
        raise ModelError("every validation text has the weight zero")
    for part in filter(np.any, (held, ~held)):
        weights[part] /= weights[part].mean()
    return weights


def _by_class(class_weight: Any, labels: list[Any], totals: np.ndarray) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(1, totals, out=np.zeros(len(labels)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ModelError(
            f'class_weight must be "balanced" or a dictionary; got {class_weight!r:.60}'
        )
    # A fold may lack a label. That is a misspelling only if some class is left without a weight.
    unknown = class_weight.keys() - set(labels)
    if unknown and set(labels) - class_weight.keys():
        raise ModelError(
            f"class_weight names {min(unknown, key=repr)!r}, which is none of the labels "
            f"{labels!r:.60}"
        )
    return np.array(
        [non_negative(f"class_weight[{one!r}]", class_weight.get(one, 1)) for one in labels]
    )
