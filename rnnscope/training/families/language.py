"""Language models, scored by perplexity."""

from collections.abc import Mapping
from typing import Any

from rnnscope.corpora import load_text
from rnnscope.errors import UserError

from .. import options as shared
from ..family import Answer, Data, Family, Job, Query, Trained
from ..overlap import count_rows, overlap_warning


class LanguageModels(Family):
    title = "Language models"
    models = ("tslm", "stochastic-tslm", "lstm-lm", "gru-lm", "bilstm-lm")
    stored = ("TSLM", "StochasticTSLM", "RecurrentLM", "BidirectionalLM")
    reading = (shared.TEXT, shared.FORMAT, shared.ENCODING, shared.VALIDATION, shared.TEST)
    options = (
        shared.EMBEDDING_SIZE,
        shared.HIDDEN_SIZE,
        shared.DEPTH,
        shared.DROPOUT,
        shared.KEEP_CASE,
        shared.MIN_COUNT,
        shared.VOCABULARY_SIZE,
        shared.EPOCHS,
        shared.BATCH_SIZE,
        shared.LEARNING_RATE,
    )

    def load(self, job: Job) -> Data:
        return Data.split(load_text(job.source, progress=job.progress, **job.layout), job)

    def train(self, job: Job, data: Data) -> Trained:
        from rnnscope import models

        split, options = data.content, dict(job.options)
        if "hidden_size" in options:
            options["width"] = options.pop("hidden_size")
        kind = "whitespace" if split.train.tokenised else "tweet"
        tokenizer = models.Tokenizer(kind, lowercase=not options.pop("keep_case", False))
        checkpoint = models.train_language_model(
            split.train.texts,
            job.model,
            validation=split.validation.texts or None,
            tokenizer=tokenizer,
            device=job.device,
            seed=job.seed,
            folder=job.folder,
            progress=job.progress,
            **options,
        )
        model: Any = checkpoint.model
        test = [checkpoint.encode(text) for text in split.test.texts]
        results = {
            "epochs": checkpoint.details["history"],
            "best_epoch": checkpoint.details["best_epoch"],
            "test_perplexity": model.perplexity(test) if test else None,
        }
        return Trained(checkpoint, count_rows(split) | results)

    def report(self, summary: Mapping[str, Any]) -> list[str]:
        if (perplexity := summary["test_perplexity"]) is None:
            return []
        return [f"Test perplexity: {perplexity:.1f}.", *overlap_warning(summary)]

    def predict(self, query: Query) -> Answer:
        raise UserError(f"{query.folder} holds a language model, which is for `rnnscope measure`")


FAMILY = LanguageModels()
