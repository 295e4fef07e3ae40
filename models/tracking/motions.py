"""Tasks whose words are small motions, far from the half turn that has two logarithms."""

import numpy as np

from .task import LinearTask

TURN = 0.4
SECOND_TURN = 0.3
STEP = 0.2


def motion_task(name: str, *, whole_state: bool) -> LinearTask:
    """Return the task ``rotations``, ``planar-path`` or ``torus``."""
    if name == "rotations":
        shown, start = ["x", "y", "z"], [2 / 7, 3 / 7, 6 / 7]
        motions = {"x": _turn(3, 1, TURN), "y": _turn(3, 2, TURN), "z": _turn(3, 0, TURN)}
    elif name == "planar-path":
        shown, start = ["x", "y", "cos", "sin"], [0, 0, 1, 0]
        motions = {"step": np.eye(4) + STEP * np.eye(4, k=2), "turn": _turn(4, 2, TURN)}
    else:
        shown, start = ["cos a", "sin a", "cos b", "sin b"], [1, 0, 1, 0]
        motions = {"a": _turn(4, 0, TURN), "b": _turn(4, 2, SECOND_TURN)}
    matrices: dict[str, np.ndarray] = {}
    for word, matrix in motions.items():
        matrices |= {f"{word}+": matrix, f"{word}-": np.linalg.inv(matrix)}
    return LinearTask(matrices, start, shown if whole_state else shown[:1])


def _turn(size: int, axis: int, angle: float) -> np.ndarray:
    """Return the rotation that turns one axis towards the next."""
    matrix, plane = np.eye(size), [axis, (axis + 1) % size]
    cos, sin = np.cos(angle), np.sin(angle)
    matrix[np.ix_(plane, plane)] = [[cos, -sin], [sin, cos]]
    return matrix
