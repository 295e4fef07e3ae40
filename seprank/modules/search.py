"""Growing a block of a module's matricization while its rank grows."""

from dataclasses import replace
from itertools import count, islice
from typing import Any, Literal

from .._checks import whole_number
from ..certificates import field
from ..certificates.certificate import MAX_SEED
from ..certificates.elimination import MEMORY_LIMIT, Progress
from ..errors import SeprankError
from ..exact.size import Inputs
from .block import Block
from .certificate import ModuleCertificate, checked_subject
from .circuit import Circuit, Problem
from .upper import upper_bound

_BUDGET_MODULO, _BUDGET_IN_BALLS = 2048, 128
_FIRST_SIDE, _FIRST_BITS = 16, 128
_SPARE = 2  # Rows and columns beyond the rank that is sought.
_PATIENCE = 2  # Draws that may fail to raise the rank before the search stops.


def certify_module(
    module: Any,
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

    Notes
    -----
    **Operators.** A module may be built from the following. Any other operator is refused by name.

    - Arithmetic, powers, matrix products, ``einsum``, attention and ``Conv1d``.
    - exp, log, roots, sin, cos, atan, erf, tanh, sigmoid, softmax, GELU, SiLU, ELU, softplus and
      ReLU.
    - Sums, means, variances, products, maxima, norms, ``logsumexp`` and ``logcumsumexp``.
    - Layer, batch, group, instance and RMS norm. Average, max and adaptive pooling.
    - ``matrix_exp``, ``householder_product``, and ``linalg.solve`` on one system.
    - ``Embedding``, ``EmbeddingBag``, and a packed batch whose sequences have the full length.
    - Comparisons, masks, reshaping, indexing, and writing in place at fixed places.

    **Weights** are the parameters that training can change. Buffers, other tensors and frozen
    parameters keep their values. So does a padding row, if padded lookups are its only use. The
    certificate lists these as ``held``. If all parameters are frozen, all count as weights.
    Whatever shares a weight's memory stays tied to it. Pruning and parametrisations are part of the
    graph. A layer that merges weights into a frozen tensor in ``eval()``, as LoRA layers do, needs
    ``weights="given"``. A cast between floats rounds nothing.

    **Scope.** A bound for almost all weights needs an output that is analytic in the weights. A
    kink breaks this: ReLU, a maximum, or softplus, which torch makes linear above 20. So may a
    root, logarithm or divisor that is not proved positive, unless the whole module is rational. The
    scope is then ``"local"``.

    **Method.** ``torch.export`` traces the module itself. Its graph is unrolled into a circuit
    of operations on single numbers. Integer arithmetic on ids is worked out case by case, overflow
    included. The circuit is evaluated on a block of prefixes and suffixes. A number that depends on
    one side alone is computed once for each row, or once for each column. The block grows, with a
    new draw each time, until two draws in a row fail to raise the rank.

    Before the search, the circuit is compared with the module's own forward pass on 12 inputs: at
    the module's weights and, unless they are given, at random ones. A gap beyond what rounding in
    the module's dtype explains is refused. This is a test, and no proof that the two are equal.

    A circuit of +, −, × and ÷ is evaluated modulo a prime, and a row or column that divides by zero
    is left out. Any other is evaluated in balls, which are intervals sure to hold the true value
    (Johansson 2017, "Arb: efficient arbitrary-precision midpoint-radius interval arithmetic").
    Elimination accepts only pivots that exclude zero. A comparison that the balls cannot decide
    keeps both outcomes. The precision starts at 128 bits, and doubles while that raises the rank.

    **The upper bound** on a vocabulary is the number of prefixes or of suffixes, whichever is less.
    The circuit often gives a better one. If the output is a polynomial in the numbers that one side
    hands across the cut, each monomial is one separable term. So an output that is affine in a
    state of d numbers has rank at most d + 1. The count does not see cancellation, so it may be too
    high.

    **Limits.** These are the most that is allowed:

    - Length 128, dim 4,096 and 200,000 weights.
    - 3,000,000 nodes plus operands in the circuit. A −∞ mask that depends on the words is unrolled
      case by case, so a maximum over it can reach this at a modest length.
    - 12,000 rows or columns in a block modulo a prime, and 600 in balls.
    - In balls, a precision of 8,192 bits and a degree below 2¹⁰²⁴.
    - On one block, 6 × 10¹⁰ operations on residues, or 3 × 10⁸ on balls of 128 bits (fewer at
      higher precision).
    - 4 GiB of memory, and a file of 128 MiB.

    A module or budget past a limit is refused before any block is evaluated. With no budget, the
    search stops at the limit and reports what it has. The largest block takes a minute or two, and
    a search may try several.
    """
    problem = Problem.checked(length, dim, cut, inputs, weights)
    seed = whole_number("seed", seed, least=0, most=MAX_SEED)
    budget = None if budget is None else whole_number("budget", budget, most=MAX_SEED)
    subject = checked_subject(subject)
    output = whole_number("output", output, least=0)
    from rnnscope_core.model import open_model  # These load torch.

    from .opening import circuit_of

    model = open_model(module)
    if progress:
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
    circuit: Circuit, budget: int | None, seed: int, progress: Progress | None
) -> ModuleCertificate:
    upper, modular = upper_bound(circuit), circuit.rational
    goal = budget or (_BUDGET_MODULO if modular else _BUDGET_IN_BALLS)
    goal = goal if upper is None else min(goal, upper)
    side, bits = min(_FIRST_SIDE, goal + _SPARE), None if modular else _FIRST_BITS
    block = Block(circuit, side, seed, 0, _prime(circuit, 0) if modular else None, bits)
    replace(block, side=goal + _SPARE if budget else side).check(MEMORY_LIMIT)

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
        while side > block.side and not replace(block, side=side).fits(MEMORY_LIMIT):
            side = (side + block.side) // 2
        if side == block.side:
            stopped = "limit"
            break
        prime = _prime(circuit, draw) if modular else None
        block = replace(block, side=side, draw=draw, prime=prime, bits=best.bits)
    return ModuleCertificate(min(lower, goal), upper, stopped, best)


def _sharpened(block: Block, goal: int, progress: Progress | None) -> tuple[int, Block, bool]:
    """Double the precision while that raises the rank. Also say if a limit cut that short."""
    rank = block.rank(progress)
    while block.bits and rank < min(goal, *block.shape):
        if not (sharper := block.sharper(MEMORY_LIMIT)):
            return rank, block, True
        if (higher := sharper.rank(progress)) <= rank:
            break
        rank, block = higher, sharper
    return rank, block, False


def _prime(circuit: Circuit, draw: int) -> int:
    """Return another prime for each draw, none of which divides a constant's denominator."""
    denominators = {node.detail.denominator for node in circuit.nodes if node.op == "const"}
    usable = (prime for prime in field.primes() if all(each % prime for each in denominators))
    return next(islice(usable, draw, None))
