"""The model's hidden states as points in a plane, coloured by state or by class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.spatial.distance import cdist, pdist

from .labels import MOST_IN_LEGEND, colours, legend

_MOST_COMPONENTS = 128
_DIRECTIONS = 8
_PLANES = 600


class Cloud(NamedTuple):
    """The model's vector after each of some sequences, with the state or class that each has.

    The vectors are ``hidden`` states, or else outputs. ``lengths`` is the least and the greatest.
    """

    vectors: np.ndarray
    groups: np.ndarray
    hidden: bool
    lengths: tuple[int, int]


def draw_cloud(axes: Axes, cloud: Cloud, names: Sequence[str], by: str) -> str:
    """Draw the points, coloured ``by`` "element", "state" or "class", and return the caption.

    Classes are read from these very vectors, so their plane is not chosen to part them.
    """
    what = "hidden states" if cloud.hidden else "outputs"
    axes.set_title(f"{what.capitalize()}, coloured by {by}")
    finite = np.isfinite(cloud.vectors).all(axis=1)
    if finite.sum() < len(finite) / 2:
        axes.set_axis_off()
        return f"Most {what} are not finite, so none is drawn."
    groups, points = cloud.groups[finite], _components(cloud.vectors[finite])
    if by == "class" or len(set(groups[::2])) < 2:
        axes.set(xlabel="first principal component", ylabel="second principal component")
        squares = np.square(points).sum(axis=0)
        how = "They are all the same."
        if squares.any():
            how = f"The plane holds {squares[:2].sum() / squares.sum():.0%} of their variance."
    else:
        points, right = separate(points[:, :_MOST_COMPONENTS], groups)
        groups = groups[1::2]
        axes.set(xlabel="a plane that parts the colours, fitted on a second sample")
        axes.set(xticks=[], yticks=[])
        how = (
            "The plane was fitted on a second such sample, to part the colours. In the whole "
            f"space, {right:.0%} of the points lie nearest their own colour's centre; the "
            f"commonest colour has {np.bincount(groups).max() / len(groups):.0%}."
        )
    shades = colours(len(names))
    axes.scatter(points[:, 0], points[:, 1], c=shades[groups], s=12, alpha=0.7, linewidths=0)
    if len(names) <= MOST_IN_LEGEND:
        handles = [Line2D([], [], color=shade, marker="o", ls="") for shade in shades]
        title = "class" if by == "class" else "state: class"
        legend(axes, handles, names, title=title, loc="center left", bbox_to_anchor=(1, 0.5))
    lack = "" if cloud.hidden else "The model gives no hidden state to show. "
    return (
        f"{lack}The points are the model's {what} after {len(groups):,} random sequences of "
        f"{cloud.lengths[0]} to {cloud.lengths[1]} words, coloured by {by}. {how}"
    )


def separate(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit Fisher's discriminants on the even rows. Return the odd rows in a plane of them.

    The second result is the share of odd rows that lie nearest their own group's centre.
    """
    known, member = np.unique(groups[::2], return_inverse=True)
    centres = np.stack([points[::2][member == one].mean(axis=0) for one in range(len(known))])
    spreads, axes = np.linalg.eigh(np.cov((points[::2] - centres[member]).T))
    whitening = axes / np.sqrt(np.abs(spreads) + (1e-3 * points.var(axis=0).mean() or 1))
    centres, held_out = centres @ whitening, points[1::2] @ whitening
    right = float(np.mean(known[cdist(held_out, centres).argmin(axis=1)] == groups[1::2]))
    best = np.linalg.svd(centres - centres.mean(axis=0))[2][
        : np.clip(len(known) - 1, 2, _DIRECTIONS)
    ]
    # The first two discriminants may stack groups, so other planes of the first few are tried.
    tried = np.linalg.qr(np.random.default_rng(0).normal(size=(_PLANES, len(best), 2)))[0]
    planes = best.T @ np.concatenate([np.eye(len(best), 2)[None], tried * (len(best) > 2)])
    plane = min(planes, key=lambda one: np.mean(1 / (1 + pdist(centres[:64] @ one) ** 4)))
    return held_out @ plane, right


def _components(vectors: np.ndarray) -> np.ndarray:
    """Return each vector's principal components, of which there are two at least."""
    centred = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 1)))
    left, singular, _ = np.linalg.svd(centred, full_matrices=False)
    return left * singular
