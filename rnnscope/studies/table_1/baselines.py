"""The two linear baselines, over words and pairs of words."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from rnnscope.corpora import Labelled


def nb_svm(
    train: Labelled,
    texts: Sequence[str],
    *,
    seed: int,
    smoothing: float = 1.0,
    penalty: float = 1.0,
    interpolation: float = 0.25,
) -> list[str]:
    """Predict by NB-SVM (Wang and Manning 2012), one class against the rest, with their defaults.

    Each n-gram's presence is scaled by its naive Bayes log-count ratio, a linear SVM is fitted,
    and its weights w become (1 − β) mean|w| + β w, where β is ``interpolation``.
    """
    seen, unseen = _ngrams(train.texts, texts, binary=True)
    labels, classes = np.array(train.labels), train.classes
    scores = []
    for label in classes[1:] if len(classes) == 2 else classes:
        inside = labels == label
        p, q = (smoothing + seen[rows].sum(axis=0) for rows in (inside, ~inside))
        ratio = np.log(p / p.sum()) - np.log(q / q.sum())
        svm = LinearSVC(C=penalty, max_iter=20_000, random_state=seed)
        weights = svm.fit(sparse.csr_matrix(seen * ratio), inside).coef_[0]
        weights = (1 - interpolation) * np.abs(weights).mean() + interpolation * weights
        scores.append(unseen @ (ratio * weights) + interpolation * svm.intercept_[0])
    if len(classes) == 2:
        scores.insert(0, -scores[0])
    return [classes[best] for best in np.argmax(scores, axis=0)]


def fasttext(
    train: Labelled,
    texts: Sequence[str],
    *,
    seed: int,
    size: int = 10,
    epochs: int = 5,
    learning_rate: float = 1.0,
    batch_size: int = 16,
) -> list[str]:
    """Predict as fastText does (Joulin et al. 2017): a softmax over the mean n-gram vector.

    The vectors start at random, and plain gradient descent runs with a rate that falls to zero.
    """
    seen, unseen = (
        sparse.csr_array(counts / np.maximum(counts.sum(axis=1), 1)[:, None])
        for counts in _ngrams(train.texts, texts, binary=False)
    )
    classes = np.array(train.classes)
    targets = np.array(train.labels)[:, None] == classes
    random = np.random.default_rng(seed)
    vectors = random.uniform(-1 / size, 1 / size, (seen.shape[1], size))
    output = np.zeros((size, len(classes)))
    for epoch in range(epochs):
        order = random.permutation(len(train))
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            batch = seen[rows]
            hidden = batch @ vectors
            rate = learning_rate * (1 - (epoch + start / len(order)) / epochs)
            step = rate * (targets[rows] - special.softmax(hidden @ output, axis=1))
            pulls = np.repeat(step @ output.T, np.diff(batch.indptr), axis=0)
            np.add.at(vectors, batch.indices, batch.data[:, None] * pulls)
            output += hidden.T @ step
    return classes[np.argmax(unseen @ vectors @ output, axis=1)].tolist()


def _ngrams(
    train: Sequence[str], others: Sequence[str], *, binary: bool
) -> tuple[sparse.csr_array, sparse.csr_array]:
    counter = CountVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), binary=binary, dtype=float)
    seen = counter.fit_transform(train)
    return sparse.csr_array(seen), sparse.csr_array(counter.transform(others))
