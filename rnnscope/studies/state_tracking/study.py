"""The state-tracking study as the runner sees it, and its words for the terminal."""

from collections.abc import Iterator
from statistics import median

from rnnscope_core.results import Table

from ..registry import Study
from .figures import figures
from .plan import plan
from .summary import ACCURATE, Network, Results, summarise


def _describe(results: Results) -> Iterator[str | Table]:
    lengths = results.training_length, max(results.trained[0].accuracy)
    scores = [f"accuracy at {length}" for length in lengths]
    rows = [
        [*pair, *(_spread(runs, length) for length in lengths), ", ".join(map(_algebra, runs))]
        for pair, runs in results.by_task_and_cell().items()
    ]
    yield Table(["task", "cell", *scores, "algebra by seed"], rows, scores)
    yield (
        "\nAccuracy is in percent: the median over seeds, and their range. A star marks the "
        'task\'s own algebra. "To 8" means that its machine fits the network only up to 8 words.\n'
    )
    headers = ["networks", "the task's algebra", "a non-trivial group", "no small machine"]
    counts = [[sort, *count.values()] for sort, count in results.counts().items()]
    yield Table(["", *headers], counts, headers)
    yield f"\nAn accurate network reaches {ACCURATE:.0%} at every length tested."


def _spread(runs: list[Network], length: int) -> str:
    scores = [100 * one.accuracy[length] for one in runs]
    low, middle, high = (f"{pick(scores):.0f}" for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def _algebra(network: Network) -> str:
    drifts = network.holds_to is not None and network.holds_to < max(network.accuracy)
    reach = f" to {network.holds_to}" if network.holds_to else " under 8"
    return network.algebra + "*" * (network.relation == "same") + reach * drifts


STUDY = Study(plan, summarise, _describe, figures)
