"""A figure for each claim of the Lie paper that one trained GRU settles."""

from collections.abc import Callable

from rnnscope.claims.claim import Context
from rnnscope.claims.lie.experiment import reports
from rnnscope.claims.lie.geometry import actions, words
from rnnscope.claims.lie.initial_state import fading

from .. import geometry
from ..axioms import CAPTIONS, draw_losses
from ..pages.page import Picture


def _losses(*tests: str) -> Callable[[Context], Picture]:
    return lambda context: Picture(draw_losses(context.shared(reports), tests), CAPTIONS["losses"])


DRAWINGS: dict[str, Callable[[Context], Picture]] = {
    "identity": _losses("identity"),
    "inverse": _losses("inverse"),
    "closure": _losses("closure"),
    "bracket": _losses("bracket"),
    "sentence-closure": _losses("sentence_closure"),
    "composite-closure": _losses("composite_closure"),
    "composite-inverse": _losses("composite_inverse"),
    "lie-group": _losses("identity", "inverse", "closure"),
    "parallel-transport": _losses("inverse"),
    "initial-state": lambda context: Picture(
        geometry.draw_initial_state(context.shared(fading)), CAPTIONS["initial-state"]
    ),
    "cone-geometry": lambda context: Picture(
        geometry.draw_cosines(context.shared(words)), CAPTIONS["cosines"]
    ),
    "distance-predicts-action": lambda context: Picture(
        geometry.draw_similarity(context.shared(actions)[0]), CAPTIONS["similarity"]
    ),
}
"""By claim. Each draws from work that the claim's check has already shared."""
