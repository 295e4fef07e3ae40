"""The claims that only a grid of trainings could settle."""

from ..claim import Claim, Finding, Verdict


def _without_study(id: str, statement: str, needs: str) -> Claim:
    evidence = f"This version of rnnscope has no study for it. It needs {needs}."
    return Claim(id, statement, lambda context: Finding(Verdict.NOT_RUN, evidence))


CLAIMS = (
    _without_study(
        "dimension-strata",
        "§4.2: the inverse and sentence losses fall in strata as m grows against n",
        "the seven tests on GRUs and their untrained twins over a grid of (m, n)",
    ),
    _without_study(
        "latent-dimension",
        "§4.3: after a projection, the tests that hold share a best dimension p",
        "the search over p on several retrained GRUs; `rnnscope axioms MODEL --projection` runs "
        "it on one",
    ),
    _without_study(
        "accuracy-grid",
        "§4.1: accuracy rises with m and n, and is 1.76 times as sensitive to n",
        "GRUs trained over a grid of (m, n)",
    ),
    _without_study(
        "pretrained-vectors",
        "§4.1: 50-dimensional GloVe vectors reach about 50%, far below end-to-end training",
        "GRUs trained with frozen GloVe vectors beside GRUs trained end to end",
    ),
)
