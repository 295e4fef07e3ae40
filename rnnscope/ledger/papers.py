"""The two papers, and the words that a reader of the ledger needs."""

from dataclasses import dataclass

from rnnscope.claims import Basis, Verdict
from rnnscope.text import READINGS


@dataclass(frozen=True)
class Paper:
    """A paper, what it claims in plain words, and the ids of the claims that sum up our answer."""

    title: str
    citation: str
    thesis: str
    notation: str
    headlines: tuple[str, ...]


PAPERS = {
    "seprank": Paper(
        "The separation-rank paper",
        "Anonymous, “Interpretable Network Structure for Modeling Contextual Dependency”.",
        "The separation-rank paper asks how much context a recurrent network can hold. Cut a "
        "sentence in two, and write the network's output as a sum of products, each of a function "
        "of the left half and a function of the right. The fewest products that will do is the "
        "separation rank. The paper claims that this rank grows exponentially with depth and only "
        "linearly with width. It concludes that depth serves long-range context, and proposes an "
        "LSTM that chooses its own depth at each word.",
        "R is the width, L the depth, n the sentence's length and m the size of a word vector. "
        "k = ⌊n/2⌋ words lie left of the cut. ((a, b)) counts the multisets of b things of a "
        "kinds.",
        ("depth-bound", "growth-in-depth", "long-range-depth", "adaptive-gain"),
    ),
    "liegroup": Paper(
        "The Lie-group paper",
        "Sean A. Cantrell, “The emergent algebraic structure of RNNs and embeddings in NLP”, 2018.",
        "The Lie-group paper treats each word as a map that moves a GRU's state. It claims that "
        "training makes these maps a Lie group: some word does nothing, each word can be undone by "
        "another, and words in a row act like one word. It tests this by searching for such word "
        "vectors in a GRU that classifies tweets.",
        "R_{w}h is the state after reading word w in state h, m the size of a word vector and n "
        "that of a state. Each test searches for a word x, and passes if it misses by under 1% on "
        "average. The verdicts ask one x to serve all states, as the axioms do. The evidence also "
        "gives the weaker reading, with a word for each state.",
        ("lie-group", "inverse", "parallel-transport"),
    ),
}

READING_NAMES = READINGS | {
    "capped": "with the cap",
    "vocabulary": "for one-hot words",
    "square": "with R = m",
    "continuous": "on continuous inputs",
    "deep": "more layers",
    "uncapped_usual_sizes": "depth against width",
}
"""A reader's words for each reading whose key in the JSON is not plain."""

UNTRAINED, STORED = "untrained too", "stored"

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
}
"""The meaning of each verdict, basis and mark."""
