"""The architectures of TextClassifier, scored by accuracy."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.files import require_writable
from rnnscope.models import having, stored_classes

from .. import options as shared
from ..family import Answer, Data, Family, Job, Option, Query, Trained
from ..overlap import count_rows, overlap_warning


class Classifiers(Family):
    title = "Classifiers"
    reading = shared.LABELLED
    options = (
        *shared.SIZES,
        shared.ORDER,
        Option("mode", str, "steps|layers", "What adaptive depth counts."),
        Option("join", str, "concat|product", "How its directions meet."),
        Option("ponder_weight", float, "X", "The price of depth in the loss."),
        Option("pretraining_epochs", int, "N", "First train adaptive-bilstm as language models."),
        Option("shortlist", int, "N", "That pretraining predicts only the N commonest words."),
        Option("pooling", str, "max|mean", "How a text's states combine."),
        shared.EMBEDDINGS,
        Option("embedding_scale", float, "X", "The word vectors' first deviation."),
        Option("freeze_embeddings", bool, "", "Leave the word vectors as they start."),
        Option("embedding_dropout", float, "P", "Dropout on word vectors' entries."),
        shared.WORD_DROPOUT,
        shared.DROPOUT,
        Option("tokenizer", str, "words|tweet|whitespace", "How texts are split."),
        shared.KEEP_CASE,
        shared.MIN_COUNT,
        shared.MAX_LENGTH,
        *shared.TRAINING,
    )
    predicting = (
        Option(
            "figure", Path, "FILE", "Draw the depth that an adaptive model spends on each word."
        ),
        *shared.LAYOUT,
    )

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(having("classifier"))

    @property
    def stored(self) -> tuple[str, ...]:
        return stored_classes("classifier")

    def load(self, job: Job) -> Data:
        return Data.split(load_labelled(job.source, progress=job.progress, **job.layout), job)

    def train(self, job: Job, data: Data) -> Trained:
        from rnnscope import models

        split, options = data.content, dict(job.options)
        options["lowercase"] = not options.pop("keep_case", False)
        classifier = models.TextClassifier(
            job.model, **options, validation_fraction=0, device=job.device, seed=job.seed
        )
        validation = (split.validation.texts, split.validation.labels) if split.validation else None
        classifier.fit(
            split.train.texts,
            split.train.labels,
            validation=validation,
            folder=job.folder,
            progress=job.progress,
        )
        test, limit = split.test, classifier.max_length
        texts = (*split.train.texts, *split.validation.texts, *test.texts)
        ((commonest, _),) = Counter(split.train.labels).most_common(1)
        results = {
            "max_length": limit,
            "cut_short": _count_long(classifier, texts),
            "labels": classifier.classes_.tolist(),
            "epochs": [dataclasses.asdict(epoch) for epoch in classifier.history_.epochs],
            "best_epoch": classifier.history_.best_epoch,
            "test_accuracy": classifier.score(test.texts, test.labels) if test else None,
            "majority_accuracy": test.labels.count(commonest) / len(test) if test else None,
        }
        return Trained(classifier.to_checkpoint(), count_rows(split) | results)

    def report(self, summary: Mapping[str, Any]) -> list[str]:
        lines = []
        if cut := summary["cut_short"]:
            limit = summary["max_length"]
            lines.append(f"{cut:,} texts were read only as far as token {limit} (--max-length).")
        if (accuracy := summary["test_accuracy"]) is not None:
            from scipy.stats import binomtest

            count = summary["rows"]["test"]
            low, high = binomtest(round(accuracy * count), count).proportion_ci(method="wilson")
            lines.append(
                f"Test accuracy: {accuracy:.1%} (95% interval {low:.1%} to {high:.1%}). "
                f"The commonest label alone gives {summary['majority_accuracy']:.1%}."
            )
        return lines + overlap_warning(summary)

    def predict(self, query: Query) -> Answer:
        from rnnscope import models

        if (figure := query.options.get("figure")) is not None:
            from rnnscope.report.figures import figure_format

            figure_format(figure)
            require_writable(figure.parent)
        if not Path(query.folder).exists():
            raise UserError(
                f"rnnscope predict applies a classifier from its folder; save the Checkpoint that "
                f"{query.folder} returns, with its method save, and give that folder"
            )
        texts = query.texts()
        classifier = models.TextClassifier.load(query.folder, device=query.device)
        labels = classifier.classes_.tolist()
        rows = [
            {
                "text": given,
                "label": labels[shares.argmax()],
                "probability": shares.max(),
                "probabilities": dict(zip(labels, shares, strict=True)),
            }
            for given, shares in zip(texts, classifier.predict_proba(texts), strict=True)
        ]
        _note_unread(classifier, texts, query)
        if figure is not None:
            _draw(classifier, rows, figure, query)
        if query.as_json and classifier.model_.adaptive:
            for row, spent in zip(rows, classifier.depths(texts), strict=True):
                row.update(spent._asdict())
        lines = [
            f"{one_line(row['label'])}\t{row['probability']:.3f}\t{one_line(row['text'])}"
            for row in rows
        ]
        table = [
            {name: row[name] for name in ("text", "label", "probability")}
            | {f"p({label})": share for label, share in row["probabilities"].items()}
            for row in rows
        ]
        return Answer(lines, {"labels": labels, "predictions": rows}, table)


def _count_long(classifier: Any, texts: tuple[str, ...]) -> int:
    limit = classifier.max_length
    return sum(len(classifier.tokenizer_(text)) > limit for text in texts) if limit else 0


def _note_unread(classifier: Any, texts: tuple[str, ...], query: Query) -> None:
    sentences = [classifier.tokenizer_(text) for text in texts]
    unknown = sum(not any(token in classifier.vocabulary_ for token in s) for s in sentences)
    if unknown:
        query.note(f"note: {unknown} of {len(texts)} texts hold no word that the model knows")
    note_long(sentences, classifier.max_length, query)


def note_long(sentences: Sequence[Sequence[str]], limit: int | None, query: Query) -> None:
    """Say how many of the texts have more tokens than the model reads."""
    if limit and (long := sum(len(tokens) > limit for tokens in sentences)):
        query.note(f"note: {long} of {len(sentences)} texts were read only as far as token {limit}")


def _draw(classifier: Any, rows: list[dict[str, Any]], path: Path, query: Query) -> None:
    from rnnscope.report.depths import MOST_TEXTS, depth_figure
    from rnnscope.report.figures import save_figure

    drawn = rows[:MOST_TEXTS]
    spent = classifier.depths([row["text"] for row in drawn])
    captions = [f"label {row['label']} ({row['probability']:.0%})" for row in drawn]
    save_figure(depth_figure(spent, classifier.model_.config["depth"], captions), path)
    query.note(f"Drew {len(drawn)} of {len(rows)} texts in {path}.")


def one_line(value: object) -> str:
    """Return a value with single spaces, so that it fills one column of one line."""
    return " ".join(str(value).split())
