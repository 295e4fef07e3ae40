"""
Which group did my network learn?
=================================

A ball lies under one of four cups. One word swaps the first two cups, and another shifts them all
round by one place. We train a GRU to follow the ball. Has it learned the rule?

Moves that can be chained and undone form a *group*. These two generate all 24 rearrangements of
four cups, the group S4. We will recover it from the network's answers alone.
"""

# %%
# Train a network
# ---------------

import matplotlib.pyplot as plt
import torch
from torch import nn

import liegroup

torch.manual_seed(0)
MOVES = torch.tensor([[1, 0, 2, 3], [1, 2, 3, 0]])  # Where each word sends each cup.


def ball(ids):  # The true cup after each word, one-hot.
    cups = [torch.zeros(len(ids), dtype=torch.long)]
    for word in ids.T:
        cups.append(MOVES[word, cups[-1]])
    return nn.functional.one_hot(torch.stack(cups[1:], dim=1), 4).float()


class Follower(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(2, 8), nn.Linear(32, 4)
        self.gru = nn.GRU(8, 32, batch_first=True)

    def forward(self, ids):  # (batch, length) -> (batch, length, cups)
        return self.out(self.gru(self.embed(ids))[0])


model = Follower()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(400):
    ids = torch.randint(2, (64, 16))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(ids).mT, ball(ids).mT).backward()
    optimizer.step()

# %%
# Ask for its group
# -----------------
# ``discover_automaton`` looks for the smallest *machine* that answers as the network does. A
# machine is a set of states, with a table of where each word leads. The optional ``truth`` is used
# only for a comparison at the end. A low ``max_states`` keeps the search short.

report = liegroup.discover_automaton(model, words=2, truth=ball, max_states=30)
print(report)

# %%
# It finds four states, one for each cup, and the words move them as S4 does. *Not abelian*
# means that the order of the words matters.
#
# *Agreement* is the share of fresh sequences on which machine and network give the same answer.
# Always guessing the commonest class is the baseline. Agreement stays high far past the 16 words
# of training, so the network has learned the group. Quote ``report.holds_to`` with its name: that
# is the length up to which agreement stays at 90%.
#
# The match is seldom perfect. The search also tries unusual input, such as a long run of one word,
# and prints the shortest sequence that it found on which the two disagree. It may then note that
# no small machine copies these rare slips too.
#
# Look inside
# -----------
# The search never saw the GRU's hidden states. We colour each by the machine's state.

ids = torch.randint(2, (100, 32))
hidden = model.gru(model.embed(ids))[0].detach().flatten(0, 1)
points = torch.pca_lowrank(hidden)[0][:, :2]
states = report.machine.run(ids).ravel()

figure, axes = plt.subplots(layout="constrained")
for state, cup in enumerate(report.machine.outputs):
    axes.scatter(*points[states == state].T, s=8, label=f"cup {cup}")
axes.set(xlabel="first principal component", ylabel="second principal component")
axes.legend()
plt.show()

# %%
# The colours form separate clusters, so the hidden vector holds the machine's state. One cup may
# have several clusters, because the network remembers more than the task needs. Colours may also
# overlap, because the picture shows only two of 32 dimensions.
#
# Does it use what we see?
# ------------------------
# A picture shows only that the cup can be read from the state. ``localize`` tests that the network
# relies on it. It finds the mean hidden vector for each cup. Then it makes a *swap*: midway through
# a sequence, it adds the difference between two cups' means, as if the ball had been moved.

found = liegroup.localize(model, report, sites="gru:state")
print(found)

# %%
# Later answers follow the moved ball (``swap_later``), so this site *carries* the machine's state.
# They do not follow a random shift of the same length (``swap_control``). In an untrained copy, the
# cup explains almost none of the state's variance.
#
# The four means span three of the 32 dimensions. There the words act on the means as matrices,
# which turn and reflect a tetrahedron. That is the *standard* irreducible representation, or
# *irrep*, of S4. Four cups allow no other, but a task with more states leaves the network a choice.
# :doc:`/findings/where-groups-are-kept` shows what networks choose.
#
# Check that it can say no
# ------------------------
# An untrained network should have no such group.

untrained = liegroup.discover_automaton(Follower(), words=2, max_states=30)
print(untrained.verdict)

# %%
# Depending on its random weights, it gets no small machine, a trivial one, or a *monoid*: moves
# that can be chained but not always undone. A model that sees only the last three words must get
# a monoid, since no word can bring back what it forgot.


def last_three(ids):
    return ball(ids[:, -3:])[:, -1]


forgetful = liegroup.discover_automaton(last_three, words=2)
print(forgetful.verdict)

# %%
# Next
# ----
# Any module from ids to class scores can replace ``Follower``. You get the group that its outputs
# need, whatever else its state holds. If the outputs are numbers, such as positions, use
# ``liegroup.discover_representation``. The command ``rnnscope discover`` also draws the machine.
# The manual's how-to guides cover both.
