"""The small GRU that the checks share, its untrained twin, and how to declare a claim on them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rnnscope.claims import Basis, Claim, Context, Finding, Verdict
from rnnscope.corpora import Labelled, Split, load_labelled
from rnnscope.corpora.named.docstrings import BUILT_IN
from rnnscope.errors import UserError
from rnnscope.studies.gru_grid.plan import ScoredGRU, train_gru

# At m = 2n, m is large against n, as the paper's claims ask. The epochs and the rate were
# chosen on the validation part of tweets10.
_SIZES = {"m": 64, "n": 32}
_TRAINING = {"epochs": 3, "learning_rate": 0.01, "max_length": 64, "device": "cpu"}
_FEWEST_TEXTS = 100
_MOST_TEXTS = {"train": 25_000, "validation": 3_000, "test": 3_000}


def gru_claim(*, judge: Callable[[Context], Finding], **declared: Any) -> Claim:
    """Declare a claim that ``judge`` settles, unless the GRU has learned nothing.

    ``declared`` gives the claim's ``id``, ``statement``, ``formula`` and ``figure``.
    """

    def check(context: Context) -> Finding:
        finding, model = judge(context), context.shared(_described)
        figures = {**finding.figures, "model": model}
        where = (
            "The network is a GRU with m = {m} and n = {n}, trained on {corpus}. It gets "
            "{accuracy:.0%} of {test_texts:,} test texts right, and guessing gets {guessing:.0%}."
        ).format(**model)
        if model["learned"]:
            return replace(finding, details=f"{finding.details} {where}", figures=figures)
        reason = "The network is not clearly better than guessing, so there is nothing to judge."
        return Finding(Verdict.INCONCLUSIVE, reason, where, figures=figures)

    return Claim(paper="liegroup", basis=Basis.EXPERIMENT, check=check, **declared)


def trained(context: Context, initial_state: str = "uniform") -> ScoredGRU:
    """Train on the run's corpus; the seed fixes the split, the first weights and the batches."""
    return train_gru(
        context.shared(_corpus)[1],
        {"n": _SIZES["n"], "seed": context.seed, "training": _TRAINING},
        embedding_size=_SIZES["m"],
        initial_state=initial_state,
        progress=lambda stage, done, total: context.progress(
            f"GRU from the {initial_state} state, {stage}", done, total
        ),
    )


def untrained(context: Context) -> ScoredGRU:
    """Return a network of the same shape and on the same texts, with every weight drawn afresh."""
    from rnnscope import models

    gru = context.shared(trained)
    with models.seeded(context.seed + 1):
        return replace(gru, model=models.GRUClassifier(**gru.model.config))


def _corpus(context: Context) -> tuple[str, Split[Labelled]]:
    corpus = load_labelled(context.data, progress=context.progress)
    if len(corpus) < _FEWEST_TEXTS:
        raise UserError(
            f"training and testing the paper's GRU takes at least {_FEWEST_TEXTS} labelled texts; "
            f"got {corpus.description}"
        )
    split = corpus.split(seed=context.seed)
    parts = {
        part: getattr(split, part).sample(most, seed=context.seed)
        for part, most in _MOST_TEXTS.items()
    }
    return "the built-in corpus" if corpus.name == BUILT_IN else corpus.name, Split(**parts)


def _described(context: Context) -> dict[str, Any]:
    gru, (corpus, split) = context.shared(trained), context.shared(_corpus)
    found = {"test_texts": len(split.test), "guessing": gru.guessing, **gru.scores()}
    return {"corpus": corpus, **_SIZES, "seed": context.seed, **found}
