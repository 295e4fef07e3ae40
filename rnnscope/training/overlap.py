"""The sizes of a split's parts, and the test texts that are not new."""

from collections.abc import Mapping
from typing import Any

from rnnscope.corpora import Split


def count_rows(split: Split[Any]) -> dict[str, Any]:
    """Return the summary's ``rows`` and ``test_texts_seen``."""
    seen = {*split.train.texts, *split.validation.texts}
    return {
        "rows": {part: len(getattr(split, part)) for part in ("train", "validation", "test")},
        "test_texts_seen": sum(text in seen for text in split.test.texts),
    }


def overlap_warning(summary: Mapping[str, Any]) -> list[str]:
    """Return a line if some test texts were seen in training, and otherwise none."""
    if not (seen := summary["test_texts_seen"]):
        return []
    return [
        f"{seen:,} of the {summary['rows']['test']:,} test texts are also among the training or "
        "validation texts, which can flatter that result."
    ]
