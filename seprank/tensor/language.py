"""The tensor-space language model of Eq. 2, and the tensors of n-gram models and circuits."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SeprankError, TooLargeError, check_int
from ..rac import RAC
from .chains import Chain, read_chain
from .entries import (
    Array,
    TensorLike,
    as_fractions,
    check_size,
    read_entries,
    solve_exactly,
    with_numpy_backend,
)

if TYPE_CHECKING:
    from tensorly.tt_tensor import TTTensor

MAX_LENGTH = 10**6
MAX_GRID_ENTRIES = 2**18
MAX_WIDTH = 2048
_ROUNDINGS = 16


def contract(tensor: TensorLike, words: TensorLike) -> Any:
    """Return Eq. 2: the inner product of a tensor with w_1 ⊗ … ⊗ w_n.

    >>> contract([[1, 2], [3, 4]], words=[[0, 1], [1, 0]])
    3

    ``words`` has shape (..., n, m), and one-hot words pick out one entry. The result is exact if
    both arguments are, and otherwise float64. A tensor train or CP tensor is never made dense.
    """
    form, vectors = read_chain(tensor) or read_entries(tensor), read_entries(words)
    shape, given = form.shape, vectors.shape
    if len(given) < 2 or shape != (given[-1],) * given[-2]:
        raise SeprankError(
            "words must have shape (..., n, m) for a tensor with n axes of size m; "
            f"got {given} for a tensor of shape {shape!r:.60}"
        )
    dtype = object if vectors.exact and not form.epsilon else np.float64
    sentences = vectors.values.astype(dtype).reshape(-1, *given[-2:])
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(form, Chain):
            results = [_contract_chain(form, sentence) for sentence in sentences]
        else:
            dense = form.values.astype(dtype)
            results = [reduce(np.matmul, sentence[::-1], dense) for sentence in sentences]
    if dtype is not object and not np.isfinite(results).all():
        raise SeprankError("the contraction is outside float64's range; scale the words")
    return np.array(results, dtype=dtype).reshape(given[:-2])[()]


def _contract_chain(chain: Chain, sentence: Array) -> Any:
    state, exponent = chain.first.astype(sentence.dtype), 0
    for core, word in zip(chain.cores, sentence, strict=True):
        step = word @ core.astype(sentence.dtype, copy=False)
        state = state * step if core.ndim == 2 else state @ step
        if state.dtype != object:
            shift = math.frexp(np.abs(state).max())[1]
            state, exponent = np.ldexp(state, -shift), exponent + shift
    value = state.sum()
    if state.dtype == object or not value:
        return value
    if not -1022 < exponent + math.frexp(value)[1] <= 1024:
        raise SeprankError(
            f"the contraction is about 10^{exponent * math.log10(2):.0f}, outside float64's range; "
            "scale the words, or give exact entries"
        )
    return math.ldexp(value, exponent)


def ngram_tensor(table: TensorLike, *, length: int, start: int = 0) -> "TTTensor":
    """Return the tensor train whose entries are an n-gram model's probabilities of sentences.

    >>> bigrams = ngram_tensor([[0.5, 0.5], [0.25, 0.75]], length=3)
    >>> float(contract(bigrams, np.eye(2)[[1, 1, 0]])), bigrams.rank
    (0.09375, (1, 2, 2, 1))

    The bond carries the last n − 1 words, so no cut has a rank above m^(n−1).

    Parameters
    ----------
    table
        n axes of size m. ``table[a, b, c]`` is the probability of c after a b.
    start
        The word that fills the context before the sentence begins.
    """
    values = read_entries(table).values
    if len(set(values.shape)) != 1:
        raise SeprankError(f"an n-gram table has n axes of one size; got shape {values.shape}")
    dim = len(values)
    if check_int("start", start, min=0) >= dim:
        raise SeprankError(f"start must be an id below {dim}; got {start}")
    contexts = values.size // dim
    check_size((contexts, dim, contexts))
    values = values if values.dtype.kind == "f" else values.astype(object)
    core = np.zeros((values.size, contexts), dtype=values.dtype)
    core[np.arange(values.size), np.arange(values.size) % contexts] = values.ravel()
    first = np.zeros(contexts, dtype=values.dtype)
    first[sum(start * dim**place for place in range(values.ndim - 1))] = 1
    return _repeated(first, core.reshape(contexts, dim, contexts), np.ones_like(first), length)


def rac_to_train(rac: RAC, *, length: int, one_hot: bool = False) -> "TTTensor":
    """Return a circuit's outputs on sentences of one length as tensorly's ``TTTensor``.

    >>> rac = RAC(recurrent=[[[1, 0], [1, 1]]], input=[[[1, 2], [3, 4]]],
    ...           initial=[[1, 1]], output=[1, -1])
    >>> contract(rac_to_train(rac, length=2), [[1, 5], [2, 3]]) == rac([[1, 5], [2, 3]])
    True

    One layer gives a train whose bond is the width, and whose inner cores are one shared array.

    Parameters
    ----------
    one_hot
        A deeper circuit is not linear in each word, so no tensor gives it through Eq. 2. This asks
        for the train that agrees with it on one-hot words alone, which is as large as their grid.
    """
    if not isinstance(rac, RAC):
        raise SeprankError(f"rac must be a seprank.RAC; got {type(rac).__name__}")
    if rac.depth == 1:
        check_size((rac.width, rac.dim, rac.width))
        core = rac.recurrent[0].T[:, None, :] * rac.input[0].T
        return _repeated(rac.initial[0], core, rac.output, length)
    if not one_hot:
        raise SeprankError(
            f"only a one-layer circuit is a tensor train; got depth {rac.depth}. "
            "Pass one_hot=True for the train of its outputs on one-hot words"
        )
    return _grid_train(rac, check_int("length", length, max=64))


def _repeated(first: Array, core: Array, last: Array, length: int) -> "TTTensor":
    cores = [core] * check_int("length", length, max=MAX_LENGTH)
    cores[0] = np.tensordot(first, cores[0], 1)[None]
    cores[-1] = (cores[-1] @ last)[..., None]
    return _train(cores)


def _train(cores: list[Array]) -> "TTTensor":
    from tensorly.tt_tensor import TTTensor

    return with_numpy_backend(TTTensor, cores)


def _grid_train(rac: RAC, length: int) -> "TTTensor":
    """Put the whole grid in the middle core; the others only pass their words on to it."""
    dim, middle = rac.dim, length // 2
    if dim**length > MAX_GRID_ENTRIES:
        raise TooLargeError(
            f"a deep circuit's grid may have {MAX_GRID_ENTRIES:,} entries; {dim}^{length} is too "
            "large to make dense. seprank.certify finds its rank without the grid"
        )
    exact = rac.output.dtype == object
    states = [state[None] for state in rac.initial]
    for _ in range(length):
        below = np.tile(rac.input[0].T, (len(states[0]), 1))
        for layer, state in enumerate(states):
            factor = below @ rac.input[layer].T if layer else below
            below = states[layer] = np.repeat(state @ rac.recurrent[layer].T, dim, axis=0) * factor
    grid = (states[-1] @ rac.output).reshape(dim**middle, dim, -1)
    eyes = [np.eye(dim ** (t + 1), dtype=object if exact else float) for t in range(middle)]
    left = [eye.reshape(-1, dim, len(eye)) for eye in eyes]
    right = [eye.reshape(len(eye), dim, -1) for eye in eyes[: length - middle - 1]]
    return _train([*left, grid, *reversed(right)])


def train_to_rac(train: "TTTensor") -> RAC:
    """Return a one-layer circuit that computes a tensor train's Eq. 2 on sentences of its length.

    >>> train_to_rac(ngram_tensor([[1, 2], [3, 4]], length=5))
    RAC(width=2, depth=1, dim=2)

    A train that repeats one core with slices ``core[:, :, b]`` of rank 1, as `rac_to_train` makes,
    gives a width equal to its bond. Any other slice takes one unit for each word, and cores that
    differ each take units of their own, so the width is at most 1 + m × the sum of the bonds.
    """
    chain = read_chain(train)
    if chain is None or chain.cores[0].ndim != 3:
        raise SeprankError(f"train must be tensorly's TTTensor; got {type(train).__name__}")
    if len(set(chain.shape)) != 1:
        raise SeprankError(f"a circuit needs axes of one size; got shape {chain.shape!r:.60}")
    first, core, last = _one_core(chain) or _shifting_core(chain)
    units = [
        (bond, *term)
        for bond in range(len(core))
        for term in _rank_one_terms(core[:, :, bond], chain.epsilon)
    ]
    _check_width(len(units))
    bonds, columns, rows = (np.array(part) for part in zip(*units, strict=True))
    leading = np.diff(bonds, prepend=-1).astype(first.dtype)
    return RAC([columns[:, bonds]], [rows], [first[bonds] * leading], last[bonds])


def _numbers(core: Array, chain: Chain) -> Array:
    return core.astype(np.float64) if chain.epsilon else as_fractions(core)


def _one_core(chain: Chain) -> tuple[Array, Array, Array] | None:
    """Find the core that the train repeats, and the vectors that its two ends have absorbed."""
    inner = chain.cores[1:-1]
    if not inner or inner[0].shape[0] != inner[0].shape[2]:
        return None
    if not all(other is inner[0] or np.array_equal(other, inner[0]) for other in inner):
        return None
    head, core, tail = (_numbers(c, chain) for c in (chain.cores[0], inner[0], chain.cores[-1]))
    first = _solve(core.reshape(len(core), -1), head.ravel(), chain.epsilon)
    last = _solve(core.reshape(-1, len(core)).T, tail.ravel(), chain.epsilon)
    return None if first is None or last is None else (first, core, last)


def _solve(rows: Array, target: Array, epsilon: float) -> Array | None:
    if not epsilon:
        return solve_exactly(rows, target)
    found = np.linalg.lstsq(rows.T, target)[0]
    found += np.linalg.lstsq(rows.T, target - found @ rows)[0]
    allowed = _ROUNDINGS * epsilon * (np.abs(found) @ np.abs(rows))
    return found if (np.abs(found @ rows - target) <= allowed).all() else None


def _shifting_core(chain: Chain) -> tuple[Array, Array, Array]:
    """Lay all the bonds side by side, with one core that moves from each to the next."""
    edges = np.cumsum([0, *(len(core) for core in chain.cores), 1])
    _check_width(edges[-1])
    shape = (edges[-1], chain.shape[0], edges[-1])
    check_size(shape, exact=not chain.epsilon)
    core = np.zeros(shape, dtype=np.float64 if chain.epsilon else object)
    for t, part in enumerate(chain.cores):
        core[edges[t] : edges[t + 1], :, edges[t + 1] : edges[t + 2]] = _numbers(part, chain)
    ends = np.eye(edges[-1], dtype=core.dtype)
    return ends[0], core, ends[-1]


def _rank_one_terms(matrix: Array, epsilon: float) -> Sequence[tuple[Array, Array]]:
    """Return (column, row) pairs whose products sum to the matrix: one pair, or one a word."""
    row, column = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
    pivot = matrix[row, column]
    pair = matrix[:, column], matrix[row] / pivot if pivot else matrix[row]
    allowed = _ROUNDINGS * epsilon * np.abs(matrix) if epsilon else 0
    if (np.abs(np.outer(*pair) - matrix) <= allowed).all():
        return [pair]
    return list(zip(matrix.T, np.eye(matrix.shape[1], dtype=matrix.dtype), strict=True))


def _check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise TooLargeError(f"the circuit may be {MAX_WIDTH:,} wide; it needs {width:,} or more")
