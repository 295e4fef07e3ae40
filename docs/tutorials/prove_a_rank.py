"""
Prove the rank of my own layer
==============================

How much can a layer let the two halves of a sentence interact? Write its outputs in a table, with a
row for each first half and a column for each second half. That table's rank is the *separation
rank*. It is the fewest terms in a sum of this form:

:math:`y = f_1(\\text{left})\\,g_1(\\text{right}) + \\dots + f_K(\\text{left})\\,g_K(\\text{right})`

A low rank is a bottleneck that no training can remove.
"""

# %%
# Write a layer
# -------------
# A gate decides how much of the state each word overwrites. With ``feedback``, the gate also
# reads the state, as a GRU's does.

import tempfile

import matplotlib.pyplot as plt
import torch
from torch import nn

import seprank


class Gated(nn.Module):
    def __init__(self, width, feedback=False):
        super().__init__()
        self.gate, self.value = nn.Embedding(4, width), nn.Embedding(4, width)
        self.out, self.feedback = nn.Linear(width, 1), feedback

    def forward(self, ids):  # (batch, length) -> (batch,)
        state = 0
        for word in ids.unbind(1):
            gate = torch.sigmoid(self.gate(word) + (state if self.feedback else 0))
            state = (1 - gate) * state + gate * self.value(word)
        return self.out(state)[:, 0]


# %%
# Prove its rank
# --------------
# We take sentences of four words, from a vocabulary of ``dim=4``. They are *cut* after the second
# word. So the table is 16 by 16, and no rank can pass 16.

certificate = seprank.certify_module(Gated(width=3), length=4, dim=4)
print(certificate)

# %%
# The rank is exactly 4. The second half can only weigh the state's three numbers and add a term
# of its own. *Generic* means that almost all weights give this rank, so we needed no training.
#
# This is a proof. A rank computed in floating point depends on a tolerance, but here every rounding
# error is bounded. Anyone can check the saved certificate without your code:

with tempfile.TemporaryDirectory() as folder:
    certificate.save(f"{folder}/gated.json")
    rechecked = seprank.recheck(f"{folder}/gated.json")
print(rechecked)

# %%
# Compare designs
# ---------------
# As a control, we add a model that only sums its words. It is f(left) + g(right), so its rank must
# be 2 at any width.


class BagOfWords(Gated):
    def forward(self, ids):
        return self.out(self.value(ids)).sum((1, 2))


widths = [1, 2, 3]
designs = {
    "gate with feedback": [Gated(width, feedback=True) for width in widths],
    "gate": [Gated(width) for width in widths],
    "bag of words": [BagOfWords(width) for width in widths],
}
ranks = {
    name: [seprank.certify_module(layer, length=4, dim=4).rank for layer in layers]
    for name, layers in designs.items()
}

figure, axes = plt.subplots(layout="constrained")
for name, proved in ranks.items():
    axes.plot(widths, proved, "o-", label=name)
axes.set(xlabel="width", ylabel="proved separation rank", xticks=widths, ylim=(0, 17))
axes.legend()
plt.show()

# %%
# The bag of words stays at 2. The gate has rank width + 1. With feedback, a single unit already
# fills the table, so the rank at this size cannot tell its widths apart.
#
# An exact rank counts every term, however faint. It says what a layer can express, and not what
# it will learn.
#
# Next
# ----
# Put in your own module, and start small. Where the proved bounds ``lower`` and ``upper`` differ,
# ``rank`` is ``None``. Pass ``weights="given"`` to certify trained weights. To see how much of its
# rank a trained model shows on real text, use ``seprank.measure``. The manual's how-to guides
# list the operators that a module may use.
