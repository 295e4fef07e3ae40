"""The task models, for annotated files and for documents, each scored by its task's metric."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from rnnscope import models
from rnnscope.corpora import Annotated, Labelled, Split, documents, load_annotated
from rnnscope.corpora.annotated import FORMATS
from rnnscope.corpora.annotated.base import Example, Format
from rnnscope.corpora.loading import chosen_columns, format_for, untrained_tags
from rnnscope.errors import UserError
from rnnscope.models import architectures_with

from .family import Answer, Data, Family, Query, Row, Trained, TrainingJob, load_split, one_line
from .options import Option, shared

_Tokenizer: TypeAlias = "models.Tokenizer | None"
_ENCODERS = " or ".join(architectures_with("task_encoder"))
_TRAINING = shared("epochs batch_size learning_rate patience")
_COMMON = (
    Option("encoder", str, "NAME", f"A task model's encoder: {_ENCODERS}."),
    Option("character_size", int, "N", "Features drawn from a word's spelling; 0 for none."),
    *shared("word_dropout embedding_size hidden_size depth dropout min_count vocabulary_size"),
    *_TRAINING,
)
_OWN: dict[str, tuple[Option, ...]] = {
    "ner": (Option("language_model", Path, "DIR", "A bilstm-lm whose states ner also reads."),),
    "word-sense": (Option("window", int, "N", "Words that word-sense reads on each side."),),
    "coreference": (
        Option("antecedents", int, "N", "Earlier mentions that coreference may link to."),
        Option("longest_mention", int, "N", "The most words in a mention that is not given."),
    ),
}
# Treebanks write these as words of their own.
_CLITIC = re.compile(r"(?<=\w)(?=(?:n['’]t|['’](?:s|re|ve|ll|d|m))$)", re.IGNORECASE)


class _TaskFamily(Family):
    def fit(
        self, job: TrainingJob, parts: Sequence[Sequence[Example]], tokenizer: _Tokenizer = None
    ) -> Trained:
        """Train on the first of three parts, validate on the second and test on the third."""
        train, validation, test = parts
        options: dict[str, Any] = job.keywords | {"lowercase": job.lowercase}
        training = {one.name: options.pop(one.name) for one in _TRAINING if one.name in options}
        try:
            model = models.TASKS[job.model].build(train, seed=job.seed, **options)
        except models.CheckpointError as error:
            raise UserError(f"--language-model: {error}") from None
        checkpoint = models.Checkpoint(model, tokenizer=tokenizer)
        try:
            history = model.fit(train, validation=validation or None, **job.running, **training)
        except models.DivergedError as error:
            error.checkpoint = checkpoint
            raise
        results = {
            "vocabulary": len(model.encoder.vocabulary),
            "epochs": history.to_dict()["epochs"],
            "best_epoch": history.best_epoch,
            "metric": model.metric,
            "test": None,
            "further": {},
            "baseline": None,
        }
        if test:
            inputs, gold = zip(*test, strict=True)
            simple = model.compare(gold, model.baseline(train, inputs))
            results["test"] = model.evaluate(test)
            results["further"] = model.evaluate_further(test)
            results["baseline"] = {"name": model.baseline_name, "test": simple}
        return checkpoint, results

    def report(self, summary: Row) -> list[str]:
        if summary["test"] is None:
            return []
        metric, baseline = summary["metric"], summary["baseline"]
        others = [f"{name} {one:.1%}" for name, one in summary["test"].items() if name != metric]
        return [
            f"Test {metric}: {summary['test'][metric]:.1%}"
            + (f" ({', '.join(others)})" if others else "")
            + f". The baseline, {baseline['name']}, gives {baseline['test'][metric]:.1%}.",
            *(f"With {how}: {one[metric]:.1%}." for how, one in summary["further"].items()),
        ]


class Tasks(_TaskFamily):
    title = "Annotation"
    models = tuple(form.task for form in FORMATS)
    stored = ("POSTagger", "EntityTagger", "Parser", "SenseClassifier", "CoreferenceResolver")
    reading = shared("encoding word_column tag_column validation test")
    options = (*_COMMON, *shared("keep_case"), *chain(*_OWN.values()))
    predicting = shared("encoding word_column")
    unit = "examples"
    score = "validation score"

    def accepts(self, model: str) -> tuple[Option, ...]:
        return (*_COMMON, *shared("keep_case"), *_OWN.get(model, ()))

    def load(self, job: TrainingJob) -> Data:
        data = load_split(partial(load_annotated, task=job.model), job)
        split = data.content
        unseen = untrained_tags(format_for(job.model), split.train.examples, split.test.examples)
        return data._replace(notes=tuple(dict.fromkeys([*data.notes, *unseen])))

    def train(self, job: TrainingJob, split: Split[Annotated]) -> Trained:
        return self.fit(job, [split.train.examples, split.validation.examples, split.test.examples])

    def predict(self, query: Query) -> Answer:
        model: models.TaskModel = query.model()
        form = format_for(model.task)
        inputs = _inputs(query, form)
        examples = list(zip(inputs, model.predict(inputs), strict=True))
        query.note(*model.remarks(inputs))
        rows = [{"words": model.words(given), "answer": answer} for given, answer in examples]
        lines = form.write(examples).removesuffix("\n").split("\n")
        return Answer(lines, lambda: rows, {"task": model.task})


def _inputs(query: Query, form: Format) -> list[Any]:
    """Read a file in the task's format, or else plain text with a sentence a line."""
    columns, path = chosen_columns(form, query.options), query.path
    if columns and path is None:
        raise UserError(f"--word-column applies to a file; {query.source}: no such file")
    if path is not None and (columns or form.recognises(path) or form.is_unlabelled(path)):
        corpus = form.read(path, query.options.get("encoding"), needs_labels=False, **columns)
        query.note(*corpus.notes)
        return [given for given, _ in corpus.examples]
    texts, split = query.texts(), models.Tokenizer(lowercase=False)
    if query.path is not None:
        query.note(f"the file is not {form.title}, so each line was read as plain text")
    if models.Tokenizer.for_texts(texts).kind == "unspaced":
        query.note("the text has few spaces; put one between words, as the model learned them")
    sentences = ([word for token in split(text) for word in _CLITIC.split(token)] for text in texts)
    return [form.from_words(words) for words in sentences if words]


class Sentiment(_TaskFamily):
    title = "Documents"
    models = ("sentiment",)
    stored = ("SentimentClassifier",)
    options = (*_COMMON, *shared("max_length"))

    def train(self, job: TrainingJob, split: Split[Labelled]) -> Trained:
        tokenizer = models.Tokenizer.for_texts(split.train.texts)
        parts = split.train, split.validation, split.test
        return self.fit(job, [documents(part, tokenizer) for part in parts], tokenizer)

    def predict(self, query: Query) -> Answer:
        model, texts = query.model(), query.texts()
        words = list(map(query.checkpoint.tokenizer or models.Tokenizer(), texts))
        limit, lines, rows = model.config["max_length"], [], []
        query.note_long(list(map(len, words)), limit)
        for text, tokens, label in zip(texts, words, model.predict(words), strict=True):
            lines.append(f"{one_line(label)}\t{one_line(text)}")
            cut = {"cut_short": len(tokens) > limit} if limit else {}
            rows.append({"text": text, "label": label, **cut})
        return Answer(lines, lambda: rows, {"task": model.task})
