"""A proof of a lower bound on the rank, and its file."""

import hashlib
import json
import math
import os
import re
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnscope_core.files import write_atomically

from .._checks import whole_number
from .._display import Shown
from ..errors import CertificateError, SeprankError, TooLargeError
from ..exact.counts import format_count
from ..exact.size import MAX_SIZE, Size
from ..exact.terms import upper_terms
from ..rac import RAC
from . import field
from .block import Block
from .elimination import MEMORY_LIMIT, Progress, check_memory, check_network, eliminate
from .updates import find_device

if TYPE_CHECKING:
    from ..modules.certificate import ModuleCertificate

MAX_SEED = 2**53  # Every JSON reader keeps an integer of this size.
MAX_FILE_BYTES = 2**27
MODULE_FORMAT = "rnnscope-module-certificate"
_FORMAT = "rnnscope-certificate"
_VERSION = 1
_UPPER = re.compile("[0-9]{1,100001}")
_FRACTION = re.compile("-?[0-9]+(/[0-9]+)?")


@dataclass(frozen=True, repr=False)
class Certificate(Shown):
    """What ``certify`` proved: ``lower`` ≤ rank ≤ ``upper``.

    The rank is the generic one of the architecture or, if weights were given, that network's own.

    Notes
    -----
    The file is JSON of about 500 bytes, plus the upper bound's digits and any given weights. It has
    these fields:

    - ``format`` and ``version``: ``"rnnscope-certificate"`` and 1.
    - ``width``, ``depth``, ``length``, ``dim``, ``cut`` and ``inputs``: the architecture.
    - ``lower``, ``upper`` and ``exact``: the result. ``upper`` is a decimal string.
    - ``prime``, ``seed``, ``rows`` and ``stems``: what fixes the block. A stem is a suffix without
      its last word. Weights and words are drawn from SHAKE-256, so they do not depend on the
      machine or on NumPy.
    - ``weights``: null, or the given weights. Floats are numbers, and exact entries are strings
      such as ``"-2/3"``.
    - ``entries_sha256`` and ``sha256``: digests of the block's entries and of the other fields.

    `recheck` rebuilds the block, takes its rank, recomputes the upper bound and compares every
    field. The checksum is no signature, but a file with a forged one passes only if what it says is
    true.
    """

    lower: int
    upper: int
    _block: Block
    _entries_sha256: str

    @property
    def exact(self) -> bool:
        """Whether the two bounds meet."""
        return self.lower == self.upper

    @property
    def rank(self) -> int | None:
        """The rank if it is known exactly, or else None."""
        return self.lower if self.exact else None

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``save`` writes."""
        block = self._block
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            **asdict(block.size),
            "inputs": block.inputs,
            "lower": self.lower,
            "upper": format_count(self.upper),
            "exact": self.exact,
            "prime": block.prime,
            "seed": block.seed,
            "rows": block.rows,
            "stems": block.stems,
            "entries_sha256": self._entries_sha256,
            "weights": None if block.weights is None else _write_weights(block.weights),
        }
        return document | {"sha256": _checksum(document)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the certificate as JSON, for ``seprank.recheck``."""
        indent = 2 if self._block.weights is None else None
        write_atomically(path, json.dumps(self.to_dict(), indent=indent) + "\n")

    def __repr__(self) -> str:
        return f"Certificate(lower={self.lower}, upper={format_count(self.upper)})"

    def __str__(self) -> str:
        block, size = self._block, self._block.size
        upper = f"about 10^{math.log10(self.upper):.6f}" if self.upper >= 10**24 else self.upper
        bounds = f"{self.lower} ≤ rank ≤ {upper}"
        return (
            f"{f'rank = {self.lower}' if self.exact else bounds} for "
            f"{'generic' if block.weights is None else 'the given'} weights at width {size.width}, "
            f"depth {size.depth}, length {size.length}, dim {size.dim}, cut {size.cut}, "
            f"{block.inputs} inputs"
        )


def recheck(
    path: str | os.PathLike[str],
    *,
    memory_limit: int = MEMORY_LIMIT,
    progress: Progress | None = None,
    device: Any = None,
) -> "Certificate | ModuleCertificate":
    """Redo the proof in a saved certificate, from that file alone, and return it.

    If a tighter upper bound is known than the file states, the result has the tighter one.
    ``device`` is as for ``certify``.

    Raises
    ------
    CertificateError
        If the file is damaged, was changed, or does not prove what it says.
    TooLargeError
        If the proof needs more than ``memory_limit`` bytes.
    """
    document = _read_document(path)
    if document["format"] == MODULE_FORMAT:
        from ..modules.certificate import recheck_document

        return recheck_document(document, path, memory_limit, progress)
    try:
        block, lower = _read_block(document), whole_number("lower", document["lower"], least=0)
        check_network(block.size, block.weights)
        upper = upper_terms(block.size, block.inputs).exact("upper_bound")
        stated = _read_upper(document["upper"], upper)
    except KeyError as error:
        raise CertificateError(f"{path} lacks the field {error}") from None
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise CertificateError(f"{path} holds a wrong value: {error}") from None
    check_memory(block, whole_number("memory_limit", memory_limit), "allow more memory")

    try:
        rank, entries_sha256 = eliminate(block, progress, find_device(device))
    except ZeroDivisionError as error:
        raise CertificateError(f"{path} holds a wrong value: {error}") from None
    if rank < lower:
        raise CertificateError(f"{path} claims rank {lower} or more, but its block has rank {rank}")
    redone = Certificate(lower, stated, block, entries_sha256).to_dict()
    for name in (*redone, *document):
        if redone.get(name) != document.get(name):
            raise CertificateError(f"{path}: the field {name!r} disagrees with the redone proof")
    return Certificate(lower, upper, block, entries_sha256)


def _checksum(document: dict[str, Any]) -> str:
    content = {name: value for name, value in document.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise TooLargeError(f"a certificate has at most {MAX_FILE_BYTES:,} bytes; {path} has more")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CertificateError(f"{path} is not whole JSON: {error}") from None
    if isinstance(document, dict) and document.get("format") == MODULE_FORMAT:
        return document
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise CertificateError(f"{path} is not a certificate: its format is not {_FORMAT!r}")
    if document.get("version") != _VERSION:
        raise CertificateError(
            f"{path} has format version {document.get('version')!r:.20}, and this rnnscope reads "
            f"version {_VERSION}; a newer file needs a newer rnnscope"
        )
    if document.get("sha256") != _checksum(document):
        raise CertificateError(f"{path} was changed after it was written: its checksum is wrong")
    return document


def _read_block(document: dict[str, Any]) -> Block:
    size = Size.checked(*(document[name] for name in ("width", "depth", "length", "dim", "cut")))
    weights = None if document["weights"] is None else _read_weights(document["weights"])
    stated = size.width, size.depth, size.dim
    if weights and (weights.width, weights.depth, weights.dim) != stated:
        raise SeprankError(f"the weights are those of {weights}, not of the stated size")
    prime = whole_number("prime", document["prime"])
    if not field.is_usable_prime(prime):
        raise SeprankError(f"prime must be a prime between 2^22 and 2^23; got {prime}")
    return Block(
        size=size,
        inputs=document["inputs"],
        weights=weights,
        prime=prime,
        seed=whole_number("seed", document["seed"], least=0, most=MAX_SEED),
        rows=whole_number("rows", document["rows"], most=MAX_SIZE),
        stems=whole_number("stems", document["stems"], most=MAX_SIZE),
    )


def _read_upper(written: Any, proved: int) -> int:
    """Read a file's upper bound. It is true if it is no lower than the one proved today."""
    import flint

    if not isinstance(written, str) or not _UPPER.fullmatch(written):
        raise SeprankError(f"upper must be a string of digits; got {written!r:.40}")
    if (stated := int(flint.fmpz(written))) < proved:
        raise SeprankError("upper is below the upper bound that can be proved")
    return stated


def _write_weights(weights: RAC) -> dict[str, Any]:
    """Floats go as JSON numbers, which round-trip, and exact numbers as strings such as "-2/3"."""

    import flint  # Its conversions have no limit on digits.

    def written(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype != object:
            return values.tolist()
        if isinstance(values, np.ndarray | tuple):
            return [written(part) for part in values]
        return values if isinstance(values, float) else str(flint.fmpq(*values.as_integer_ratio()))

    return {name: written(getattr(weights, name)) for name in RAC.__dataclass_fields__}


def _read_weights(stored: Any) -> RAC:
    import flint

    def read(values: Any, levels: int) -> Any:
        if isinstance(values, list) and levels:
            return [read(part, levels - 1) for part in values]
        if isinstance(values, str) and _FRACTION.fullmatch(values):
            return Fraction(*(int(flint.fmpz(part)) for part in values.split("/")))
        return values

    return RAC(**{name: read(stored[name], 3) for name in RAC.__dataclass_fields__})
