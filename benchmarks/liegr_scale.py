"""Train LieGr on 1 million tokens and 20,000 words, from raw text to the exported file.

    python benchmarks/liegr_scale.py --data imdb --sizes 10

It prints CPU time on one thread and the process's peak memory, beside what one dense table of
pairs would take. The text is the first million tokens of a set or a file; words seen twice count,
so that the vocabulary fills.

docs/reference/performance.md has the results.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from rnnscope import models
from rnnscope.corpora import load_text

TOKENS, WORDS = 1_000_000, 20_000


def first_texts(data: str) -> Iterator[str]:
    tokenizer, tokens = models.Tokenizer(), 0
    for text in load_text(data).texts:
        yield text
        if (tokens := tokens + len(tokenizer(text))) >= TOKENS:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="imdb")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10])
    parser.add_argument("--tower", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    trained = models.train_liegr(
        first_texts(arguments.data),
        arguments.sizes,
        tower=arguments.tower,
        min_count=2,
        vocabulary_size=WORDS,
        device="cpu",
    )
    with tempfile.TemporaryDirectory() as folder:
        trained.model.export(Path(folder, "vectors.txt"))
    seconds, words = time.process_time(), len(trained.vocabulary)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    tokens, pairs = trained.details["tokens"], trained.details["pairs"]
    print(f"{trained.model.group}: {tokens:,} tokens, {words:,} words, {pairs:,} pairs")
    print(f"{seconds:.0f} s, {seconds / 600:.2f} of 10 minutes")
    print(f"{peak:.2f} GiB at the peak, {peak / 2:.2f} of 2 GiB")
    print(f"one dense float32 table of pairs alone would take {4 * words**2 / 2**30:.2f} GiB")
    rotations = [matrices.double() for matrices in trained.model.rotations()]
    error = max((q.mT @ q - torch.eye(q.shape[-1])).abs().max().item() for q in rotations)
    print(f"largest entry of AᵀA − I: {error:.0e}")


if __name__ == "__main__":
    main()
