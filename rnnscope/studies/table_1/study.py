"""Table 1 as the runner sees it, and its words for the terminal."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..intervals import Estimate
from ..study import Study, TextTable
from .paper import PRINTED, TITLES
from .plan import MODELS, NAME, SETS, plan
from .summary import Table, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _describe(table: Table) -> Iterator[str | TextTable]:
    def entry(model: str, name: str) -> str:
        score, printed = table.scores.get((model, name)), PRINTED.get(model, {}).get(name)
        lines = [_points(score.accuracy) if score else "-"]
        if score and score.runs < score.planned:
            lines.append(f"{score.runs}/{score.planned} runs")
        return "\n".join([*lines, f"({100 * printed:.1f})"] if printed else lines)

    rows = [[TITLES[row], *(entry(row, name) for name in SETS)] for row in (*MODELS, "sent2vec")]
    gains = [_points(table.gains[name], "+") if name in table.gains else "-" for name in SETS]
    yield "Accuracy in per cent, ± a 95% interval (the paper's figure in brackets)\n"
    yield TextTable(["model", *map(TITLES.__getitem__, SETS)], [*rows, ["adaptive gain", *gains]])
    yield "\nThe gain is the Adaptive-BiLSTM minus the BiLSTM, paired by fold or seed."
    if table.mean_gain:
        yield f"Its mean over the paper's five sets: {_points(table.mean_gain, '+')} points."
    yield f"Embeddings: {table.options['embeddings']}; random for fastText, none for NB-SVM."
    if score := table.scores.get(("adaptive-bilstm", "mpqa")):
        yield (
            "MPQA repeats texts across folds. On texts not seen in training the Adaptive-BiLSTM "
            f"has {100 * score.on_new_texts:.1f}."
        )


def _points(estimate: Estimate, sign: str = "") -> str:
    half = 100 * (estimate.interval[1] - estimate.mean)
    return f"{100 * estimate.mean:{sign}z.1f}" + (f"±{half:.1f}" if math.isfinite(half) else "")


def _figures(table: Table) -> Iterator[tuple[str, "Figure"]]:
    from .figures import draw_table

    yield NAME, draw_table(table)


STUDY = Study(plan, summarise, _describe, _figures)
