"""Checking an estimator's texts, labels and weights, and holding some out.

Class and sample weights have the meanings that scikit-learn gives them.
"""

from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from .._limits import check_classes
from ..errors import ModelError, check_int, fraction, non_negative

_MIN_VALIDATION = 10
# These can be iterated, but give letters, keys, or an order that pairs no text with its label.
_NO_COLUMN = (str, bytes, Mapping, Set)


def as_rows(
    X: object, y: object, sample_weight: object, validation: object, share: float, seed: int
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return all texts, the classes, and each text's class number, holding out and weight."""
    texts = as_texts(X)
    classes, targets = np.unique(as_labels(y, len(texts)), return_inverse=True)
    if len(classes) < 2:
        raise ModelError(f"training needs two classes or more; got {classes.tolist()}")
    check_classes(len(classes))
    weights = as_weights(sample_weight, len(texts))
    kept = np.flatnonzero(weights)
    texts, targets, weights = [texts[row] for row in kept], targets[kept], weights[kept]
    if validation is None:
        share = fraction("validation_fraction", share)
        held = held_out(targets, share, check_int("seed", seed, 0))
        return texts, classes, targets, held, weights
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ModelError("validation must be a pair (texts, labels)")
    more = as_texts(validation[0])
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    try:
        extra = [numbers[label] for label in as_labels(validation[1], len(more)).tolist()]
    except KeyError as error:
        raise ModelError(f"the validation label {error} never occurs in training") from None
    held = np.arange(len(texts) + len(more)) >= len(texts)
    weights = np.concatenate([weights, np.ones(len(more))])
    return texts + more, classes, np.array([*targets, *extra]), held, weights


def as_texts(texts: object) -> list[str]:
    """Accept a list, array, Series or one-column table of strings."""
    if isinstance(texts, _NO_COLUMN) or not isinstance(texts, Iterable):
        raise ModelError(f"texts must be a list of strings; got one {type(texts).__name__}")
    rows = _column("texts", texts)
    for number, text in enumerate(rows):
        if not isinstance(text, str):
            raise ModelError(f"every text must be a string; text {number} is {text!r:.60}")
    return rows


def as_labels(labels: object, count: int) -> np.ndarray:
    """Accept one label for each text: all strings, or all whole numbers."""
    if isinstance(labels, _NO_COLUMN) or not isinstance(labels, Iterable):
        raise ModelError(f"labels must be a list, one for each text; got {labels!r:.60}")
    rows = [
        label.item() if isinstance(label, np.generic) else label
        for label in _column("labels", labels)
    ]
    if len(rows) != count:
        raise ModelError(f"each text needs one label; got {count} texts and {len(rows)} labels")
    for number, label in enumerate(rows):
        whole_number = isinstance(label, Real) and label % 1 == 0
        if not (isinstance(label, str) if isinstance(rows[0], str) else whole_number):
            raise ModelError(
                f"labels must be all strings or all whole numbers; label {number} is {label!r:.60}"
            )
    return np.array(rows)


def held_out(targets: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark that share of each class, but never all of one, and nothing if it comes to under ten."""
    random = np.random.default_rng(seed)
    marked = np.zeros(len(targets), dtype=bool)
    for target in np.unique(targets):
        rows = random.permutation(np.flatnonzero(targets == target))
        marked[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
    return marked & (marked.sum() >= _MIN_VALIDATION)


def _column(name: str, values: Iterable[object]) -> list[Any]:
    shape = getattr(values, "shape", None)
    if shape is None:
        return list(values)
    if len(shape) == 0 or tuple(shape[1:]) not in ((), (1,)):
        raise ModelError(f"{name} must be one column; got shape {tuple(shape)}")
    return np.asarray(values).ravel().tolist()


def as_weights(sample_weight: object, count: int) -> np.ndarray:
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


def _by_class(class_weight: object, labels: list[object], totals: np.ndarray) -> np.ndarray:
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
