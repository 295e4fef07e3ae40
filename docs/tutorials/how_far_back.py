"""
How far back does my language model look?
=========================================

Cut a sentence into a *prefix*, a *gap* and a *suffix*, and swap the prefix for another sentence's.
If the model now finds the suffix less likely, it carried information across the gap. Widen the gap
until the swap stops mattering, and you know how far back it looks.
"""

# %%
# A language with a known answer
# ------------------------------
# Our language has six words. Each word usually copies the word four places back, sometimes copies
# the previous word, and is otherwise random. So a perfect model looks exactly four words back.

import matplotlib.pyplot as plt
import torch
from torch import nn

import seprank
from rnnscope import models

torch.manual_seed(0)
START = 6  # The id before every sentence.


def sentences(count):
    ids = torch.randint(6, (count, 16))
    for place in range(4, 16):
        luck = torch.rand(count)
        ids[luck < 0.9, place] = ids[luck < 0.9, place - 1]
        ids[luck < 0.6, place] = ids[luck < 0.6, place - 4]
    return ids


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(7, 16), nn.Linear(48, 7)
        self.lstm = nn.LSTM(16, 48, batch_first=True)

    def forward(self, ids, state=None):  # Logits for each next word.
        hidden, state = self.lstm(self.embed(ids), state)
        return self.out(hidden), state


model = LanguageModel()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(400):
    ids = sentences(64)
    logits, _ = model(nn.functional.pad(ids[:, :-1], (1, 0), value=START))
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits.mT, ids).backward()
    optimizer.step()

# %%
# Measure it
# ----------
# ``context_use`` tries every prefix with every suffix, in blocks of held-out sentences.

held_out = sentences(256).tolist()
gaps = range(7)
options = {"gaps": gaps, "size": 16, "blocks": 16}
trained = seprank.context_use(seprank.RecurrentScorer(model, start=START), held_out, **options)
print(trained)

# %%
# Read the column of *nats*, the unit of information with natural logarithms. Zero means that the
# prefix is no help. The information falls as the gap widens, and is about zero from gap 4. Across
# three words the model still uses the prefix, so it looks four back, as it should.
#
# No estimate can pass the *ceiling*, the logarithm of the block size. The note warns that the
# highest values are near it, and may be too low. The singular values describe the block's table of
# probabilities. All but the first shrink as the prefix matters less.
#
# Check that it can say no
# ------------------------
# An untrained network knows nothing about the language. A bigram model sees only the previous word.
# We measure both on the same sentences.

untrained = seprank.RecurrentScorer(LanguageModel(), start=START)
bigram = models.NGramLM(sentences(1000).tolist(), 7, order=2, boundary=START)
curves = {
    "trained LSTM": trained,
    "untrained LSTM": seprank.context_use(untrained, held_out, **options),
    "bigram": seprank.context_use(bigram, held_out, **options),
}

figure, axes = plt.subplots(layout="constrained")
for name, curve in curves.items():
    low, high = torch.tensor([curve[gap].interval for gap in gaps]).T
    axes.plot(gaps, [curve[gap].information for gap in gaps], "o-", label=name)
    axes.fill_between(gaps, low, high, alpha=0.2)
axes.set(xlabel="gap (words)", ylabel="information (nats)")
axes.legend()
plt.show()

# %%
# The untrained network stays near zero. The bigram carries a little at gap 0, and exactly nothing
# after that. The bands are 95% intervals. They cover the luck of the sample, but not of training.
#
# To compare two models, subtract them sentence by sentence. This interval lies above zero, so the
# LSTM carries more across three words.

print(trained.minus(curves["bigram"])[3])

# %%
# Next
# ----
# Put in your own module and held-out ids. For a Hugging Face model, use ``seprank.CausalScorer``.
# A flat curve can also mean that the text has nothing worth remembering, so compare models on one
# text and one block size. The command ``rnnscope measure`` adds controls for you. The
# manual's how-to guides show it on real text.
