"""The claims of Cantrell (2018), "The emergent algebraic structure of RNNs and embeddings in NLP".

The checks import torch when they run, so that listing the claims costs nothing.
"""

from ..claim import Claim
from . import axioms, geometry, grids, initial_state, transport

CLAIMS = (
    Claim("identity", "§4.2: some word leaves the state as it is", axioms.holds("identity")),
    Claim(
        "inverse",
        "§4.2: each word has an inverse, when m is large against n",
        axioms.holds("inverse"),
    ),
    Claim(
        "closure",
        "§4.2: two arbitrary words do not act like any one word",
        axioms.fails("closure"),
    ),
    Claim(
        "bracket",
        "§4.2: the bracket of two words does not act like any one word",
        axioms.fails("bracket"),
    ),
    Claim(
        "sentence-closure",
        "§4.2: two words of one sentence act like one word, when m is large against n",
        axioms.holds("sentence_closure"),
    ),
    Claim(
        "composite-closure",
        "§4.2: a whole sentence acts like one word, when m is large against n",
        axioms.holds("composite_closure"),
    ),
    Claim(
        "composite-inverse",
        "§4.2: one word undoes a whole sentence, when m is large against n",
        axioms.holds("composite_inverse"),
    ),
    Claim("lie-group", "§5.1: trained words are elements of a Lie group", axioms.lie_group),
    Claim(
        "parallel-transport",
        "§5.1: RNNs learn parallel transport, since their update has the form of Eq. 2.1",
        transport.parallel_transport,
    ),
    Claim(
        "initial-state",
        "§3.2: the network is insensitive to its initial state",
        initial_state.initial_state,
    ),
    *grids.CLAIMS,
    Claim(
        "cone-geometry",
        "§4.4: words of one sentence are near perpendicular, and occupy a cone",
        geometry.cone_geometry,
    ),
    Claim(
        "distance-predicts-action",
        "§4.4: two words' distance predicts how differently they act, better than their cosine",
        geometry.distance_predicts_action,
    ),
)

__all__ = ["CLAIMS"]
