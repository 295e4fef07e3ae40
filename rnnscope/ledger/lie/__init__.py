"""The claims of Cantrell (2018), "The emergent algebraic structure of RNNs and embeddings in NLP".

These need no study, and share one small GRU. The checks import torch when they run, so that
listing the claims costs nothing.

The GRU has m = 64 and n = 32, and is trained afresh on the built-in corpus or on ``--data``. That
needs 100 texts. At most 25,000 training texts are read, to their 64th token, and at most 3,000 test
texts. If the GRU is not clearly better than guessing, every claim here is inconclusive.

The seven tests are judged with one word for all states. The weaker reading and the controls are
evidence, and do not move their verdicts. A claim is confirmed under these conditions:

- ``identity``, ``inverse``, ``sentence-closure``, ``composite-closure`` and ``composite-inverse``:
  the test passes.
- ``closure`` and ``bracket``: the test fails, as the paper says.
- ``lie-group``: identity, inverse and closure pass, the untrained twin is behind on one of them,
  and doing nothing does not pass them too. If they fail but the outputs show a group, it is
  inconclusive.
- ``parallel-transport``: Eq. 2.1 holds and the inverse passes, with the twin behind and doing
  nothing failing. The equation only rewrites h′ = R h, so every first-order RNN satisfies it.
  Transport by a group can also be undone.
- ``initial-state``: retraining from zero, and swapping in zero or −h₀, each move the accuracy by
  less than 2.4 points. That is what retraining alone did in the paper. The paper does not say
  whether it retrained or swapped, so the claim is inconclusive unless the two agree.
- ``cone-geometry``: different words of a sentence are within 15° of perpendicular on average, yet
  closer than in shuffled sentences.
- ``distance-predicts-action``: over random pairs, distance has a higher rank correlation with Eq.
  3.3 than the angle has.

A confirmed claim is marked "untrained too" if an untrained network meets it as well. It then shows
nothing about training. In the seven tests, the twin has fresh cell weights and reads the trained
word vectors. Elsewhere its word vectors are fresh too.

Four more claims need many trainings. The study gru-grid settles ``accuracy-grid``,
``dimension-strata`` and ``pretrained-vectors``. The rule for ``latent-dimension`` is in
``rnnscope.studies.projection.claims``.
"""

from . import axioms, geometry, initial_state, transport

CLAIMS = (*axioms.CLAIMS, *transport.CLAIMS, *initial_state.CLAIMS, *geometry.CLAIMS)
