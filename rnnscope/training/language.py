"""What learns from plain text: language models, and LieGr's word vectors."""

from typing import Any, cast

from rnnscope import models
from rnnscope.corpora import PlainText, Split, load_text
from rnnscope.errors import UserError
from rnnscope.models import language_models, stored_classes

from .family import LAYOUT, Answer, Data, Family, Query, Row, Trained, TrainingJob, load_split
from .options import Option, shared

_SAMPLING = (
    Option("samples", int, "N", "Continuations that a language model draws for each prompt (1)."),
    Option("max_words", int, "N", "The most words in one (40)."),
    Option("temperature", float, "X", "Below 1 favours likely words, and 0 takes the likeliest."),
    Option("top_k", int, "K", "Draw among the K likeliest words alone."),
    Option("allow_unknown", bool, "", "Let it draw the unknown token."),
    Option("seed", int, "N", "Fixes the draws (0)."),
)
VECTORS_FILE = "vectors.txt"


class LanguageModels(Family):
    title = "Language models"
    reading = shared("text format encoding validation test")
    options = shared(
        "embedding_size hidden_size depth dropout keep_case min_count vocabulary_size epochs "
        "batch_size learning_rate"
    )
    predicting = (*_SAMPLING, *LAYOUT)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(language_models())

    @property
    def stored(self) -> tuple[str, ...]:
        return stored_classes("language_model")

    def load(self, job: TrainingJob) -> Data:
        return load_split(load_text, job)

    def train(self, job: TrainingJob, split: Split[PlainText]) -> Trained:
        checkpoint = models.train_language_model(
            split.train.texts,
            job.model,
            validation=split.validation.texts or None,
            tokenizer=_tokenizer(split.train, job),
            **job.running,
            **job.keywords,
        )
        model = cast("models.RecurrentLM", checkpoint.model)
        test = [checkpoint.encode(text) for text in split.test.texts]
        seen, size = map(checkpoint.encode, split.train.texts), len(checkpoint.vocabulary or ())
        unigram = models.NGramLM(list(seen), size, order=1, boundary=model.boundary)
        return checkpoint, {
            "unigram_perplexity": unigram.perplexity(test) if test else None,
            "epochs": checkpoint.details["history"],
            "best_epoch": checkpoint.details["best_epoch"],
            "test_perplexity": model.perplexity(test) if test else None,
        }

    def report(self, summary: Row) -> list[str]:
        if (perplexity := summary["test_perplexity"]) is None:
            return []
        unigram = f"The unigram model gives {summary['unigram_perplexity']:.1f}."
        return [f"Test perplexity: {perplexity:.1f}. {unigram}"]

    def predict(self, query: Query) -> Answer:
        checkpoint: Any = query.checkpoint
        prompts = query.texts() if query.source.strip() else ("",)
        query.model()  # Moves it to the device.
        settings = {o.name: query.options[o.name] for o in _SAMPLING if o.name in query.options}
        seed = settings.pop("seed", 0)
        rows: list[dict[str, Any]] = []
        for number, prompt in enumerate(prompts):
            drawn = models.generate(checkpoint, prompt, seed=seed + number, **settings)
            rows.append({"prompt": prompt, "continuations": [" ".join(words) for words in drawn]})
        tokens = (token for prompt in prompts for token in checkpoint.tokenizer(prompt))
        if strangers := list(dict.fromkeys(t for t in tokens if t not in checkpoint.vocabulary)):
            query.note(f"the model does not know {', '.join(strangers):.200}")
        lines = [
            " ".join(f"{row['prompt']} {words}".split())
            for row in rows
            for words in row["continuations"]
        ]
        return Answer(lines, lambda: rows, head={})


def _tokenizer(corpus: PlainText, job: TrainingJob) -> "models.Tokenizer":
    kind = "whitespace" if corpus.tokenised else "tweet"
    return models.Tokenizer.for_texts(corpus.texts, kind, job.lowercase)


class WordRotations(Family):
    title = "Word vectors"
    exports = (VECTORS_FILE,)
    models = ("liegr",)
    stored = ("LieGr",)
    reading = LAYOUT
    options = (
        Option("sizes", str, "N,N,...", "liegr's words lie in SO(N) × SO(N) × ... (10)."),
        Option("tower", bool, "", "Let each of those factors act on the one before it."),
        Option("window", int, "N", "Words up to this far apart count as neighbours (5)."),
        Option("unrelated", float, "X", "liegr's invariant for words that never meet (0.8)."),
        *shared("keep_case min_count vocabulary_size epochs learning_rate"),
    )
    predicting = (
        Option("analogy", str, "METHOD", "How liegr answers three words: addition, product, bch."),
        *LAYOUT,
    )

    def load(self, job: TrainingJob) -> Data:
        corpus = load_text(job.source, progress=job.progress, **job.reading)
        return Data(corpus, corpus.name, corpus.description, corpus.checksum, corpus.notes)

    def train(self, job: TrainingJob, corpus: PlainText) -> Trained:
        options = job.keywords
        if "sizes" in options:
            options["sizes"] = _sizes(options["sizes"])
        tokenizer = _tokenizer(corpus, job)
        checkpoint = models.train_liegr(corpus.texts, tokenizer=tokenizer, **job.running, **options)
        model = cast("models.LieGr", checkpoint.model)
        results = {name: checkpoint.details[name] for name in ("tokens", "pairs", "explained")}
        return checkpoint, results | {
            "epochs": checkpoint.details["history"],
            "group": model.group,
            "vector_size": sum(table.shape[1] for table in model.cayley),
            "vectors": job.folder / VECTORS_FILE,
        }

    def report(self, summary: Row) -> list[str]:
        return [
            f"Words in {summary['group']} fit {summary['explained']:.1%} of the PPMI table's sum "
            f"of squares, from {summary['tokens']:,} tokens of text.",
            f"Their Lie vectors, of size {summary['vector_size']}, are in {summary['vectors']}. "
            "Give that file to a classifier as --embeddings.",
        ]

    def predict(self, query: Query) -> Answer:
        """Give one word's nearest words, or the answers to "a is to b as c is to what?"."""
        model: models.LieGr = query.model()
        tokenizer = query.checkpoint.tokenizer or models.Tokenizer()
        lines, rows = [], []
        for text in query.texts():
            words = tokenizer(text)
            if len(words) == 3:
                method = query.options.get("analogy", "addition")
                (found,) = model.analogies([words], method, count=10)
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
        return Answer(lines, lambda: rows, head={})


def _sizes(listed: str) -> list[int]:
    try:
        return [int(size) for size in listed.split(",")]
    except ValueError:
        raise UserError(f"--sizes takes whole numbers, as in 10 or 6,6,6; got {listed}") from None
