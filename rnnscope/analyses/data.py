"""How a user's labelled or annotated files are read, as a document and for a reader."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rnnscope.corpora import Labelled, load_annotated, load_labelled
from rnnscope.corpora.annotated.base import Format
from rnnscope.corpora.formats.options import excerpt
from rnnscope.corpora.inspection import inspect, inspect_annotated
from rnnscope.corpora.loading import COLUMN_OPTIONS, chosen_columns, format_of
from rnnscope.errors import UserError
from rnnscope_core.results import Progress, Table

Blocks = Iterator[str | Table]

_MAX_LABELS_SHOWN = 50


def inspect_files(
    names: Sequence[str], layout: Mapping[str, Any], progress: Progress
) -> tuple[dict[str, Any], Blocks]:
    """Count what the files hold. Several files are compared as the splits of one corpus."""
    is_table = layout.keys() - {"encoding", *COLUMN_OPTIONS}
    forms = {None} if is_table else {format_of(one) for one in names}
    if len(forms) > 1:
        raise UserError("the files are in different formats; inspect them one at a time")
    form = forms.pop()
    chosen_columns(form, layout)
    load: Callable[..., Any] = partial(load_annotated, task=form.task) if form else load_labelled
    corpora = [
        replace(load(one, **layout, progress=progress), name=one) for one in dict.fromkeys(names)
    ]
    if form:
        found = inspect_annotated(corpora, form)
        return found, _annotated(found, form)
    first = zip(corpora[0].texts[:3], corpora[0].labels, strict=False)
    found = inspect(corpora) | {"first_rows": [{"text": x, "label": label} for x, label in first]}
    return found, _labelled(found, corpora[0])


def _annotated(found: Mapping[str, Any], form: Format) -> Blocks:
    sizes = (
        f"{form.rows if name == 'rows' else name.replace('_', ' ')}: {count:,}"
        for name, count in found.items()
        if isinstance(count, int)
    )
    yield f"{form.title}, for --model {form.task}; {', '.join(sizes)}\n"
    if form.task == "constituency":
        yield "--format trees shows how a classifier reads a file of these trees.\n"
    rows = [[label, f"{count:,}"] for label, count in found["labels"].items()]
    yield from _labels_and_splits(["label", "count"], rows, found["splits"])
    for pair, count in found["repeats_across_splits"].items():
        yield f"{form.rows.capitalize()} in both {pair}: {count:,}"
    yield from (f"Note: {remark}" for remark in found["notes"])


def _labelled(found: Mapping[str, Any], first: Labelled) -> Blocks:
    yield (
        f"Rows: {found['rows']:,}. Classes: {len(found['labels']):,}. Words in a text: "
        f"{found['median_words']:g} at the median, {found['most_words']:,} at most.\n"
    )
    examples = dict(zip(reversed(first.labels), reversed(first.texts), strict=True))
    rows = [
        [label, f"{count:,}", excerpt(examples[label]) if label in examples else ""]
        for label, count in found["labels"].items()
    ]
    yield from _labels_and_splits(["label", "rows", "first text"], rows, found["splits"])
    yield f"Empty texts: {found['empty_texts']:,}"
    yield f"Rows that repeat an earlier text: {found['repeated_rows']:,}"
    yield f"Texts with more than one label: {found['conflicting_texts']:,}"
    for pair, count in found["repeats_across_splits"].items():
        yield f"Texts in both {pair}: {count:,}"
    small = ", ".join(map(excerpt, found["small_classes"][:_MAX_LABELS_SHOWN]))
    yield f"Classes too small to split in three: {small or 'none'}"
    yield from (f"Note: {remark}" for remark in found["notes"])


def _labels_and_splits(headers: list[str], rows: list[list[str]], splits: dict[str, int]) -> Blocks:
    if rows:
        yield Table(headers, rows[:_MAX_LABELS_SHOWN], right=[headers[1]])
        if len(rows) > _MAX_LABELS_SHOWN:
            yield f"... and {len(rows) - _MAX_LABELS_SHOWN:,} more, which --json lists"
        yield ""
    if splits:
        yield "Splits: " + ", ".join(f"{name} {count:,}" for name, count in splits.items())
