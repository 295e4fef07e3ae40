"""The mathematical claims of "Interpretable Network Structure for Modeling Contextual Dependency".

A check takes the formula or witness that it judges as a keyword, so a test can hand it a true or a
false one and see the verdict change.
"""

from ..claim import Claim
from . import bounds, definitions, growth, halting, table

CLAIMS = (
    Claim(
        "svd-factorisation",
        "Claim 1: the SVD of the matricized tensor factorises a sentence's probability",
        definitions.svd_factorisation,
    ),
    Claim(
        "probabilistic-rank",
        "Claim 2: the least number K of mixture components is the SVD rank",
        definitions.probabilistic_rank,
    ),
    Claim(
        "matricization-index",
        "Definition 1: an entry's row is 1 + Σ (d_t − 1) m^(|S₂| − t)",
        definitions.matricization_index,
    ),
    Claim(
        "equal-cut",
        "§4: K at the middle cut is larger than the least K over all cuts",
        definitions.equal_cut,
    ),
    Claim("single-layer", "Claim 3: one layer has rank at least R", bounds.single_layer),
    Claim("two-layers", "A.4: two layers have rank at least ((min(m, R), k))", bounds.two_layers),
    Claim("eq8-exponent", "Eq. 8: F = (k + L − 2)! / ((L − 1)! k!)", bounds.eq8_exponent),
    Claim(
        "depth-bound",
        "§4 states A.4's conjecture, Eq. 23, for any R and m: rank ≥ min( ((R, F)), m^k )",
        bounds.depth_bound,
    ),
    Claim("depth-bound-square", "Eq. 23 with R = m, as A.4 assumes", bounds.depth_bound_square),
    Claim(
        "depth-bound-continuous",
        "Eq. 23 on continuous inputs, as Levine et al. conjecture it",
        bounds.depth_bound_continuous,
    ),
    Claim("table-2", "Table 2's values follow from the bound", table.table_2),
    Claim("growth-in-width", "§4: the bound is linear in the width", growth.growth_in_width),
    Claim("growth-in-depth", "§4: the bound is exponential in the depth", growth.growth_in_depth),
    Claim("halting-rule", "§5.2: halt at the first step with Σp ≤ 1 − ε", halting.halting_rule),
)

__all__ = ["CLAIMS"]
