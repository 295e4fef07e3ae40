"""Train the adaptive BiLSTM on your own texts, and see how deep it goes at each word.

    python examples/classify_texts.py [DATA]

DATA is a file of labelled texts or a set's name, such as sst2. Without it the texts are made up:
reviews whose verdict is reversed by a "not", which no count of single words can follow.
"""

import argparse
import itertools

import numpy as np

from rnnscope import models
from rnnscope.corpora import Labelled, load_labelled
from rnnscope.report.depths import depth_figure
from rnnscope.report.figures import save_figure


def made_up_reviews() -> Labelled:
    things = ["film", "plot", "cast", "score", "script", "ending"]
    adverbs = ["", "very ", "quite ", "really ", "so ", "always "]
    verdicts = {"fine": True, "moving": True, "dull": False, "silly": False}
    rows = [
        (f"the {thing} is {'not ' * negated}{adverb}{word}", "good" if good != negated else "bad")
        for thing, adverb, (word, good), negated in itertools.product(
            things, adverbs, verdicts.items(), [False, True]
        )
    ]
    texts, labels = zip(*rows, strict=True)
    return Labelled(texts, labels, name="made-up reviews")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?")
arguments = parser.parse_args()

corpus = load_labelled(arguments.data) if arguments.data else made_up_reviews()
split = corpus.split(seed=0)
train, validation, test = split.train, split.validation, split.test

classifier = models.TextClassifier("adaptive-bilstm", epochs=10)
classifier.fit(train.texts, train.labels, validation=(validation.texts, validation.labels))
classifier.save("classifier")

classifier = models.TextClassifier.load("classifier")
print(corpus.description)
print(f"Accuracy on {len(test)} held-out texts: {classifier.score(test.texts, test.labels):.1%}")

spent = classifier.depths(test.texts)
depths = np.concatenate([text.depths.ravel() for text in spent])
for depth in (1, 2, 3):
    print(f"Depth {depth}: {np.mean(depths == depth):.1%} of words")
captions = [f"label {label}" for label in classifier.predict(test.texts[:6])]
save_figure(depth_figure(spent[:6], 3, captions), "depths.png")
print("Wrote classifier/ and depths.png")
