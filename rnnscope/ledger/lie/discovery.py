"""The paper's thesis put to the GRU's outputs: do the real words generate a group there?"""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rnnscope.claims import Context

from .experiment import trained, untrained

_WORDS = 8
_MOST_STATES = 100
_TRACKERS: dict[str, dict[str, Any]] = {
    "S3": {},
    "flip-flop": {},
    "rotations": {"width": 48, "length": 24, "steps": 1500, "words_per_step": 768},
}


@dataclass(frozen=True)
class Discovered:
    """Whether the outputs show a group other than the trivial one, with the evidence."""

    group: bool
    details: str
    figures: dict[str, Any]


def discovered(context: Context) -> Discovered:
    """Read the GRU's classes and logits, then its untrained twin's and those of the controls."""
    from rnnscope import models
    from rnnscope_core.results import listed

    gru, twin = context.shared(trained), context.shared(untrained)
    words = [word for word, _ in Counter(chain(*gru.sentences)).most_common(_WORDS)]
    own, fresh = (
        {
            "classes": _classes(one.model, words, context),
            "logits": _numbers(one.model, words, context),
        }
        for one in (gru, twin)
    )
    controls = {}
    for task, settings in _TRACKERS.items():
        net = models.train_tracker(task, seed=context.seed, progress=context.progress, **settings)
        controls[task] = (_numbers if net.task.numeric else _classes)(net, net.task.words, context)
    shown = listed([f"{one['found']} in a GRU trained on {task}" for task, one in controls.items()])
    details = (
        "Those tests ask about the whole state, so we also read the algebra from the outputs, on "
        f"the {len(words)} commonest words. The classes give {own['classes']['found']}, and the "
        f"logits give {own['logits']['found']}. An untrained network gives "
        f"{fresh['classes']['found']} and {fresh['logits']['found']}. "
        f"As a check, the same methods find {shown}."
    )
    figures = {"words": words, "trained": own, "untrained": fresh, "controls": controls}
    return Discovered(any(one["group"] for one in own.values()), details, figures)


def _classes(model: Any, words: Any, context: Context) -> dict[str, Any]:
    from liegroup import discover_automaton

    report = discover_automaton(
        model, words, seed=context.seed, max_states=_MOST_STATES, progress=context.progress
    )
    if report.kind == "none":
        found = f"no machine of up to {_MOST_STATES} states"
    elif report.kind == "monoid":
        found = "a monoid that is not a group"
    elif report.order == 1:
        found = "a machine that never changes state"
    else:
        found = f"the group {report.name}" if report.name else "an unnamed group"
    group = report.kind == "group" and report.order != 1
    return {"found": found, "group": group, "verdict": report.verdict}


def _numbers(model: Any, words: Any, context: Context) -> dict[str, Any]:
    from liegroup import discover_representation

    report = discover_representation(model, words, seed=context.seed)
    if report.dimension is None:
        found = "no small linear representation"
    elif not report.algebra_dimension:
        found = "matrices with no Lie algebra"
    else:
        found = f"the Lie algebra {report.name}" if report.name else "an unnamed Lie algebra"
    found += f" (spectral gap {report.gap:.2g})"
    return {"found": found, "group": bool(report.algebra_dimension), "verdict": report.verdict}
