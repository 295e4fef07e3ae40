"""Rebuild the separation-rank paper's Table 2, beside Eq. 23 and the true ranks.

The table gives no m, so this takes m = R, as the paper's A.4 does. A rank above the budget is shown
as the range that was proved. ``--budget 8000`` settles R = 14, L = 3 on continuous inputs, which
takes a minute or two for each cell that large.
"""

import argparse

import seprank
from seprank.table_2 import LENGTH, PRINTED, WIDTHS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--budget", type=int, default=2700, help="the highest rank to certify")
parser.add_argument("--quick", dest="budget", action="store_const", const=300)
budget = parser.parse_args().budget


def proved(size: dict[str, int], inputs: str) -> str:
    certificate = seprank.certify(**size, inputs=inputs, budget=budget)
    return str(certificate.rank or f"{certificate.lower}–{certificate.upper}")


row = "{:>2} {:>3} {:>8} {:>7} {:>14} {:>17}".format
print(row("L", "R", "printed", "Eq. 23", "rank, one-hot", "rank, continuous"))
for depth, cells in PRINTED.items():
    for width, printed in zip(WIDTHS, cells, strict=True):
        size = {"width": width, "depth": depth, "length": LENGTH, "dim": width}
        ranks = proved(size, "vocabulary"), proved(size, "continuous")
        print(row(depth, width, printed, seprank.paper_bound(**size), *ranks), flush=True)
