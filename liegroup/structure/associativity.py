"""Whether the product of words is associative.

Maps always compose associatively. The product w2·w1, though, is a word found by a search, which
stands for R_{w2} R_{w1} only as well as closure holds; so the two bracketings of three can differ.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..axioms.probe import Probe, as_array
from ..solver import search
from ..solver.objective import Objective


def associativity(probe: Probe) -> np.ndarray:
    """Return |R_a h − R_b h| / |R_{w3} R_{w2} R_{w1} h| for a = w3·(w2·w1) and b = (w3·w2)·w1."""
    action, size = probe.action, probe.embeddings.shape[1]
    triples = probe.corpus.operands("associativity", probe.settings.problems)[probe.rows]
    first, second, third = probe.embeddings[torch.tensor(triples)].unbind(1)
    fit, held_out = probe.states

    def product(earlier: Tensor, later: Tensor, states: Tensor) -> Tensor:
        targets = action(later[:, None], action(earlier[:, None], states))
        starts = torch.stack([earlier + later, later], 1)
        return search(Objective.of(action, size, states, targets), probe.options, starts).words

    left = product(product(first, second, fit), third, fit)
    # w3·w2 is fitted on the states where it will act, as per_state needs.
    right = product(first, product(second, third, action(first[:, None], fit)), fit)
    whole = Objective.of(action, size, held_out, probe.read(triples, held_out))
    return as_array(replace(whole, targets=action(right[:, None], held_out)).score(left))
