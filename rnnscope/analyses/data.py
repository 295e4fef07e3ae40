"""What is in a user's labelled or annotated files, and what would mislead an evaluation."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from rnnscope.corpora import Annotated, Labelled, load_annotated, load_labelled
from rnnscope.corpora.annotated.base import Format
from rnnscope.corpora.formats.options import excerpt
from rnnscope.corpora.loading import COLUMN_OPTIONS, chosen_columns, format_of
from rnnscope.errors import UserError
from rnnscope_core.results import Block, Progress, Table

Inspection = tuple[dict[str, Any], list[Block]]
"""The counts, whose keys the help of ``rnnscope data inspect`` explains, and the same in words."""

_MAX_LABELS_SHOWN = 50
_MIN_TO_SPLIT = 3  # One text each to train, validate and test on.


def inspect_files(
    names: Sequence[str], layout: Mapping[str, Any], progress: Progress
) -> Inspection:
    """Count what the files hold. Several files are compared as the splits of one corpus."""
    is_table = layout.keys() - {"encoding", *COLUMN_OPTIONS}
    form, *others = {None} if is_table else {format_of(one) for one in names}
    if others:
        raise UserError("the files are in different formats; inspect them one at a time")
    chosen_columns(form, layout)
    options, names = {**layout, "progress": progress}, list(dict.fromkeys(names))
    if form:
        return _annotated({one: load_annotated(one, form.task, **options) for one in names}, form)
    return _labelled({one: load_labelled(one, **options) for one in names})


def _annotated(corpora: Mapping[str, Annotated], form: Format) -> Inspection:
    examples = [example for corpus in corpora.values() for example in corpus.examples]
    sizes = form.count(examples)
    labels = dict(sorted(sizes.pop("labels").items()))
    found = {"format": form.title, "task": form.task, "rows": len(examples), **sizes}
    found |= {"labels": labels, **_across(corpora, [repr(given) for given, _ in examples])}

    listed = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in sizes.items())
    opening = [f"{form.title}, for --model {form.task}; {form.rows}: {len(examples):,}, {listed}\n"]
    if form.task == "constituency":
        opening += ["--format trees shows how a classifier reads a file of these trees.\n"]
    rows = [[label, f"{count:,}"] for label, count in labels.items()]
    return found, [
        *opening,
        *_labels_and_splits(["label", "count"], rows, found["splits"]),
        *_repeats(form.rows.capitalize(), found["repeats_across_splits"]),
        *(f"Note: {note}" for note in found["notes"]),
    ]


def _labelled(corpora: Mapping[str, Labelled]) -> Inspection:
    texts = [text for corpus in corpora.values() for text in corpus.texts]
    labels = [label for corpus in corpora.values() for label in corpus.labels]
    pairs = set(zip(texts, labels, strict=True))
    labels_of_text = Counter(text for text, _ in pairs)
    texts_of_label = Counter(label for _, label in pairs)
    small = sorted(label for label, count in texts_of_label.items() if count < _MIN_TO_SPLIT)
    words = [len(text.split()) for text in texts]
    first = next(iter(corpora.values()))
    first_rows = zip(first.texts[:3], first.labels, strict=False)
    found: dict[str, Any] = {
        "rows": len(texts),
        "labels": dict(sorted(Counter(labels).items())),
        "median_words": statistics.median(words or [0]),
        "most_words": max(words, default=0),
        "empty_texts": words.count(0),
        "repeated_rows": len(texts) - len(labels_of_text),
        "conflicting_texts": sum(count > 1 for count in labels_of_text.values()),
        "small_classes": small,
        **_across(corpora, texts),
        "first_rows": [{"text": text, "label": label} for text, label in first_rows],
    }

    examples = dict(zip(reversed(first.labels), reversed(first.texts), strict=True))
    rows = [
        [label, f"{count:,}", excerpt(examples[label]) if label in examples else ""]
        for label, count in found["labels"].items()
    ]
    too_small = ", ".join(map(excerpt, small[:_MAX_LABELS_SHOWN])) or "none"
    return found, [
        f"Rows: {len(texts):,}. Classes: {len(rows):,}. Words in a text: "
        f"{found['median_words']:g} at the median, {found['most_words']:,} at most.\n",
        *_labels_and_splits(["label", "rows", "first text"], rows, found["splits"]),
        f"Empty texts: {found['empty_texts']:,}",
        f"Rows that repeat an earlier text: {found['repeated_rows']:,}",
        f"Texts with more than one label: {found['conflicting_texts']:,}",
        *_repeats("Texts", found["repeats_across_splits"]),
        f"Classes too small to split in three: {too_small}",
        *(f"Note: {note}" for note in found["notes"]),
    ]


def _across(corpora: Mapping[str, Labelled | Annotated], texts: Sequence[str]) -> dict[str, Any]:
    """Compare the parts of one corpus's own split, or several corpora, each taken as a part."""
    first, *others = corpora.values()
    parts = [name for name, one in corpora.items() for _ in one.texts] if others else first.parts
    texts_of_part = defaultdict(set)
    for text, part in zip(texts, parts, strict=False):
        texts_of_part[part].add(text)
    notes = [f"{name}: {note}" for name, one in corpora.items() for note in one.notes]
    return {
        "splits": dict(Counter(parts)),
        "repeats_across_splits": {
            f"{one} and {other}": len(texts_of_part[one] & texts_of_part[other])
            for one, other in combinations(texts_of_part, 2)
        },
        "notes": notes if others else first.notes,
        "checksums": [corpus.checksum for corpus in corpora.values()],
    }


def _labels_and_splits(
    headers: list[str], rows: list[list[str]], splits: Mapping[str, int]
) -> Iterator[Block]:
    if rows:
        yield Table(headers, rows[:_MAX_LABELS_SHOWN], right=[headers[1]])
        if len(rows) > _MAX_LABELS_SHOWN:
            yield f"... and {len(rows) - _MAX_LABELS_SHOWN:,} more, which --json lists"
        yield ""
    if splits:
        yield "Splits: " + ", ".join(f"{name} {count:,}" for name, count in splits.items())


def _repeats(rows: str, counts: Mapping[str, int]) -> list[str]:
    return [f"{rows} in both {pair}: {count:,}" for pair, count in counts.items()]
