"""A proof about a module, and its file."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

from rnnscope_core.files import write_atomically

from .._checks import whole_number
from .._display import Shown
from ..certificates import field
from ..certificates.certificate import MAX_FILE_BYTES, MAX_SEED, MODULE_FORMAT, _checksum
from ..certificates.elimination import Progress
from ..errors import CertificateError, SeprankError, TooLargeError
from ..exact.counts import format_count
from .block import MAX_BITS, Block
from .circuit import Circuit, Problem
from .upper import upper_bound

_VERSION = 2
_MAX_SUBJECT = 1000
_MOST_SHOWN = 6
_STOPS = {
    "upper": "",
    "budget": "; the search stopped at its budget",
    "limit": "; the search stopped at the limit on work",
    "stalled": "; the rank stopped growing there, which does not prove that it is no higher",
}
_SCOPES = {
    "generic": "generic weights",
    "local": "the random weights tried and all near them",
    "given": "the given weights",
}


@dataclass(frozen=True, repr=False)
class ModuleCertificate(Shown):
    """What ``certify_module`` proved: ``lower`` ≤ rank ≤ ``upper``.

    ``upper`` is None where no upper bound was proved. ``stopped`` tells why the search ended:
    "upper", "budget", "limit" or "stalled". It is a note, and no part of the proof. So is
    ``subject``, which names what was certified, or is None.

    Notes
    -----
    The file is JSON, with format ``rnnscope-module-certificate``, version 2. It holds the problem,
    ``subject``, ``held``, the bounds, the block (``side``, ``seed``, ``draw``, and ``prime`` or
    ``bits``), the ``circuit`` and a checksum. Given weights and held numbers are constants in the
    circuit. Drawn weights and inputs follow from the seed by SHAKE-256. Version 1 lacks ``subject``
    and ``held``. Such a file still rechecks, and is saved again as version 1.

    Each node of the circuit is ``[operation, detail, operand, …]``. Operands are the places of
    earlier nodes, and the last node is the output. The detail is 0 unless this list says otherwise:

    - ``const`` is its detail, a fraction written as text.
    - ``weight``, with detail s, is a drawn residue, or a drawn number between −2⁻ˢ and 2⁻ˢ.
    - ``input`` is a coordinate of a continuous input. Its detail is position × dim + coordinate.
    - ``pick`` is the operand that a word selects. Its detail is that word's position.
    - ``choose`` is the second operand if the first is positive, or else the third.
    - ``add``, ``mul``, ``inv`` and ``max`` are the sum, product, reciprocal and maximum.
    - ``exp``, ``log``, ``sqrt``, ``tanh``, ``erf``, ``sin``, ``cos`` and ``atan`` are those
      functions.
    - ``expm`` is an entry of the exponential of a square matrix. The operands are the matrix, and
      the detail is the entry's place, both counted by rows.

    `recheck` proves both bounds again from the circuit.
    """

    lower: int
    upper: int | None
    stopped: str
    _block: Block
    subject: str | None = None

    @property
    def exact(self) -> bool:
        """Whether the two bounds meet."""
        return self.lower == self.upper

    @property
    def rank(self) -> int | None:
        """The rank if it is known exactly, or else None."""
        return self.lower if self.exact else None

    @property
    def scope(self) -> str:
        """The weights that ``lower`` holds for.

        "generic": almost all. "local": those tried and all near them. "given": the module's own.
        """
        circuit = self._block.circuit
        if circuit.problem.weights == "given":
            return "given"
        return "generic" if circuit.analytic else "local"

    @property
    def held(self) -> tuple[str, ...] | None:
        """What kept its present value while the weights were drawn. Both bounds rest on that.

        It is empty for given weights, and None for a file of version 1, which does not record it.
        """
        return self._block.circuit.held

    @property
    def arithmetic(self) -> str:
        """How the block was evaluated: "modular" or "balls"."""
        return "modular" if self._block.prime else "balls"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``save`` writes."""
        block = self._block
        document = {
            "format": MODULE_FORMAT,
            "version": 1 if self.held is None else _VERSION,
            **({} if self.held is None else {"subject": self.subject, "held": list(self.held)}),
            **asdict(block.circuit.problem),
            "lower": self.lower,
            "upper": None if self.upper is None else format_count(self.upper),
            "exact": self.exact,
            "scope": self.scope,
            "stopped": self.stopped,
            "arithmetic": self.arithmetic,
            **{name: getattr(block, name) for name in ("prime", "bits", "seed", "draw", "side")},
            "circuit": block.circuit.written(),
        }
        return document | {"sha256": _checksum(document)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the certificate as JSON, for ``seprank.recheck``."""
        content = json.dumps(self.to_dict(), separators=(",", ":")) + "\n"
        if len(content) > MAX_FILE_BYTES:
            raise TooLargeError(f"a certificate has at most {MAX_FILE_BYTES:,} bytes")
        write_atomically(path, content)

    def __repr__(self) -> str:
        upper = None if self.upper is None else format_count(self.upper)
        return f"ModuleCertificate(lower={self.lower}, upper={upper})"

    def __str__(self) -> str:
        problem = self._block.circuit.problem
        if self.exact or self.upper is None:
            bounds = f"rank {'=' if self.exact else '≥'} {self.lower}"
        elif self.upper < 10**24:
            bounds = f"{self.lower} ≤ rank ≤ {self.upper}"
        else:
            bounds = f"{self.lower} ≤ rank ≤ about 10^{math.log10(self.upper):.6f}"
        subject, held = f"{self.subject}, with " if self.subject else "", ""
        if self.held:
            names = [f"{name:.200}" for name in self.held[:_MOST_SHOWN]]
            more = f" and {len(self.held) - len(names):,} more" * (len(self.held) > len(names))
            held = f", holding fixed {', '.join(names)}{more}"
        elif self.held is None and problem.weights == "generic":
            held = "; the file does not record what was held fixed"
        sentence = (
            f"{bounds} for {subject}{_SCOPES[self.scope]} at length {problem.length}, dim "
            f"{problem.dim}, cut {problem.cut}, {problem.inputs} inputs{held}{_STOPS[self.stopped]}"
        )
        # Names may come from anybody's file, and must not steer a terminal.
        return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in sentence)


def checked_subject(subject: Any) -> str | None:
    if subject is None or (isinstance(subject, str) and 0 < len(subject) <= _MAX_SUBJECT):
        return subject
    raise SeprankError(
        f"subject must be None, or text of 1 to {_MAX_SUBJECT:,} characters; got {subject!r:.40}"
    )


def recheck_document(
    document: dict[str, Any], path: object, memory_limit: int, progress: Progress | None
) -> ModuleCertificate:
    """Redo the proof in a file that has the format of a module's certificate."""
    if document.get("version") not in (1, _VERSION):
        raise CertificateError(
            f"{path} has format version {document.get('version')!r:.20}, and this rnnscope reads "
            f"versions 1 and {_VERSION} of a module's certificate; a newer file needs a newer "
            "rnnscope"
        )
    if document.get("sha256") != _checksum(document):
        raise CertificateError(f"{path} was changed after it was written: its checksum is wrong")
    try:
        block, lower = _read_block(document), whole_number("lower", document["lower"], least=0)
        subject = None if document["version"] == 1 else checked_subject(document["subject"])
        if (stopped := document["stopped"]) not in _STOPS:
            raise SeprankError(f"stopped must be one of {list(_STOPS)}; got {stopped!r:.40}")
    except KeyError as error:
        raise CertificateError(f"{path} lacks the field {error}") from None
    except (ValueError, TypeError) as error:
        raise CertificateError(f"{path} holds a wrong value: {error}") from None
    block.check(whole_number("memory_limit", memory_limit))

    certificate = ModuleCertificate(lower, upper_bound(block.circuit), stopped, block, subject)
    redone = certificate.to_dict()
    for name in (*redone, *document):
        if name not in redone or redone[name] != document.get(name):
            raise CertificateError(
                f"{path}: the field {name!r:.40} disagrees with the redone proof"
            )
    try:
        rank = block.rank(progress)
        if rank < lower and (sharper := block.sharper(memory_limit)):
            rank = sharper.rank(progress)  # Another release of FLINT may give wider balls.
    except ZeroDivisionError as error:
        raise CertificateError(f"{path} holds a wrong value: {error}") from None
    if rank < lower:
        raise CertificateError(f"{path} claims rank {lower} or more, but its block proves {rank}")
    return certificate


def _read_block(document: dict[str, Any]) -> Block:
    problem = Problem.checked(*(document[name] for name in Problem.__dataclass_fields__))
    circuit = Circuit.read(problem, document["circuit"])
    if document["version"] != 1:
        if type(held := document["held"]) is not list or not all(type(x) is str for x in held):
            raise SeprankError(f"held must be a list of names; got {held!r:.40}")
        circuit = replace(circuit, held=tuple(held))
    prime = bits = None
    if document["prime"] is None:
        bits = whole_number("bits", document["bits"], least=32, most=MAX_BITS)
    elif not field.is_usable_prime(prime := whole_number("prime", document["prime"])):
        raise SeprankError(f"prime must be one that the arithmetic is exact for; got {prime}")
    elif not circuit.rational:
        raise SeprankError("only a rational circuit can be evaluated modulo a prime")
    side = whole_number("side", document["side"], most=MAX_SEED)
    seed, draw = (whole_number(n, document[n], least=0, most=MAX_SEED) for n in ("seed", "draw"))
    return Block(circuit, side, seed, draw, prime, bits)
