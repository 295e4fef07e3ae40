"""The task model for documents, which reads any labelled corpus."""

from collections.abc import Sequence
from typing import Any

from rnnscope.corpora import documents, load_labelled

from .. import options as shared
from ..family import Answer, Data, Job, Option, Query
from .classifiers import Classifiers
from .tasks import COMMON, Tasks, on_device


class Sentiment(Tasks):
    title = "Documents"
    models = ("sentiment",)
    stored = ("SentimentClassifier",)
    reading = Classifiers.reading
    options = (*COMMON, shared.MAX_LENGTH)
    predicting = (shared.TEXT, shared.FORMAT, shared.ENCODING)
    unit = "texts"
    score = "validation accuracy"

    def accepts(self, model: str) -> tuple[Option, ...]:
        return self.options

    def load(self, job: Job) -> Data:
        return Data.split(load_labelled(job.source, progress=job.progress, **job.layout), job)

    def examples(self, part: Any) -> Sequence[Any]:
        return documents(part)

    def predict(self, query: Query) -> Answer:
        from rnnscope.models import Tokenizer

        model, texts = on_device(query), query.texts()
        words, limit = list(map(Tokenizer(), texts)), model.config["max_length"]
        if long := sum(len(one) > limit for one in words):
            query.note(f"note: {long} of {len(texts)} texts were read only as far as token {limit}")
        pairs = list(zip(model.predict(words), texts, strict=True))
        lines = ["\t".join(" ".join(str(cell).split()) for cell in pair) for pair in pairs]
        rows = [{"text": text, "label": label} for label, text in pairs]
        return Answer(lines, {"task": model.task, "predictions": rows})
