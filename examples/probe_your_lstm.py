"""Do the group axioms hold on the state of your own LSTM?

This trains a small LSTM to track a walker on a ring of six places, and then asks the probe. The
moves form a group and the LSTM learns them perfectly, yet the answer is no: the axioms concern its
whole state, which holds more than the place. Put your own module, embeddings and sentences in the
last lines.

    python examples/probe_your_lstm.py [--quick]
"""

import sys

import torch
from torch import nn

import liegroup

QUICK = "--quick" in sys.argv
STEPS = {"stay": 0, "step": 1, "leap": 2, "cross": 3, "fall": -2, "back": -1}
PLACES = 6

torch.manual_seed(0)
embedding, lstm, head = nn.Embedding(len(STEPS), 16), nn.LSTM(16, 12), nn.Linear(12, PLACES)
optimiser = torch.optim.Adam(nn.ModuleList([embedding, lstm, head]).parameters(), lr=0.02)
for _ in range(50 if QUICK else 1500):
    ids = torch.randint(len(STEPS), (8, 64))
    places = torch.tensor(list(STEPS.values()))[ids].cumsum(0) % PLACES
    logits = head(lstm(embedding(ids))[0])
    optimiser.zero_grad()
    nn.functional.cross_entropy(logits.flatten(0, 1), places.flatten()).backward()
    optimiser.step()
accuracy = (logits.argmax(-1) == places).float().mean()
print(f"The LSTM knows the walker's place {accuracy:.0%} of the time.\n")

sentences = torch.randint(len(STEPS), (300, 8)).tolist()
# The LSTM was trained from zeros, so the probe starts there too; (h, c) as the module takes them.
options = {"initial_state": (torch.zeros(1, 1, 12), torch.zeros(1, 1, 12))}
if QUICK:
    options |= {"problems": 4, "states": 8, "max_steps": 2, "restarts": 0}

tests = liegroup.TESTS[:3] if QUICK else liegroup.TESTS
report = liegroup.check_axioms(
    lstm, embedding, sentences, tests=tests, vocabulary=list(STEPS), **options
)
print(report, end="\n\n")
print(liegroup.find_structure(lstm, embedding, sentences, **options))

inverse = report["inverse"]
print(f"\nInverse: {inverse.loss:.1%}; untrained, {inverse.controls['untrained'].loss:.1%}.")
