"""The control as the runner sees it, and its words for the terminal."""

from collections.abc import Iterator

from rnnscope_core.results import Table

from ..intervals import points
from ..registry import Study
from .figures import figures
from .plan import SIZE, plan
from .summary import Control, summarise


def _describe(control: Control) -> Iterator[str | Table]:
    rows = [
        [
            *map(str, (*arm, len(curves.depths))),
            points(curves.accuracy),
            *(points(one.rise, "+", digits=2, scale=1) for one in (curves, control.untrained[arm])),
        ]
        for arm, curves in control.trained.items()
    ]
    yield Table(["task", "model", "width", "seeds", "accuracy", "rise", "untrained"], rows)
    yield (
        "\nThe rise is the mean depth on the second of two questions, less that on the first. "
        f"In the other tasks it sets counts k above {SIZE // 2} against the rest. Each ± is a 95% "
        "interval over seeds."
    )


STUDY = Study(plan, summarise, _describe, figures)
