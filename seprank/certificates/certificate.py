"""Proving the rank of a recurrent arithmetic circuit: the search, the proof and its file."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

import flint
import numpy as np

from rnnscope_core.files import write_atomically
from rnnscope_core.results import Progress, Result, silent

from ..bounds import MAX_SIZE, Inputs, Size, upper_terms
from ..counts import format_count
from ..errors import CertificateError, SeprankError, TooLargeError, check_int
from ..rac import RAC
from . import field
from .block import MEMORY_LIMIT, Block, check_network
from .echelon import DeviceName, find_device

MAX_SEED = 2**53  # Every JSON reader keeps an integer of this size.
MAX_FILE_BYTES = 2**27
MODULE_FORMAT = "rnnscope-module-certificate"
_FORMAT = "rnnscope-certificate"
_VERSIONS = {_FORMAT: (1,), MODULE_FORMAT: (1, 2)}
_UPPER = re.compile("[0-9]{1,100001}")
_FRACTION = re.compile("-?[0-9]+(/[0-9]+)?")
_GROWTH = 1.5
_PATIENCE = 2  # Larger blocks that may fail to raise the rank before the search stops.
# Given weights can be sparse, so that small blocks miss their few nonzero entries.
_MIN_SIDE_FOR_WEIGHTS = 1024


@dataclass(frozen=True)
class ProvedRank(Result):
    """Proved bounds on a rank. Its text is one line, so that it can stand inside another."""

    lower: int
    upper: int | None

    @property
    def exact(self) -> bool:
        """Whether the two bounds meet."""
        return self.lower == self.upper

    @property
    def rank(self) -> int | None:
        """The rank if it is known exactly, or else None."""
        return self.lower if self.exact else None

    def __str__(self) -> str:
        return " ".join(map(str, self._blocks()))

    def _bounds(self) -> str:
        if self.exact or self.upper is None:
            return f"rank {'=' if self.exact else '≥'} {self.lower}"
        upper = f"about 10^{math.log10(self.upper):.6f}" if self.upper >= 10**24 else self.upper
        return f"{self.lower} ≤ rank ≤ {upper}"

    def _write(self, path: str | os.PathLike[str], **layout: Any) -> None:
        content = json.dumps(self.to_dict(), **layout) + "\n"
        if len(content) > MAX_FILE_BYTES:
            raise TooLargeError(f"a certificate has at most {MAX_FILE_BYTES:,} bytes")
        write_atomically(path, content)

    def _check_fields(self, document: dict[str, Any], path: object) -> None:
        """Refuse a file that differs from what this proof would write."""
        redone = self.to_dict()
        for name in (*redone, *document):
            if name not in redone or redone[name] != document.get(name):
                raise CertificateError(
                    f"{path}: the field {name!r:.40} disagrees with the redone proof"
                )


@dataclass(frozen=True)
class Certificate(ProvedRank):
    """What ``certify`` proved: ``lower`` ≤ rank ≤ ``upper``.

    The rank is the generic one of the architecture or, if weights were given, that network's own.
    :doc:`/reference/certificates` describes the file.
    """

    upper: int
    _block: Block
    _entries_sha256: str

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``save`` writes."""
        block = self._block
        document = {
            "format": _FORMAT,
            "version": 1,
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
        self._write(path, indent=2 if self._block.weights is None else None)

    def _blocks(self) -> Iterator[str]:
        block, size = self._block, self._block.size
        yield (
            f"{self._bounds()} for {'generic' if block.weights is None else 'the given'} weights "
            f"at width {size.width}, depth {size.depth}, length {size.length}, dim {size.dim}, "
            f"cut {size.cut}, {block.inputs} inputs"
        )


def recheck_document(
    document: dict[str, Any], path: object, memory: int, progress: Progress, device: DeviceName
) -> Certificate:
    """Redo the proof in a file that has the format of a circuit's certificate."""
    with blaming(path, ValueError, TypeError):
        block, lower = _read_block(document), check_int("lower", document["lower"], min=0)
        check_network(block.size, block.weights)
        upper = upper_terms(block.size, block.inputs).exact("upper_bound")
        stated = _read_upper(document["upper"], upper)
    block.check_memory(memory, "allow more memory")
    with blaming(path):
        rank, entries_sha256 = block.eliminate(progress, device)
    if rank < lower:
        raise CertificateError(f"{path} claims rank {lower} or more, but its block has rank {rank}")
    Certificate(lower, stated, block, entries_sha256)._check_fields(document, path)
    return Certificate(lower, upper, block, entries_sha256)


@contextmanager
def blaming(path: object, *errors: type[Exception]) -> Iterator[None]:
    """Report a missing field, a division by zero or one of ``errors`` as a fault of the file."""
    faults: tuple[type[Exception], ...] = (ZeroDivisionError, *errors)
    try:
        yield
    except KeyError as error:
        raise CertificateError(f"{path} lacks the field {error}") from None
    except faults as error:
        raise CertificateError(f"{path} holds a wrong value: {error}") from None


def _checksum(document: dict[str, Any]) -> str:
    content = {name: value for name, value in document.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise TooLargeError(f"a certificate has at most {MAX_FILE_BYTES:,} bytes; {path} has more")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CertificateError(f"{path} is not whole JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") not in (_FORMAT, MODULE_FORMAT):
        raise CertificateError(f"{path} is not a certificate: its format is not {_FORMAT!r}")
    if document.get("version") not in (known := _VERSIONS[document["format"]]):
        raise CertificateError(
            f"{path} has format version {document.get('version')!r:.20}, and this rnnscope reads "
            f"up to version {known[-1]}; a newer file needs a newer rnnscope"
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
    return Block(
        size=size,
        inputs=document["inputs"],
        weights=weights,
        prime=field.checked_prime(document["prime"]),
        seed=check_int("seed", document["seed"], min=0, max=MAX_SEED),
        rows=check_int("rows", document["rows"], max=MAX_SIZE),
        stems=check_int("stems", document["stems"], max=MAX_SIZE if size.right > 1 else 1),
    )


def _read_upper(written: object, proved: int) -> int:
    """Read a file's upper bound. It is true if it is no lower than the one proved today."""
    if not isinstance(written, str) or not _UPPER.fullmatch(written):
        raise SeprankError(f"upper must be a string of digits; got {written!r:.40}")
    if (stated := int(flint.fmpz(written))) < proved:
        raise SeprankError("upper is below the upper bound that can be proved")
    return stated


def _write_weights(weights: RAC) -> dict[str, Any]:
    """Floats go as JSON numbers, which round-trip, and exact numbers as strings such as "-2/3"."""

    def written(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype != object:
            return values.tolist()
        if isinstance(values, np.ndarray | tuple):
            return [written(part) for part in values]
        return values if isinstance(values, float) else str(flint.fmpq(*values.as_integer_ratio()))

    return {name: written(getattr(weights, name)) for name in RAC.__dataclass_fields__}


def _read_weights(stored: Any) -> RAC:
    def read(values: Any, levels: int) -> Any:
        if isinstance(values, list) and levels:
            return [read(part, levels - 1) for part in values]
        if isinstance(values, str) and _FRACTION.fullmatch(values):
            return Fraction(*(int(flint.fmpz(part)) for part in values.split("/")))
        return values

    return RAC(**{name: read(stored[name], 3) for name in RAC.__dataclass_fields__})


def certify(
    *,
    width: int | None = None,
    depth: int | None = None,
    length: int,
    dim: int | None = None,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
    seed: int = 0,
    weights: RAC | None = None,
    budget: int | None = None,
    memory_limit: int = MEMORY_LIMIT,
    progress: Progress | None = None,
    device: DeviceName = None,
) -> Certificate:
    """Prove the separation rank of a recurrent arithmetic circuit, or a lower bound on it.

    >>> certify(width=3, depth=4, length=4, dim=4).rank
    12
    >>> partial = certify(width=8, depth=3, length=4, dim=8, inputs="continuous", budget=100)
    >>> partial.lower, partial.upper
    (100, 960)

    A block of the matricization is evaluated modulo a prime, never the whole tensor. Its rank there
    cannot exceed the rank over the rationals, so it is a proof, and bad luck can only weaken it.
    Where it meets ``upper_bound``, the rank is known exactly. :doc:`/reference/certificates`
    describes the search, and :doc:`/reference/limits` its limits.

    Parameters
    ----------
    width, depth, length, dim, cut, inputs
        As for ``upper_bound``.
    seed
        Chooses the words, and the weights unless they are given.
    weights
        A network whose own rank is wanted, in place of ``width``, ``depth`` and ``dim``. Floats
        count as the exact fractions that they are, so this concerns the rank in exact arithmetic.
    budget
        The highest rank to try for. Memory grows as its square, and time as its cube.
    memory_limit
        Bytes, 4 GiB by default. Work that needs more raises ``TooLargeError`` before it starts.
    progress
        Called as ``progress(stage, done, total)``.
    device
        Where to eliminate: ``"cpu"`` (the default), ``"cuda"``, ``"cuda:N"``, ``"auto"`` for a GPU
        if there is one, or a ``torch.device``. The certificate is the same on each.
    """
    size = _size(weights, width, depth, length, dim, cut)
    seed = check_int("seed", seed, min=0, max=MAX_SEED)
    memory_limit = check_int("memory_limit", memory_limit)
    device = find_device(device)
    check_network(size, weights)
    upper = upper_terms(size, inputs).exact("upper_bound")
    goal = min(upper, MAX_SIZE if budget is None else check_int("budget", budget, max=MAX_SIZE))

    least = Block(size, inputs, weights, _prime(weights), seed, 1, 1)
    least.check_memory(memory_limit, "the network itself takes that much, so allow more memory")
    block = least.resized(goal)
    block.check_memory(memory_limit, "give a budget below that rank, or allow more memory")

    # Random rows or stems can repeat what others do, so a block that falls short is grown.
    best, side, failures = None, goal, 0
    while True:
        rank, entries_sha256 = block.eliminate(progress or silent, device)
        if best is None or rank > best.lower:
            best, failures = Certificate(min(rank, goal), upper, block, entries_sha256), 0
        elif weights is None or side >= _MIN_SIDE_FOR_WEIGHTS:
            failures += 1
        side = int(_GROWTH * side) + size.seen
        larger = block.resized(side)
        whole = weights is not None and larger == block
        if rank >= goal or whole or failures == _PATIENCE or larger.memory() > memory_limit:
            return best
        block = larger


def _size(
    weights: RAC | None, width: object, depth: object, length: object, dim: object, cut: object
) -> Size:
    if weights is None:
        return Size.checked(width, depth, length, dim, cut)
    if not isinstance(weights, RAC):
        raise SeprankError(f"weights must be a seprank.RAC; got {type(weights).__name__}")
    for name, given in (("width", width), ("depth", depth), ("dim", dim)):
        if given is not None and given != getattr(weights, name):
            raise SeprankError(f"{name} must match the weights, {weights}; got {given!r}")
    return Size.checked(weights.width, weights.depth, length, weights.dim, cut)


def _prime(weights: RAC | None) -> int:
    """Return the largest usable prime that divides no weight's denominator."""
    arrays = (
        (*weights.recurrent, *weights.input, *weights.initial, weights.output) if weights else ()
    )
    exact = (number for array in arrays if array.dtype == object for number in array.flat)
    return next(field.primes({number.as_integer_ratio()[1] for number in exact}))
