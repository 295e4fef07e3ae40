"""Set TextClassifier's defaults against a TF-IDF SVM, on short texts with many classes.

    python benchmarks/classifier_defaults.py [SEEDS]

docs/how-to/train.md has the method and the results.
"""

import sys
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from rnnscope import models
from rnnscope.corpora import load_labelled
from rnnscope.studies.intervals import across_seeds, points

TARGET = -0.02


def compare(name: str, seeds: int) -> str:
    split = load_labelled(name).split(seed=0)
    train, validation, test = split.train, split.validation, split.test

    def right(model: Any) -> np.ndarray:
        return (model.predict(test.texts) == np.array(test.labels)).astype(int)

    svms = [
        make_pipeline(
            TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True), LinearSVC(random_state=0)
        ).fit(train.texts, train.labels)
        for longest in (1, 2)
    ]
    svm = right(max(svms, key=lambda one: one.score(validation.texts, validation.labels)))
    ours = np.array(
        [right(models.TextClassifier(seed=n).fit(train.texts, train.labels)) for n in range(seeds)]
    )
    gap = across_seeds(ours - svm)
    return (
        f"{name}: {ours.mean():.1%} against the SVM's {svm.mean():.1%}, a difference of "
        f"{points(gap, '+')} points: {'met' if gap.mean >= TARGET else 'missed'}"
    )


if __name__ == "__main__":
    for name in ("trec", "stackoverflow"):
        print(compare(name, int(sys.argv[1]) if sys.argv[1:] else 3), flush=True)
