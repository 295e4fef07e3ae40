"""
How far back does my language model look?
=========================================

Take away all that lies more than a *gap* before a word. If the model now finds the word less
likely, it was using context beyond that gap. Widen the gap until this stops mattering, and you know
how far back it looks.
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
# ``ablate_context`` scores words throughout some held-out text. We ask for one *target* after each
# gap, so that each figure is about that distance alone.

held_out = sentences(400).tolist()
options = {"gaps": range(1, 7), "targets": 1}
trained = seprank.ablate_context(seprank.RecurrentScorer(model, start=START), held_out, **options)
print(trained)

# %%
# The *gain* is the rise in the loss, in nats: the unit of information with natural logarithms. It
# is large up to a gap of 3, and then about zero. A gap of 3 hides the word four places back, and a
# gap of 4 does not. So the model looks four back, as it should.
#
# The far context is taken away in two ways. A *cut* removes it, and a *swap* puts in another
# sentence's. The gain is the smaller rise, since each can be fooled. Here the swap is the
# larger, because a wrong word misleads the model more than a missing one does.
#
# Check that it can say no
# ------------------------
# An untrained network knows nothing about the language. A bigram model sees only the previous word.
# We measure both on the same windows.

untrained = seprank.RecurrentScorer(LanguageModel(), start=START)
bigram = models.NGramLM(sentences(1000).tolist(), 7, order=2, boundary=START)
results = {
    "bigram": seprank.ablate_context(bigram, held_out, **options),
    "untrained LSTM": seprank.ablate_context(untrained, held_out, **options),
    "trained LSTM": trained,
}
for name, result in results.items():
    print(f"{name}: reach {result.reach}")

figure, axes = plt.subplots(layout="constrained")
for name, result in results.items():
    low, high = torch.tensor([result[gap].interval for gap in result]).T
    axes.plot(list(result), [result[gap].gain for gap in result], "o-", label=name)
    axes.fill_between(list(result), low, high, alpha=0.2)
axes.set(xlabel="gap (words)", ylabel="gain (nats a word)")
axes.legend()
plt.show()

# %%
# The *reach* is the widest gap that shows a gain, and neither control has any. The bands are 95%
# intervals. They cover the luck of the sample, but not of training.
#
# To compare two models, subtract them window by window. This interval lies above zero, so context
# beyond three words is worth more to the LSTM.

print(trained.minus(results["bigram"])[3])

# %%
# Next
# ----
# Put in your own module or a Hugging Face model, with held-out documents as lists of ids. The
# default gaps then run as far as the text and the model allow. ``by_layer=True`` says which layers
# carry which range.
#
# A flat curve can also mean that the text has nothing worth remembering, so compare models on one
# text. The command ``rnnscope measure`` does all this from a file, and writes a report.
