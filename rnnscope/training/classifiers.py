"""The architectures of TextClassifier, scored by accuracy."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from rnnscope import models
from rnnscope.corpora import Labelled, Split
from rnnscope.errors import UserError
from rnnscope.lazy import stats
from rnnscope.models import architectures_with, stored_classes
from rnnscope.outputs import Output

from .family import LAYOUT, Answer, Family, Query, Row, Trained, TrainingJob, one_line
from .options import Option, shared

_TEXTS_AT_ONCE = 4096
_PROBABILITIES_AT_ONCE = 2**20
_Classifier: TypeAlias = "models.TextClassifier"
_FIGURE = Option("figure", Path, "FILE", "Draw the depth that an adaptive model gives each word.")


class Classifiers(Family):
    title = "Classifiers"
    options = (
        *shared("embedding_size hidden_size depth"),
        Option("order", int, "N", "The order of a transport network."),
        Option("mode", str, "steps|layers", "What adaptive depth counts."),
        Option("join", str, "concat|product", "How its directions meet."),
        Option("ponder_weight", float, "X", "The price of depth in the loss."),
        Option("pretraining_epochs", int, "N", "First train adaptive-bilstm as language models."),
        Option("shortlist", int, "N", "That pretraining predicts only the N commonest words."),
        Option("pooling", str, "max|mean", "How a text's states combine."),
        Option("embeddings", str, "SOURCE", "GloVe or word2vec file, or Hugging Face model."),
        Option("embedding_scale", float, "X", "The word vectors' first deviation."),
        Option("freeze_embeddings", bool, "", "Leave the word vectors as they start."),
        Option("embedding_dropout", float, "P", "Dropout on word vectors' entries."),
        *shared("word_dropout dropout"),
        Option("tokenizer", str, "words|tweet|whitespace|unspaced", "How texts are split."),
        *shared("keep_case min_count max_length epochs batch_size learning_rate patience"),
    )
    predicting = (_FIGURE, *LAYOUT)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(architectures_with("classifier"))

    @property
    def stored(self) -> tuple[str, ...]:
        return stored_classes("classifier")

    def train(self, job: TrainingJob, split: Split[Labelled]) -> Trained:
        options = dict(job.options)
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
        long = sum(len(classifier.tokenizer_(text)) > limit for text in texts) if limit else 0
        results = {
            "max_length": limit,
            "cut_short": long,
            "labels": classifier.classes_.tolist(),
            "epochs": classifier.history_.to_dict()["epochs"],
            "best_epoch": classifier.history_.best_epoch,
            "test_accuracy": classifier.score(test.texts, test.labels) if test else None,
            "majority_accuracy": test.labels.count(commonest) / len(test) if test else None,
        }
        return classifier.to_checkpoint(), results

    def report(self, summary: Row) -> list[str]:
        lines = []
        if cut := summary["cut_short"]:
            limit = summary["max_length"]
            lines.append(f"{cut:,} texts were read only as far as token {limit} (--max-length).")
        if (accuracy := summary["test_accuracy"]) is not None:
            right = round(accuracy * (count := summary["rows"]["test"]))
            low, high = stats.binomtest(right, count).proportion_ci(method="wilson")
            lines.append(
                f"Test accuracy: {accuracy:.1%} (95% interval {low:.1%} to {high:.1%}). "
                f"The commonest label alone gives {summary['majority_accuracy']:.1%}."
            )
        return lines

    def predict(self, query: Query) -> Answer:
        if (figure := query.options.get("figure")) is not None:
            from rnnscope.report.figures import figure_format

            figure_format(figure.path)
        if not Path(query.folder).exists():
            raise UserError(
                f"rnnscope predict applies a classifier from its folder; save the Checkpoint that "
                f"{query.folder} returns, with its method save, and give that folder"
            )
        texts = query.texts()
        classifier = models.TextClassifier.load(query.folder, device=query.device)
        _note_unread(classifier, texts, query)
        if figure is not None:
            _draw(classifier, texts, figure, query)
        return Answer(
            map(_line, _rows(classifier, texts)),
            lambda: _rows(classifier, texts, shares=True, depths=classifier.model_.adaptive),
            {"labels": classifier.classes_.tolist()},
            map(_flat, _rows(classifier, texts, shares=True)),
        )


def _rows(
    classifier: _Classifier, texts: tuple[str, ...], *, shares: bool = False, depths: bool = False
) -> Iterator[Row]:
    """Give each text's likeliest label, and if asked, every class's share and the depths."""
    labels = classifier.classes_.tolist()
    step = min(_TEXTS_AT_ONCE, _PROBABILITIES_AT_ONCE // len(labels) + 1)
    for start in range(0, len(texts), step):
        some = texts[start : start + step]
        spent = classifier.depths(some) if depths else None
        for number, found in enumerate(classifier.predict_proba(some)):
            best = found.argmax()
            row = {"text": some[number], "label": labels[best], "probability": float(found[best])}
            if limit := classifier.max_length:
                row["cut_short"] = len(classifier.tokenizer_(some[number])) > limit
            if shares:
                row["probabilities"] = dict(zip(labels, found.tolist(), strict=True))
            yield row | spent[number]._asdict() if spent else row


def _line(row: Row) -> str:
    return f"{one_line(row['label'])}\t{row['probability']:.3f}\t{one_line(row['text'])}"


def _flat(row: Row) -> Row:
    shares = {f"p({label})": share for label, share in row["probabilities"].items()}
    return {name: value for name, value in row.items() if name != "probabilities"} | shares


def _note_unread(classifier: _Classifier, texts: tuple[str, ...], query: Query) -> None:
    unknown, lengths = 0, []
    for tokens in map(classifier.tokenizer_, texts):
        unknown += not any(token in classifier.vocabulary_ for token in tokens)
        lengths.append(len(tokens))
    if unknown:
        query.note(f"{unknown} of {len(texts)} texts hold no word that the model knows")
    query.note_long(lengths, classifier.max_length)


def _draw(classifier: _Classifier, texts: tuple[str, ...], file: Output, query: Query) -> None:
    from rnnscope.report.depths import MAX_TEXTS, depth_figure
    from rnnscope.report.figures import save_figure

    drawn = list(_rows(classifier, texts[:MAX_TEXTS]))
    spent = classifier.depths([row["text"] for row in drawn])
    captions = [f"label {row['label']} ({row['probability']:.0%})" for row in drawn]
    with file.writing() as path:
        save_figure(depth_figure(spent, classifier.model_.config["depth"], captions), path)
    query.note(f"Drew {len(drawn)} of {len(texts)} texts in {path}.", prefix="")
