"""The three bounds as unbuilt counts. docs/mathematics/proofs.md proves them."""

from bisect import bisect_left

from .counts import Arrangements, Count, Greatest, Least, Multiset, Power, Product
from .independent import IndependentFactors
from .size import Inputs, Size, check_inputs, check_middle


def paper_terms(size: Size) -> Count:
    """min( ((R, ((k, L−1)))), m^k )."""
    check_middle(size.cut, size.length // 2)
    uncapped = Multiset(size.width, Multiset(size.cut, size.depth - 1))
    return Least([uncapped, Power(size.dim, size.cut)])


def lower_terms(size: Size, inputs: Inputs) -> Count:
    """The greatest of the theorems that apply, the cheapest to work out first."""
    check_inputs(inputs)
    one_layer = Least([Power(size.width), Power(size.dim, size.shorter)])
    if size.depth == 1 or size.seen == 1:
        return one_layer
    terms: list[Count] = [one_layer, Multiset(size.seen, size.shorter)]
    if size.depth >= 4:  # Theorem B.
        terms.append(Arrangements(size.seen, min(size.shorter, size.seen)))
    if inputs == "continuous":  # Theorems A and A′.
        terms += [word_space(size, size.right), IndependentFactors(size)]
    return Greatest(terms)


def upper_terms(size: Size, inputs: Inputs) -> Count:
    """The least of the left words' product, the right words' product and the states' product."""
    check_inputs(inputs)
    if size.width == 1:
        return Power(1)
    left = _words_product(size, inputs, range(size.right + 1, size.length + 1))
    right = _words_product(size, inputs, range(1, size.right + 1))
    states = Product(
        lambda above: Multiset(size.width, Multiset(size.right, above)), range(size.depth)
    )
    return Least([left, right, states])


def word_space(size: Size, place: int) -> Count:
    """The dimension that y spans as a function of one continuous word; the last has place 1."""
    return Multiset(size.seen, Multiset(place, size.depth - 1))


def _words_product(size: Size, inputs: Inputs, places: range) -> Count:
    if size.depth == 1 or size.seen == 1:
        return Power(size.seen, len(places))
    uncapped = len(places)
    if inputs == "vocabulary":
        uncapped = bisect_left(places, True, key=lambda at: word_space(size, at).reaches(size.dim))
    return Product(
        lambda place: word_space(size, place),
        places[:uncapped],
        scale=Power(size.dim, len(places) - uncapped),
    )
