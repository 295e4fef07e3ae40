"""The paper's Table 2: ``PRINTED[depth]`` has a rank for each of ``WIDTHS``, at ``LENGTH``."""

__all__ = ["LENGTH", "PRINTED", "WIDTHS"]

LENGTH = 4
"""The sentence length of the separation-rank paper's Table 2."""
WIDTHS = (14, 15, 16, 17)
"""The widths in that table."""
PRINTED = {
    1: (14, 15, 16, 17),
    2: (455, 560, 680, 816),
    3: (8008, 12376, 18564, 27132),
    4: (19_000, 43_000, 92_000, 350_000),  # Printed to two digits.
}
"""The ranks as the paper prints them: for each depth, one for each of `WIDTHS`."""
