"""The figures and tables of the studies that claims rest on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from rnnscope.claims.claim import Context
from rnnscope.claims.ledger import Entry
from rnnscope.claims.stored import StudyCheck, summary_in
from rnnscope.studies.registry import find

from ..pages.page import Block, Command, Picture, Section

SHOWN = {
    "table-1": ("table-1", "Each model's accuracy beside the paper's."),
    "adaptive-gain": ("table-1", "The paired gains are in the last panel."),
    "short-range-width": ("depth-width", "Each task's score against depth and width."),
    "long-range-depth": ("depth-width-effects", "What depth and width add in each task."),
    "context-similarity": ("context-similarity-distances", "Mean similarity against distance."),
    "dimension-strata": ("gru-grid-per-state", "Each test's loss over (m, n)."),
    "latent-dimension": ("projection-per-state", "Each test's loss against the dimension p."),
    "accuracy-grid": ("gru-grid-accuracy", "Accuracy over (m, n)."),
    "pretrained-vectors": ("gru-grid-accuracy", "Frozen GloVe vectors beside learned ones."),
}
"""The name of the study's figure that stands beside each claim, and its caption there."""


@dataclass(frozen=True)
class _Drawn:
    """Equal for one study, so that it is drawn once."""

    study: str

    def __call__(self, context: Context) -> dict[str, Figure]:
        summary = summary_in(context, self.study)
        return {} if summary is None else dict(find(self.study).figures(summary))


def pictures(entry: Entry, context: Context) -> Iterator[Picture]:
    """Give the claim's own figure, if its study has drawn it."""
    name, caption = SHOWN[entry.claim.id]
    if isinstance(check := entry.claim.check, StudyCheck):
        drawn = context.shared(_Drawn(check.study))
        if name in drawn:
            yield Picture(drawn[name], caption)


def sections(entries: Sequence[Entry], context: Context) -> Iterator[Section]:
    """Give each stored study's command, its tables, and the figures that no claim showed."""
    checks = {c.study: c for entry in entries if isinstance(c := entry.claim.check, StudyCheck)}
    shown = {SHOWN[entry.claim.id][0] for entry in entries if entry.claim.id in SHOWN}
    for study, check in checks.items():
        if (summary := summary_in(context, study)) is not None:
            drawn = context.shared(_Drawn(study))
            blocks: list[Block] = [
                Command(f"{check.command(context)} --out studies"),
                *find(study).describe(summary),
                *(Picture(drawn[name], name) for name in drawn if name not in shown),
            ]
            yield Section(f"The study {study}", blocks)
