"""Table 1 as the runner sees it, and its words for the terminal."""

from collections.abc import Iterator

from rnnscope_core.results import Table

from ..intervals import points
from ..registry import Study
from .figures import figures
from .paper import PRINTED, TITLES
from .plan import COMPARED, MODELS, READINGS, SETS, plan
from .summary import Accuracies, summarise


def _describe(table: Accuracies) -> Iterator[str | Table]:
    def entry(model: str, name: str) -> str:
        score, printed = table.scores.get((model, name)), PRINTED.get(model, {}).get(name)
        lines = [points(score.accuracy if score else None)]
        if score and score.runs < score.planned:
            lines.append(f"{score.runs}/{score.planned} runs")
        return "\n".join([*lines, f"({100 * printed:.1f})"] if printed else lines)

    models = COMPARED if "recipe" in table.options else (*MODELS, "sent2vec")
    rows = [[TITLES[row], *(entry(row, name) for name in SETS)] for row in models]
    for reading, gains in table.gains.items():
        if gains:
            rows.append([f"gain as {reading}", *(points(gains.get(name), "+") for name in SETS)])
    yield "Accuracy in per cent, ± a 95% interval (the paper's figure in brackets)\n"
    yield Table(["model", *map(TITLES.__getitem__, SETS)], rows)
    yield "\nA gain is an adaptive network's accuracy minus the BiLSTM's, paired by fold or seed."
    for reading, model in READINGS.items():
        if mean := table.gains[reading].mean:
            yield f"{TITLES[model]} gains {points(mean, '+')} points over the paper's five sets."
    yield f"Embeddings: {table.options['embeddings']}; random for fastText, none for NB-SVM."
    if score := table.scores.get(("adaptive-bilstm", "mpqa")):
        yield (
            "MPQA repeats texts across folds. On texts not seen in training the Adaptive-BiLSTM "
            f"has {100 * score.on_new_texts:.1f}."
        )


STUDY = Study(plan, summarise, _describe, figures)
