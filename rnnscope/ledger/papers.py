"""The two papers, and the words that a reader of the ledger needs."""

from collections.abc import Mapping
from dataclasses import dataclass

from rnnscope.claims import EXPLORATORY, UNTRAINED, Basis, Verdict
from rnnscope.text import AXIOM_TERMS, AXIOMS, READINGS, SEPARATION_RANK


@dataclass(frozen=True)
class Paper:
    """A paper, what it claims in plain words, and the ids of the claims that sum up our answer."""

    title: str
    citation: str
    thesis: str
    terms: Mapping[str, str]
    headlines: tuple[str, ...]


PAPERS = {
    "seprank": Paper(
        "The separation-rank paper",
        "Anonymous, “Interpretable Network Structure for Modeling Contextual Dependency”.",
        "The separation-rank paper asks how much context a recurrent network can hold. "
        f"{SEPARATION_RANK} The paper claims that this rank grows exponentially with depth (the "
        "number of layers) and only linearly with width (the units in a layer). It concludes that "
        "depth serves long-range context. It proposes an adaptive network: an LSTM that chooses "
        "its own depth at each word.",
        {
            "R, L, n, m, k": "The width, the depth, the sentence's length, the size of a word "
            "vector, and the number ⌊n/2⌋ of words left of the cut.",
            "Matricization": "The network's outputs as a matrix, with a row for each left part "
            "and a column for each right part. Its rank, which the singular value decomposition "
            "(SVD) finds, is the separation rank. The paper calls the number of products K.",
            "((a, b))": "The number of ways to choose b things of a kinds, with repeats.",
            "Depth bound": "The paper's lower bound on the rank, Eq. 23. It is ((R, F)) with "
            "F = ((k, L − 1)), up to a cap of m^{k}.",
            "One-hot words": "Inputs from a vocabulary of just m words. Continuous inputs are any "
            "vectors of size m.",
            "Certificate": "Weights and inputs on which a rank is computed exactly. It proves that "
            "the architecture reaches that rank.",
            "Steps and layers": "Two ways to read the paper's adaptive depth: repeating one cell "
            "on a word, or passing the word up a stack of cells.",
            "Points": "Percentage points of a score, such as accuracy.",
        },
        ("depth-bound", "growth-in-depth", "long-range-depth", "adaptive-gain"),
    ),
    "liegroup": Paper(
        "The Lie-group paper",
        "Sean A. Cantrell, “The emergent algebraic structure of RNNs and embeddings in NLP”, 2018.",
        f"The Lie-group paper asks what algebra a network's words obey. {AXIOMS} The paper claims "
        "that training makes the words a Lie group, which is a group that varies smoothly, as "
        "rotations do. It tests each axiom by searching for a word vector that meets it, in a GRU "
        "that classifies tweets.",
        {
            "R_{w}h, m, n": "The state after reading word w in state h, the size of a word vector, "
            "and the size of a state.",
            **AXIOM_TERMS,
            "Passing": "A test passes if its mean loss is under 1%. Verdicts go by the strict "
            "reading, and the evidence gives both.",
            "Bracket": "The difference between reading two words in one order and in the other.",
            "Parallel transport": "Carrying a state along a path by steps that can be retraced.",
            "Machine": "A finite set of states, which the words move between, that gives the same "
            "classes as the network.",
            "Spectral gap": "The ratio of one singular value of the outputs to the next. A large "
            "one shows that small matrices, one for each word, give the network's outputs.",
            "Projection": "A matrix P that keeps p dimensions of the state before states are "
            "compared.",
        },
        ("lie-group", "inverse", "parallel-transport"),
    ),
}

READING_NAMES = READINGS | {
    "capped": "with the cap",
    "vocabulary": "for one-hot words",
    "square": "with R = m",
    "continuous": "on continuous inputs",
    "narrow": "with R ≤ m",
    "wide": "with R > m",
    "deep": "more layers",
    "uncapped_usual_sizes": "depth against width",
}
"""A reader's words for each reading whose key in the JSON is not plain."""

STORED = "stored"

LEGEND: dict[str, str] = {
    Verdict.CONFIRMED: "What the paper says is true, on the basis given.",
    Verdict.REFUTED: "It is false. The evidence has a counterexample, and says what survives.",
    Verdict.MISPRINT: "It is false as printed, and true after the stated repair.",
    Verdict.NOT_REPRODUCED: "Our experiment disagrees, or a control undoes the conclusion.",
    Verdict.INCONCLUSIVE: "The evidence allows both answers.",
    Verdict.NOT_RUN: "It needs a study. The evidence gives the command.",
    Basis.PROOF: "A proof or a counterexample settles the claim.",
    Basis.RANGE: "It was checked at each size that the evidence states, and no further.",
    Basis.EXPERIMENT: "It was measured, on the data and at the scale that the evidence states.",
    UNTRAINED: "An untrained network meets the claim as well, so it shows nothing about training.",
    STORED: "It was judged from a study's stored results. The study was not rerun.",
    EXPLORATORY: "Its rule or design changed after results were seen. The evidence says how.",
}
"""The meaning of each verdict, basis and mark."""

SEVERAL_COMPARISONS = (
    "Where any one of k comparisons could decide a verdict, each interval has the level "
    "1 − 0.05/k (Bonferroni's correction). This rule was added after the first results."
)
