"""What is the separation rank of a given tensor, and how large a mixture does it need?"""

from fractions import Fraction

import numpy as np

import seprank

hilbert = np.array([[Fraction(1, i + j + 1) for j in range(12)] for i in range(12)])
rounded = seprank.spectrum(hilbert.astype(float), rows=(0,))
print(f"Hilbert matrix: rank {seprank.separation_rank(hilbert, rows=(0,))} in fractions")
print(f"  and {rounded.rank} in float64, with a gap of only {rounded.gap:.0f} after it")

square = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]) * Fraction(1, 8)
bounds = seprank.mixture_bounds(square, rows=(0,))
print(f"A distribution of rank {bounds.rank} needs {bounds.lower} to {bounds.upper} components")
print(f"  because no product serves two of the cells {bounds.fooling_set}")

random = np.random.default_rng(0)
trigrams = seprank.ngram_tensor(random.dirichlet(np.ones(4), size=(4, 4)), length=8)
print(f"A trigram model on 4 words has ranks {seprank.rank_profile(trigrams)} at its cuts")
best = seprank.schmidt(trigrams, rows=range(4)).truncate(4)
print(f"  and 4 Schmidt terms at the middle one leave an error of {best.relative_error:.0%}")

rac = seprank.RAC([random.normal(size=(6, 6))], [random.normal(size=(6, 5))], [[1] * 6], [1] * 6)
middle = seprank.spectrum(seprank.rac_to_train(rac, length=1000), rows=range(500))
print(f"A circuit of width 6 on 1,000 words has rank {middle.rank} at the middle cut,")
print(f"  entropy {middle.entropy:.2f} and singular values near 10^{middle.log10_scale:.0f}")
