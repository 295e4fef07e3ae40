"""The task model for documents, which reads any labelled corpus."""

from collections.abc import Sequence
from typing import Any

from rnnscope.corpora import documents, load_labelled

from .. import options as shared
from ..answer import Answer
from ..family import Data, Job, Option, Query
from .classifiers import note_long, one_line
from .tasks import COMMON, Tasks


class Sentiment(Tasks):
    title = "Documents"
    models = ("sentiment",)
    stored = ("SentimentClassifier",)
    reading = shared.LABELLED
    options = (*COMMON, shared.MAX_LENGTH)
    predicting = shared.LAYOUT
    unit = "texts"
    score = "validation accuracy"

    def accepts(self, model: str) -> tuple[Option, ...]:
        return self.options

    def load(self, job: Job) -> Data:
        return Data.split(load_labelled(job.source, progress=job.progress, **job.layout), job)

    def tokenizer(self, training: Any) -> Any:
        from rnnscope.models import Tokenizer

        return Tokenizer.for_texts(training.texts)

    def examples(self, part: Any, tokenizer: Any) -> Sequence[Any]:
        return documents(part, tokenizer)

    def predict(self, query: Query) -> Answer:
        from rnnscope.models import Tokenizer

        model, texts = query.model(), query.texts()
        words = list(map(query.checkpoint.tokenizer or Tokenizer(), texts))
        note_long(list(map(len, words)), model.config["max_length"], query)
        pairs = list(zip(model.predict(words), texts, strict=True))
        lines = ["\t".join(map(one_line, pair)) for pair in pairs]
        rows: list[dict[str, Any]] = [{"text": text, "label": label} for label, text in pairs]
        if limit := model.config["max_length"]:
            rows = [
                row | {"cut_short": len(one) > limit} for row, one in zip(rows, words, strict=True)
            ]
        return Answer(lines, {"task": model.task, "predictions": rows})
