"""Notes on tags that were read without error, but may not be what their writer meant."""

import re
from collections.abc import Sequence

from ..formats.options import listed
from .base import Annotated, Example, Format

# A tag of punctuation alone, such as the Penn Treebank's comma, is a real one.
_LEFTOVER = re.compile(r"""(?=.*[^\W_])(?:[BI]-|__label__|['`]|.*[][(){}<>",;|=\\])""")


def doubts(form: Format, corpus: Annotated) -> tuple[str, ...]:
    """Note tags that look like leftover syntax, and those that only the data's test part has."""
    odd = sorted(filter(_LEFTOVER.match, form.count(corpus.examples)["labels"]))
    notes = [f"these tags look like leftover syntax, and were kept: {listed(odd)}"] if odd else []
    rows = list(zip(corpus.examples, corpus.parts, strict=False))
    training, test = ([one for one, part in rows if part == name] for name in ("train", "test"))
    return (*notes, *untrained_tags(form, training, test))


def untrained_tags(
    form: Format, training: Sequence[Example], test: Sequence[Example]
) -> tuple[str, ...]:
    """Note the tags of the test part that a model never sees in training."""
    if not test:
        return ()
    unseen = sorted(form.count(test)["labels"].keys() - form.count(training)["labels"].keys())
    cause = "these tags occur in the test part but not in training, so no model can give them"
    return (f"{cause}: {listed(unseen)}",) if unseen else ()
