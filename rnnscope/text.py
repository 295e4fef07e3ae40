"""What the reports' terms mean, in plain words. The pages, the ledger and the terminal use it."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain

READINGS = {"per_state": "a word for each state", "all_states": "one word for all states"}
"""The two readings of the group axioms, in a reader's words."""

SEPARATION_RANK = (
    "Cut a sentence in two. Write the network's output as a sum of products, each of a function of "
    "the left part and a function of the right. The fewest products that will do is the "
    "separation rank. The higher it is, the more ways the two parts can depend on each other."
)
GROUP = (
    "A set of maps is a group if it meets three axioms. One map does nothing (identity), each map "
    "can be undone by another (inverse), and any two in a row act like a single one (closure)."
)
_UNTRAINED = (
    "same network with fresh random weights. If it does as well, the result comes from the "
    "architecture and not from training."
)
UNTRAINED_CONTROL = f"The untrained control is the {_UNTRAINED}"

AXIOMS = (
    "A recurrent network keeps a state, and each word that it reads moves that state. So a word is "
    f"a map from states to states. {GROUP}"
)
AXIOM_TERMS = {
    "Test": "A search for a word vector x that does one job, such as undoing a given word. The "
    "vector need not be a real word's.",
    "Loss": "How far x misses. It is the distance from the state that x gives to the state that "
    "is wanted, as a share of the wanted state's length.",
    READINGS["all_states"].capitalize(): "The strict reading of the axioms, which a group must "
    "meet. The same x must do its job from every state.",
    READINGS["per_state"].capitalize(): "The weak reading. Each state may have an x of its own, "
    "so passing does not show a group.",
    "Untrained control, or twin": f"The {_UNTRAINED}",
}

MACHINE = (
    "We give the model sequences of words, and look for a small machine that gives the same "
    "classes. A machine has finitely many states, and each word is a map from its states to its "
    f"states. {GROUP} If some map cannot be undone, the set is only a monoid."
)
MATRICES = (
    "We give the model sequences of words, and look for one small matrix for each word, whose "
    "products give the same outputs. Matrices that can be undone generate a group: it holds their "
    "products, their inverses and the matrix that does nothing. A Lie group is one that varies "
    "smoothly, as rotations do. Its Lie algebra lists the directions in which it can move, and is "
    "found from the matrices' logarithms."
)
ALGEBRA_TERMS = {
    "Order": "The number of different maps.",
    "Abelian": "Swapping two words makes no difference.",
    "Solvable": "Built in stages from abelian parts.",
    "Nilpotent": "Brackets of brackets end in zero. The bracket of A and B is AB − BA.",
    "Semisimple": "Built only from simple parts that are not abelian, as rotations in space are.",
    "Aperiodic": "Without cycles: any sequence, repeated often enough, stops changing the state.",
    "Quotient": "A coarser copy, in which some elements are merged.",
    "Agreement": "The share of fresh random sequences on which the machine gives the model's "
    "class. Always guessing the commonest class is the baseline.",
    "Singular values": "The strengths of the independent directions in the model's outputs.",
    "Gap": "The ratio of one singular value to the next. A large one parts signal from noise.",
}


def used_in(text: str, terms: Mapping[str, str]) -> dict[str, str]:
    """Keep the terms that the text uses.

    >>> list(used_in("It is solvable, and borders on abelian.", ALGEBRA_TERMS))
    ['Abelian', 'Solvable']
    """
    spaced = " ".join(text.split())
    return {term: terms[term] for term in terms if re.search(rf"\b{term}\b", spaced, re.IGNORECASE)}


def flat(text: str) -> str:
    """Write superscripts and subscripts where they cannot be set.

    >>> flat("R_{w}h and m^{k}.")
    'R_w h and m^k.'
    """
    return re.sub(r"[{}]", "", re.sub(r"\}(?=\w)", " ", text))


def word_splitter(encode: Callable[[str], list[int]]) -> Callable[[list[str]], list[list[int]]]:
    """Return a function that gives each word's ids, as ``encode`` gives them within the text.

    It gives nothing if a token spans words, or if a word is lost.

    >>> word_splitter(lambda text: list(text.encode()))(["ab", "c"])
    [[97, 98], [32, 99]]
    """
    before = len(encode("a"))
    inside = cache(lambda word: encode(f"a {word}")[before:])

    def split(words: list[str]) -> list[list[int]]:
        found = [*map(encode, words[:1]), *map(inside, words[1:])]
        whole = all(found) and list(chain(*found)) == encode(" ".join(words))
        return found if whole else []

    return split
