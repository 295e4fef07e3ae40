"""LieGr: words as rotations, pretrained on any text and exported as word vectors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rnnscope.corpora import load_text
from rnnscope.errors import UserError

from .. import options as shared
from ..answer import Answer
from ..family import Data, Family, Job, Option, Query, Trained

VECTORS_FILE = "vectors.txt"


class WordRotations(Family):
    title = "Word vectors"
    exports = (VECTORS_FILE,)
    models = ("liegr",)
    stored = ("LieGr",)
    reading = shared.LAYOUT
    options = (
        Option("sizes", str, "N,N,...", "liegr's words lie in SO(N) × SO(N) × ... (10)."),
        Option("tower", bool, "", "Let each of those factors act on the one before it."),
        Option("window", int, "N", "Words up to this far apart count as neighbours (5)."),
        Option("unrelated", float, "X", "liegr's invariant for words that never meet (0.8)."),
        shared.KEEP_CASE,
        *shared.VOCABULARY,
        shared.EPOCHS,
        shared.LEARNING_RATE,
    )
    predicting = (
        Option("analogy", str, "METHOD", "How liegr answers three words: addition, product, bch."),
        *shared.LAYOUT,
    )

    def load(self, job: Job) -> Data:
        corpus = load_text(job.source, progress=job.progress, **job.layout)
        facts = corpus.name, corpus.description, corpus.checksum, corpus.notes
        return Data(corpus, *facts, division={"seed": job.seed})

    def train(self, job: Job, data: Data) -> Trained:
        from rnnscope import models

        options = dict(job.options)
        if "sizes" in options:
            options["sizes"] = _sizes(options["sizes"])
        kind = "whitespace" if data.content.tokenised else "tweet"
        lowercase = not options.pop("keep_case", False)
        checkpoint = models.train_liegr(
            data.content.texts,
            tokenizer=models.Tokenizer.for_texts(data.content.texts, kind, lowercase),
            **job.running,
            **options,
        )
        model: Any = checkpoint.model
        results = {name: checkpoint.details[name] for name in ("tokens", "pairs", "explained")}
        results |= {
            "epochs": checkpoint.details["history"],
            "group": model.group,
            "vector_size": sum(table.shape[1] for table in model.cayley),
            "vectors": job.folder / VECTORS_FILE,
        }
        return Trained(checkpoint, results)

    def export(self, checkpoint: Any, folder: Path) -> None:
        checkpoint.model.export(folder / VECTORS_FILE)

    def report(self, summary: Mapping[str, Any]) -> list[str]:
        return [
            f"Words in {summary['group']} fit {summary['explained']:.1%} of the PPMI table's sum "
            f"of squares, from {summary['tokens']:,} tokens of text.",
            f"Their Lie vectors, of size {summary['vector_size']}, are in {summary['vectors']}. "
            "Give that file to a classifier as --embeddings.",
        ]

    def predict(self, query: Query) -> Answer:
        """Give one word's nearest words, or the answers to "a is to b as c is to what?"."""
        from rnnscope import models

        model = query.model()
        tokenizer = query.checkpoint.tokenizer or models.Tokenizer()
        lines, rows = [], []
        for text in query.texts():
            words = tokenizer(text)
            if len(words) == 3:
                (found,) = model.analogies(
                    [words], query.options.get("analogy", "addition"), count=10
                )
            elif len(words) == 1 and "analogy" not in query.options:
                found = model.nearest(words[0])
            else:
                raise UserError(
                    "liegr takes three words for an analogy, as in 'man king woman', or one word "
                    f"and no --analogy for its neighbours; got {text!r:.60}"
                )
            listed = ", ".join(f"{word} {cosine:.2f}" for word, cosine in found)
            lines.append(f"{' '.join(words)}: {listed}")
            rows.append({"words": words, "nearest": [{"word": w, "cosine": c} for w, c in found]})
        return Answer(lines, {"predictions": rows})


def _sizes(listed: str) -> list[int]:
    try:
        return [int(size) for size in listed.split(",")]
    except ValueError:
        raise UserError(f"--sizes takes whole numbers, as in 10 or 6,6,6; got {listed}") from None
