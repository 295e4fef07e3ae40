"""The claims of Cantrell (2018), "The emergent algebraic structure of RNNs and embeddings in NLP".

These need no study, and share one small GRU. The checks import torch when they run, so that
listing the claims costs nothing.
"""

from . import axioms, geometry, initial_state, transport

CLAIMS = (*axioms.CLAIMS, *transport.CLAIMS, *initial_state.CLAIMS, *geometry.CLAIMS)
