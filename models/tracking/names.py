"""The tasks' names. Reading one needs no torch, so a help text can list them."""

import re

EXAMPLES = (
    "parity",
    "sum-5",
    "arithmetic-5",
    "C6",
    "D4",
    "Q8",
    "S3",
    "A5",
    "flip-flop",
    "rotations",
    "planar-path",
    "torus",
)
VIEWS = ("state", "point", "sign", "bit", "coordinate")

TASK_NAME = re.compile(
    r"(?P<base>parity|flip-flop|rotations|planar-path|torus|Q8"
    r"|(?P<family>sum-|arithmetic-|[CDSA])(?P<size>[1-9][0-9]{0,8}))"
    rf"(?P<generators>-generators)?(?:-(?P<show>{'|'.join(VIEWS)}))?"
)
