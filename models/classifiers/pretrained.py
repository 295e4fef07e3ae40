"""Starting a network's embeddings from pretrained vectors, while training only the rows in use.

Adam leaves a row that no text uses exactly as it was. So such rows join after training, to the
same effect, and no step pays for a table many times the size of the corpus's vocabulary.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import nn

from ..errors import ModelError
from ..text import Vocabulary
from ..text.vectors import WordVectors
from .base import Classifier


def with_known_words(
    vocabulary: Vocabulary, sentences: Iterable[Sequence[str]], vectors: WordVectors
) -> Vocabulary:
    """Add the sentences' words that have a vector, however rare they are."""
    known = {token for tokens in sentences for token in tokens if token in vectors.vocabulary}
    if not known:
        raise ModelError("the pretrained vectors hold none of the words in the texts")
    added = sorted(known.difference(vocabulary))
    return Vocabulary([*vocabulary, *added], unknown=vocabulary.unknown)


def copy_vectors(network: Classifier, vocabulary: Vocabulary, vectors: WordVectors) -> None:
    """Overwrite the rows of the words that have a vector; the others stay random."""
    known = [token for token in vocabulary if token in vectors.vocabulary]
    weight = network.embedding.weight.detach()
    rows = torch.from_numpy(vectors.table[vectors.vocabulary.encode(known)])
    weight[torch.tensor(vocabulary.encode(known), device=weight.device)] = rows.to(weight)


def append_unused(network: Classifier, vocabulary: Vocabulary, vectors: WordVectors) -> Vocabulary:
    """Give the network the remaining vectors, for words that it will first meet in prediction."""
    unused = [token for token in vectors.vocabulary if token not in vocabulary]
    weight = network.embedding.weight.detach()
    rows = torch.from_numpy(vectors.table[vectors.vocabulary.encode(unused)]).to(weight)
    network.embedding = nn.Embedding.from_pretrained(torch.cat([weight, rows]), freeze=False).eval()
    network.config["vocabulary_size"] += len(unused)
    return Vocabulary([*vocabulary, *unused], unknown=vocabulary.unknown)
