"""Language models, scored by perplexity."""

from collections.abc import Mapping, Sequence
from typing import Any

from rnnscope.corpora import load_text
from rnnscope.models import language_models, stored_classes

from .. import options as shared
from ..answer import Answer
from ..family import Data, Family, Job, Option, Query, Trained
from ..overlap import count_rows, overlap_warning

_SAMPLING = (
    Option("samples", int, "N", "Continuations that a language model draws for each prompt (1)."),
    Option("max_words", int, "N", "The most words in one (40)."),
    Option("temperature", float, "X", "Below 1 favours likely words, and 0 takes the likeliest."),
    Option("top_k", int, "K", "Draw among the K likeliest words alone."),
    Option("allow_unknown", bool, "", "Let it draw the unknown token."),
    Option("seed", int, "N", "Fixes the draws (0)."),
)


class LanguageModels(Family):
    title = "Language models"
    reading = (*shared.LAYOUT, *shared.HELD_OUT)
    options = (
        *shared.SIZES,
        shared.DROPOUT,
        shared.KEEP_CASE,
        *shared.VOCABULARY,
        shared.EPOCHS,
        shared.BATCH_SIZE,
        shared.LEARNING_RATE,
    )
    predicting = (*_SAMPLING, *shared.LAYOUT)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(language_models())

    @property
    def stored(self) -> tuple[str, ...]:
        return stored_classes("language_model")

    def load(self, job: Job) -> Data:
        return Data.split(load_text(job.source, progress=job.progress, **job.layout), job)

    def train(self, job: Job, data: Data) -> Trained:
        from rnnscope import models

        split, options = data.content, dict(job.options)
        if "hidden_size" in options:
            options["width"] = options.pop("hidden_size")
        kind = "whitespace" if split.train.tokenised else "tweet"
        tokenizer = models.Tokenizer.for_texts(
            split.train.texts, kind, not options.pop("keep_case", False)
        )
        checkpoint = models.train_language_model(
            split.train.texts,
            job.model,
            validation=split.validation.texts or None,
            tokenizer=tokenizer,
            **job.running,
            **options,
        )
        model: Any = checkpoint.model
        test = [checkpoint.encode(text) for text in split.test.texts]
        results = {
            "unigram_perplexity": _unigram_perplexity(checkpoint, split.train.texts, test),
            "epochs": checkpoint.details["history"],
            "best_epoch": checkpoint.details["best_epoch"],
            "test_perplexity": model.perplexity(test) if test else None,
        }
        return Trained(checkpoint, count_rows(split) | results)

    def report(self, summary: Mapping[str, Any]) -> list[str]:
        if (perplexity := summary["test_perplexity"]) is None:
            return []
        unigram = f"The unigram model gives {summary['unigram_perplexity']:.1f}."
        return [f"Test perplexity: {perplexity:.1f}. {unigram}", *overlap_warning(summary)]

    def predict(self, query: Query) -> Answer:
        from rnnscope import models

        checkpoint: Any = query.checkpoint
        prompts = query.texts() if query.source.strip() else ("",)
        checkpoint.model.to(models.choose_device(query.device))
        settings = {o.name: query.options[o.name] for o in _SAMPLING if o.name in query.options}
        seed = settings.pop("seed", 0)
        rows: list[dict[str, Any]] = []
        for number, prompt in enumerate(prompts):
            drawn = models.generate(checkpoint, prompt, seed=seed + number, **settings)
            rows.append({"prompt": prompt, "continuations": [" ".join(words) for words in drawn]})
        tokens = (token for prompt in prompts for token in checkpoint.tokenizer(prompt))
        if strangers := list(dict.fromkeys(t for t in tokens if t not in checkpoint.vocabulary)):
            query.note(f"note: the model does not know {', '.join(strangers):.200}")
        lines = [
            " ".join(f"{row['prompt']} {words}".split())
            for row in rows
            for words in row["continuations"]
        ]
        return Answer(lines, {"predictions": rows})


def _unigram_perplexity(
    checkpoint: Any, texts: Sequence[str], test: list[list[int]]
) -> float | None:
    from rnnscope import models

    if not test:
        return None
    seen = [checkpoint.encode(text) for text in texts]
    size, boundary = len(checkpoint.vocabulary), checkpoint.model.boundary
    return models.NGramLM(seen, size, order=1, boundary=boundary).perplexity(test)
