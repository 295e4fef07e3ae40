"""Check the counterexample to Eq. 23 twice: by a certificate, and on the whole tensor."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import seprank

width, depth, length, dim = 3, 4, 4, 4
size = {"width": width, "depth": depth, "length": length, "dim": dim}
claimed = seprank.paper_bound(**size)
print(f"Eq. 23 says that the rank is at least {claimed}.")

with tempfile.TemporaryDirectory() as folder:
    seprank.certify(**size).save(Path(folder) / "proof.json")
    certificate = seprank.recheck(Path(folder) / "proof.json")
print(f"A certificate, saved and rechecked: {certificate}.")

# The tensor has only 4^4 entries, so it can be built in exact integers too.
random = np.random.default_rng(0)
network = seprank.RAC(
    recurrent=random.integers(1, 100, (depth, width, width)),
    input=[random.integers(1, 100, (width, width if layer else dim)) for layer in range(depth)],
    initial=random.integers(1, 100, (depth, width)),
    output=random.integers(1, 100, width),
)
sentences = np.eye(dim, dtype=int)[list(product(range(dim), repeat=length))]
tensor = network(sentences).reshape((dim,) * length)
print(f"One random network's whole tensor has rank {seprank.separation_rank(tensor, (0, 1))}.")

print(f"So on one-hot words, Eq. 23 is {'false' if certificate.upper < claimed else 'true'} here.")
print(f"On continuous inputs the rank is {seprank.certify(**size, inputs='continuous').rank}.")
