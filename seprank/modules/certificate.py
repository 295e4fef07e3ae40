"""Proving the rank of a module: the search, the proof and its file."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import count, islice
from typing import TYPE_CHECKING, Any, Literal

from rnnscope_core.results import Progress, silent

from ..bounds import Inputs
from ..certificates import field
from ..certificates.block import MEMORY_LIMIT
from ..certificates.certificate import MAX_SEED, MODULE_FORMAT, ProvedRank, _checksum, blaming
from ..counts import format_count
from ..errors import CertificateError, SeprankError, TooLargeError, check_int
from .block import MAX_BITS, Block
from .circuit import Circuit, Problem, upper_bound

if TYPE_CHECKING:
    from rnnscope_core.model import Model

_MAX_SUBJECT = 1000
_MAX_SHOWN = 6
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
_BUDGET_MODULO, _BUDGET_IN_BALLS = 2048, 128
_FIRST_SIDE, _FIRST_BITS = 16, 128
_SPARE = 2  # Rows and columns beyond the rank that is sought.
_PATIENCE = 2  # Draws that may fail to raise the rank before the search stops.


@dataclass(frozen=True)
class ModuleCertificate(ProvedRank):
    """What ``certify_module`` proved: ``lower`` ≤ rank ≤ ``upper``.

    ``upper`` is None where no upper bound was proved. ``stopped`` tells why the search ended:
    "upper", "budget", "limit" or "stalled". It is a note, and no part of the proof. So is
    ``subject``, which names what was certified, or is None.
    :doc:`/reference/certificates` describes the file.
    """

    stopped: str
    _block: Block
    subject: str | None = None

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
            "version": 1 if self.held is None else 2,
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
        self._write(path, separators=(",", ":"))

    def _blocks(self) -> Iterator[str]:
        problem, bounds = self._block.circuit.problem, self._bounds()
        subject, held = f"{self.subject}, with " if self.subject else "", ""
        if self.held:
            names = [f"{name:.200}" for name in self.held[:_MAX_SHOWN]]
            more = f" and {len(self.held) - len(names):,} more" * (len(self.held) > len(names))
            held = f", holding fixed {', '.join(names)}{more}"
        elif self.held is None and problem.weights == "generic":
            held = "; the file does not record what was held fixed"
        sentence = (
            f"{bounds} for {subject}{_SCOPES[self.scope]} at length {problem.length}, dim "
            f"{problem.dim}, cut {problem.cut}, {problem.inputs} inputs{held}{_STOPS[self.stopped]}"
        )
        # Names may come from anybody's file, and must not steer a terminal.
        yield "".join(one if one.isprintable() else ascii(one)[1:-1] for one in sentence)


def checked_subject(subject: object) -> str | None:
    if subject is None or (isinstance(subject, str) and 0 < len(subject) <= _MAX_SUBJECT):
        return subject
    raise SeprankError(
        f"subject must be None, or text of 1 to {_MAX_SUBJECT:,} characters; got {subject!r:.40}"
    )


def recheck_module_document(
    document: dict[str, Any], path: object, memory_limit: int, progress: Progress
) -> ModuleCertificate:
    """Redo the proof in a file that has the format of a module's certificate."""
    with blaming(path, ValueError, TypeError):
        block, lower = _read_block(document), check_int("lower", document["lower"], min=0)
        subject = None if document["version"] == 1 else checked_subject(document["subject"])
        if (stopped := document["stopped"]) not in _STOPS:
            raise SeprankError(f"stopped must be one of {list(_STOPS)}; got {stopped!r:.40}")
    if refusal := block.refusal(memory_limit):
        raise TooLargeError(refusal)
    certificate = ModuleCertificate(lower, upper_bound(block.circuit), stopped, block, subject)
    certificate._check_fields(document, path)
    with blaming(path):
        rank = block.rank(progress)
        if rank < lower and (sharper := block.sharper(memory_limit)):
            rank = sharper.rank(progress)  # Another release of FLINT may give wider balls.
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
    prime = None if document["prime"] is None else field.checked_prime(document["prime"])
    bits = None if prime else check_int("bits", document["bits"], min=32, max=MAX_BITS)
    if prime and not circuit.rational:
        raise SeprankError("only a rational circuit can be evaluated modulo a prime")
    side = check_int("side", document["side"], max=MAX_SEED)
    seed, draw = (check_int(n, document[n], min=0, max=MAX_SEED) for n in ("seed", "draw"))
    return Block(circuit, side, seed, draw, prime, bits)


def certify_module(
    module: "Model",
    *,
    length: int,
    dim: int,
    output: int = 0,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
    weights: Literal["generic", "given"] = "generic",
    budget: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    subject: str | None = None,
) -> ModuleCertificate:
    """Prove a lower bound on the separation rank of a torch module, and an upper one if possible.

    The module's graph is evaluated on a block of prefixes and suffixes: modulo a prime if it is
    rational, and in ball arithmetic otherwise. The result concerns the module in evaluation mode,
    on a batch of one, in exact arithmetic. Each float counts as the fraction that it is.
    :doc:`/how-to/prove-a-rank` says which modules work and what is held fixed, and
    :doc:`/reference/certificates` describes the search.

    Parameters
    ----------
    module
        A model of ids below ``dim``, written in any usual way (see :doc:`/how-to/your-model`). On
        "continuous" inputs it takes vectors (batch, length, dim). It is left as it was.
    output
        Which of several outputs to certify. It is read at the last position.
    cut
        The length of the prefix: half of ``length``, rounded down, by default.
    weights
        "generic" draws the parameters at random, and "given" keeps the module's own.
    budget
        The highest rank to try for: by default 2,048 modulo a prime and 128 in balls.
    seed
        Chooses the inputs, and the weights unless they are given.
    progress
        Called as ``progress(stage, done, total)``.
    subject
        Names what is certified, as in "the network rebuilt from m.pt". The certificate's sentence
        and its file carry it.

    Raises
    ------
    SeprankError
        If the module cannot be exported, has an operator that cannot be evaluated soundly, or
        disagrees with its exported graph.
    TooLargeError
        If the module or the budget is past a limit.
    """
    problem = Problem.checked(length, dim, cut, inputs, weights)
    seed = check_int("seed", seed, min=0, max=MAX_SEED)
    budget = None if budget is None else check_int("budget", budget, max=MAX_SEED)
    subject = checked_subject(subject)
    output = check_int("output", output, min=0)
    from rnnscope_core.model import open_model  # These load torch.

    from .export import circuit_of

    model = open_model(module)
    progress = progress or silent
    progress("exporting the module", 0, 1)
    circuit = circuit_of(model, problem, output)
    found = _search(circuit, budget, seed, progress)
    if not found.lower and found._block.undefined():
        raise SeprankError(
            f"the module's output is undefined for the {weights} weights: it divides by zero, "
            "or takes the root or logarithm of a number that is not positive"
        )
    return replace(found, subject=subject or model.subject)


def _search(
    circuit: Circuit, budget: int | None, seed: int, progress: Progress
) -> ModuleCertificate:
    upper, modular = upper_bound(circuit), circuit.rational
    goal = budget or (_BUDGET_MODULO if modular else _BUDGET_IN_BALLS)
    goal = goal if upper is None else min(goal, upper)
    side, bits = min(_FIRST_SIDE, goal + _SPARE), None if modular else _FIRST_BITS
    block = Block(circuit, side, seed, 0, _prime(circuit, 0), bits)
    if refusal := replace(block, side=goal + _SPARE if budget else side).refusal(MEMORY_LIMIT):
        raise TooLargeError(refusal)

    lower, best, failures = -1, block, 0
    for draw in count(1):
        rank, block, limited = _sharpened(block, goal, progress)
        lower, best, failures = (rank, block, 0) if rank > lower else (lower, best, failures + 1)
        if lower >= goal:
            stopped = "upper" if goal == upper else "budget"
            break
        if failures == _PATIENCE:
            stopped = "limit" if limited else "stalled"
            break
        # A nearly full block grows fast. Another grows a little, as random rows may repeat others.
        full = 4 * rank >= 3 * side and side < goal
        side = min(4 * side, goal + _SPARE) if full else side + side // 2
        while side > block.side and replace(block, side=side).refusal(MEMORY_LIMIT):
            side = (side + block.side) // 2
        if side == block.side:
            stopped = "limit"
            break
        block = Block(circuit, side, seed, draw, _prime(circuit, draw), best.bits)
    return ModuleCertificate(min(lower, goal), upper, stopped, best)


def _sharpened(block: Block, goal: int, progress: Progress) -> tuple[int, Block, bool]:
    """Double the precision while that raises the rank. Also say if a limit cut that short."""
    rank = block.rank(progress)
    while block.bits and rank < min(goal, *block.shape):
        if not (sharper := block.sharper(MEMORY_LIMIT)):
            return rank, block, True
        if (higher := sharper.rank(progress)) <= rank:
            break
        rank, block = higher, sharper
    return rank, block, False


def _prime(circuit: Circuit, draw: int) -> int | None:
    """Give a rational circuit another prime for each draw, which divides no denominator of it."""
    if not circuit.rational:
        return None
    denominators = {node.detail.denominator for node in circuit.nodes if node.op == "const"}
    return next(islice(field.primes(denominators), draw, None))
