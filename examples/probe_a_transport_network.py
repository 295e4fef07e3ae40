"""Is there a trained network whose words really form a group? First-order rotations do.

python examples/probe_a_transport_network.py
"""

import itertools

import liegroup
from rnnscope import models

animals, verbs = ["dog", "cat", "fox"], ["bites", "sees", "follows"]
texts, labels = [], []
for animal, verb in itertools.product(animals, verbs):
    texts += [f"the {animal} {verb} a man", f"a man {verb} the {animal}"]
    labels += ["dull", "news"]

for architecture in ("linear-transport", "transport"):
    # so(3) has three coordinates, which words of size four span.
    classifier = models.TextClassifier(
        architecture, order=1, embedding_size=4, hidden_size=3, learning_rate=0.05
    ).fit(texts * 2, labels * 2)
    network = classifier.model_
    report = liegroup.check_axioms(
        network.rnn,
        network.embedding,
        classifier.encode(texts),
        tests=["identity", "inverse", "closure"],
        controls=["do_nothing"],
        problems=4,
        states=4,
        restarts=0,
        max_steps=20,
    )
    print(f"{architecture}, {classifier.score(texts, labels):.0%} right: {report.verdict}")
