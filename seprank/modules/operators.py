"""Running torch's operators on tensors whose entries are a circuit's nodes."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload
from torch.fx.node import map_aggregate

from ..errors import SeprankError
from . import formulas
from .formulas import Builder, UnsoundError

# These only move entries, so torch itself runs them, on the nodes' places.
_MOVES = {
    *("view", "_unsafe_view", "permute", "expand", "squeeze", "unsqueeze", "select", "slice"),
    *("cat", "split_with_sizes", "clone", "alias", "detach", "lift_fresh_copy", "flip", "repeat"),
    *("diagonal", "slice_scatter", "select_scatter", "diagonal_scatter", "unfold"),
}
_FILLS = {"full", "full_like", "scalar_tensor", "fill"}
_UNSET = {"empty", "empty_like", "empty_strided", "empty_permuted"}
_POOL = re.compile("_?(adaptive_)?(?P<kind>avg|max)_pool(?P<axes>[123])d(_with_indices)?")
# torch would break these into operators that have no rule here.
KEPT_WHOLE = (
    torch.ops.aten.linalg_solve.default,
    torch.ops.aten.adaptive_avg_pool1d.default,
    torch.ops.aten.adaptive_avg_pool2d.default,
    torch.ops.aten.adaptive_avg_pool3d.default,
)


@dataclass(frozen=True)
class Value:
    """A tensor: the node of each entry, and the dtype that torch gives it."""

    nodes: np.ndarray
    dtype: torch.dtype


def each(function: Callable[..., int], *arguments: Any) -> np.ndarray:
    """Apply a function entry by entry, with broadcasting."""
    return np.asarray(np.frompyfunc(function, len(arguments), 1)(*arguments), dtype=np.int64)


def named_arguments(op: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    """Name all of an operator's arguments, in its own order, with the defaults filled in."""
    schema = op._schema.arguments
    given = {**dict(zip((one.name for one in schema), args, strict=False)), **kwargs}
    return {one.name: given.get(one.name, one.default_value) for one in schema}


class Operators:
    """Each method ``aten_<name>`` takes that operator's arguments and returns nodes.

    Of an operator with several results, such as a maximum with its place, it returns the first.
    """

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.dtype = torch.float32  # Of the result in hand.

    def constants(self, tensor: torch.Tensor) -> np.ndarray:
        self.b.afford(tensor.numel())
        return each(self.b.const, np.array(tensor.tolist(), dtype=object)).reshape(tensor.shape)

    def run(self, op: OpOverload, arguments: dict[str, Any], result: torch.Tensor) -> Any:
        """Return the nodes of an operator's result, which has the shape and dtype of ``result``."""
        name, given = op.overloadpacket.__name__, list(arguments.values())
        tensors = [value for value in given if isinstance(value, Value)]
        self.dtype = result.dtype
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise UnsoundError("it is random")
        if op.namespace != "aten" or result.is_complex():
            raise UnsoundError("only torch's own operators on real numbers are known")
        if op == torch.ops.aten.view.dtype:
            raise UnsoundError("it reads the bits of a number")
        if name in _MOVES:
            moved = op(**map_aggregate(arguments, _places))
            return [part.numpy() for part in moved] if isinstance(moved, list) else moved.numpy()
        if name in _UNSET or name in _FILLS:
            fill = given[0 if name == "scalar_tensor" else 1] if name in _FILLS else None
            return np.broadcast_to(self.b.nan if fill is None else self._cast(fill), result.shape)
        if name == "arange":
            return self.constants(op(**arguments))
        whole = not (result.is_floating_point() or any(x.dtype.is_floating_point for x in tensors))
        if whole and torch.Tag.pointwise in op.tags:
            return self._whole_pointwise(op, arguments)
        if name in formulas.POINTWISE:
            if result.dtype == torch.bool:  # A comparison is made in its operands' type.
                self.dtype = reduce(torch.promote_types, (value.dtype for value in tensors))
            return each(partial(formulas.POINTWISE[name], self.b), *map(self._operand, given))
        if name in formulas.REDUCTIONS:
            return self._reduce(name, arguments)
        if formula := formulas.VECTORWISE.get(name.lstrip("_")):
            return _along(partial(formula, self.b), given[0].nodes, arguments["dim"])
        if pool := _POOL.fullmatch(name):
            return self._pool(op, given, int(pool["axes"]), pool["kind"] == "max")
        if method := getattr(self, f"aten_{name.lstrip('_')}", None):
            return method(*given)
        raise UnsoundError("it has no exact rule here")

    def _operand(self, value: Any) -> Any:
        """A Python number is rounded to the tensor's precision, as torch rounds it."""
        if isinstance(value, int | float):
            dtype = self.dtype if self.dtype.is_floating_point else torch.float32
            return self.b.const(torch.tensor(value, dtype=torch.float64).to(dtype).item())
        return value.nodes if isinstance(value, Value) else value

    def _cast(self, value: Any) -> Any:
        """Convert to the result's dtype. Between floats that is no change: nothing is rounded."""
        b, dtype = self.b, self.dtype
        if dtype.is_floating_point:
            return self._operand(value)
        if not isinstance(value, Value):
            return b.const(torch.full((), value, dtype=dtype).item())
        if value.dtype == dtype:
            return value.nodes
        if dtype == torch.bool:
            return each(partial(formulas.differ, b), value.nodes, b.zero)
        if value.dtype.is_floating_point and not b.discrete.issuperset(value.nodes.flat):
            raise UnsoundError("it rounds a real number to an integer")
        return each(b.cases(self._wrapped), value.nodes)

    def _wrapped(self, number: Fraction) -> int:
        """Return the constant that an integer becomes in the result's dtype, overflow and all."""
        limits = torch.iinfo(self.dtype)
        return self.b.const((int(number) - limits.min) % 2**limits.bits + limits.min)

    def _whole_pointwise(self, op: OpOverload, arguments: dict[str, Any]) -> np.ndarray:
        """Let torch work out each case of an operator on integers or truth values."""
        tensors = {name: value for name, value in arguments.items() if isinstance(value, Value)}

        def case(*numbers: Fraction) -> int:
            filled = {
                name: torch.full((1,) * min(1, value.nodes.ndim), int(number), dtype=value.dtype)
                for (name, value), number in zip(tensors.items(), numbers, strict=True)
            }
            self.b.spend(10)
            return self.b.const(op(**arguments | filled).item())

        return each(self.b.cases(case), *(value.nodes for value in tensors.values()))

    def _combiner(self, name: str) -> Callable[[int, int], int]:
        """Return how a sum or product takes in one more number."""
        if self.dtype.is_floating_point:
            return self.b.add if name == "sum" else self.b.mul
        if self.dtype == torch.bool:
            raise UnsoundError("it adds or multiplies truth values")
        return self.b.cases(lambda x, y: self._wrapped(x + y if name == "sum" else x * y))

    def _reduce(self, name: str, arguments: dict[str, Any]) -> np.ndarray:
        nodes = arguments["self"].nodes
        function: Callable[..., int] = partial(formulas.REDUCTIONS[name], self.b)
        if name == "var":
            correction = arguments.get("correction", arguments.get("unbiased"))
            function = partial(function, correction=1 if correction is None else correction)
        elif name == "linalg_vector_norm":
            function = partial(function, order=arguments["ord"])
        elif name in ("sum", "prod") and not self.dtype.is_floating_point:
            function, nodes = partial(reduce, self._combiner(name)), self._cast(arguments["self"])
        if name == "any" and arguments.get("dim") in ([], ()):
            raise UnsoundError("it is given an empty list of axes")
        return _along(lambda vector: [function(vector)], nodes, arguments.get("dim"), True)

    def _pool(self, op: OpOverload, given: list[Any], axes: int, largest: bool) -> np.ndarray:
        """Let torch pool each unit input. That shows every window, and what it is divided by."""
        b, (x, *settings) = self.b, given
        if not self.dtype.is_floating_point:
            raise UnsoundError("it pools integers")
        size = math.prod(shape := x.nodes.shape[-axes:])
        b.afford(size * size // 16)
        pooled = op(torch.eye(size, dtype=torch.float64).view(size, 1, *shape), *settings)
        shares = (pooled[0] if largest else pooled).reshape(size, -1).numpy().T

        def window(entries: list[int], share: float) -> int:
            if largest:
                return reduce(b.maximum, entries, b.const(-math.inf))
            return b.mul(b.total(entries), b.const(Fraction(1, round(1 / (share or 1)))))

        windows = [(np.flatnonzero(one > 0), one.max()) for one in shares]
        planes = x.nodes.reshape(-1, size)
        return np.array([[window(one[at].tolist(), s) for at, s in windows] for one in planes])

    def aten_to_copy(self, x: Value, *_: object) -> np.ndarray:
        return self._cast(x)

    def aten_copy(self, target: Value, source: Value, *_: object) -> np.ndarray:
        return np.broadcast_to(self._cast(source), target.nodes.shape)

    def aten_cumsum(self, x: Value, dim: int, _: object, name: str = "sum") -> np.ndarray:
        combine = self._combiner(name)
        return _along(lambda vector: list(accumulate(vector, combine)), self._cast(x), dim)

    def aten_cumprod(self, x: Value, dim: int, dtype: object) -> np.ndarray:
        return self.aten_cumsum(x, dim, dtype, "prod")

    def aten_native_group_norm(self, x: Value, gain: Any, bias: Any, *settings: Any) -> Any:
        batch, channels, _, groups, eps = settings
        standardise = partial(formulas.standardise, self.b, eps=self._operand(eps))
        nodes = _along(standardise, x.nodes.reshape(batch, groups, -1), -1)
        channels_last = nodes.reshape(batch, channels, -1).swapaxes(1, 2)
        return self._affine(channels_last, gain, bias).swapaxes(1, 2)

    def aten_native_batch_norm_legit(self, x: Value, gain: Any, bias: Any, *settings: Any) -> Any:
        """A norm with no running statistics, which is what instance norm becomes."""
        standardise = partial(formulas.standardise, self.b, eps=self._operand(settings[-1]))
        nodes = _along(standardise, np.moveaxis(x.nodes, 1, -1), range(x.nodes.ndim - 1))
        return np.moveaxis(self._affine(nodes, gain, bias), -1, 1)

    def aten_native_layer_norm(self, x: Value, shape: Any, gain: Any, bias: Any, eps: float) -> Any:
        standardise = partial(formulas.standardise, self.b, eps=self._operand(eps))
        return self._affine(_along(standardise, x.nodes, range(-len(shape), 0)), gain, bias)

    def aten_native_batch_norm_legit_no_training(
        self, x: Value, gain: Any, bias: Any, mean: Value, variance: Value, _: float, eps: float
    ) -> np.ndarray:
        b, nodes = self.b, np.moveaxis(x.nodes, 1, -1)
        scale = each(lambda v: formulas.rsqrt(b, b.add(v, self._operand(eps))), variance.nodes)
        nodes = each(b.mul, each(b.sub, nodes, mean.nodes), scale)
        return np.moveaxis(self._affine(nodes, gain, bias), -1, 1)

    def _affine(self, nodes: np.ndarray, gain: Value | None, bias: Value | None) -> np.ndarray:
        nodes = nodes if gain is None else each(self.b.mul, nodes, gain.nodes)
        return nodes if bias is None else each(self.b.add, nodes, bias.nodes)

    def _product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not self.dtype.is_floating_point:
            raise UnsoundError("it multiplies matrices of integers")
        self.b.afford(left.size * right.shape[-1])
        terms = each(self.b.mul, left[..., None], right[..., None, :, :])
        return _along(lambda vector: [self.b.total(vector)], terms, -2, True)

    def aten_mm(self, left: Value, right: Value) -> np.ndarray:
        return self._product(left.nodes, right.nodes)

    aten_bmm = aten_mm

    def aten_addmm(self, bias: Value, left: Value, right: Value, beta: float, alpha: float) -> Any:
        product = each(self.b.mul, self._operand(alpha), self.aten_mm(left, right))
        return each(self.b.add, each(self.b.mul, self._operand(beta), bias.nodes), product)

    def aten_linalg_matrix_exp(self, x: Value) -> np.ndarray:
        return _along(partial(formulas.matrix_exp, self.b), x.nodes, [-2, -1])

    def aten_linalg_solve(self, matrix: Value, target: Value, left: bool) -> np.ndarray:
        """Eliminate, with the first pivot that is not plainly zero."""
        if matrix.nodes.ndim != 2 or target.nodes.ndim > 2 or not left:
            raise UnsoundError("only one system AX = B at a time is known")
        b, rows = self.b, np.column_stack([matrix.nodes, target.nodes])
        for at in range(len(rows)):
            pivot = at + int(np.argmax(rows[at:, 0] != b.zero))
            rows[[at, pivot]] = rows[[pivot, at]]
            scaled = each(b.div, rows[at, 1:], rows[at, :1])
            rows = each(b.sub, rows[:, 1:], each(b.mul, rows[:, :1], scaled))
            rows[at] = scaled
        return rows

    def aten_linalg_householder_product(self, vectors: Value, scales: Value) -> np.ndarray:
        b, (height, width) = self.b, vectors.nodes.shape[-2:]
        unit = np.where(np.eye(height, width), b.one, b.zero)
        columns = np.where(np.tri(height, width, -1), vectors.nodes, unit)
        product = np.broadcast_to(unit, columns.shape)
        for at in reversed(range(scales.nodes.shape[-1])):
            column = columns[..., at, None]
            row = self._product(column.swapaxes(-1, -2), product)
            row = each(b.mul, scales.nodes[..., at, None, None], row)
            product = each(b.sub, product, each(b.mul, column, row))
        return product

    def aten_convolution(self, x: Value, kernel: Value, bias: Any, *settings: Any) -> np.ndarray:
        stride, padding, dilation, transposed, _, groups = settings
        if transposed or x.nodes.ndim != 3:
            raise UnsoundError("only a plain convolution along one axis is known")
        edges = ((0, 0), (0, 0), (padding[0], padding[0]))
        padded = np.pad(x.nodes, edges, constant_values=self.b.zero)
        span = dilation[0] * (kernel.nodes.shape[2] - 1) + 1
        windows = np.lib.stride_tricks.sliding_window_view(padded, span, axis=2)
        windows = windows[:, :, :: stride[0], :: dilation[0]].transpose(0, 2, 1, 3)
        batch, time, channels = *windows.shape[:2], len(kernel.nodes)
        kernels = kernel.nodes.reshape(groups, channels // groups, -1).transpose(0, 2, 1)
        nodes = self._product(windows.reshape(batch, time, groups, 1, -1), kernels)
        return self._affine(nodes.reshape(batch, time, channels), None, bias).transpose(0, 2, 1)

    def aten_constant_pad_nd(self, x: Value, pad: list[int], value: float) -> np.ndarray:
        return torch.constant_pad_nd(_places(x), pad, self._cast(value)).numpy()

    def aten_index(self, x: Value, indices: list[Value | None], wrap: bool = True) -> np.ndarray:
        """Look entries up, at indices that may depend on the words."""
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        given = [index for index in indices if index is not None]
        if any(index.dtype in (torch.bool, torch.uint8) for index in given):
            raise UnsoundError("it selects by a mask")
        table = np.moveaxis(x.nodes, axes, range(len(axes)))
        sizes, rest = table.shape[: len(axes)], table.shape[len(axes) :]

        def entry(column: np.ndarray, *numbers: Fraction) -> int:
            for number, size in zip(numbers, sizes, strict=True):
                if not -size * wrap <= number < size:
                    raise SeprankError(
                        f"the module looks up index {number} among {size} entries; check dim"
                    )
            return int(column[tuple(map(int, numbers))])

        places = np.broadcast_arrays(*(index.nodes for index in given))
        found = np.empty(places[0].shape + rest, dtype=np.int64)
        for at in np.ndindex(rest):
            found[..., *at] = each(self.b.cases(partial(entry, table[..., *at])), *places)
        start = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        count = places[0].ndim
        return np.moveaxis(found, range(count), range(start, start + count))

    def aten_embedding(self, table: Value, ids: Value, *_: object) -> np.ndarray:
        return self.aten_index(table, [ids], wrap=False)

    def aten_embedding_bag(self, table: Value, ids: Value, offsets: Value, *settings: Any) -> Any:
        b, (_, mode, _, scales, has_end, padding) = self.b, settings
        if mode == 2 and padding >= 0:
            raise UnsoundError("it takes a maximum that skips padding")
        if not all(node in b.values for node in offsets.nodes.flat):
            raise UnsoundError("its offsets depend on the input")
        rows = self._affine(self.aten_embedding(table, ids).T, scales, None)
        counted = each(partial(formulas.differ, b), ids.nodes, b.const(padding))
        rows, ends = each(b.mul, rows, counted), self._fixed(offsets).tolist()

        def bag(start: int, end: int) -> list[int]:
            vectors, counts = rows[:, start:end].tolist(), counted[start:end].tolist()
            if mode == 2:
                return [reduce(b.maximum, vector or [b.zero]) for vector in vectors]
            empty = reduce(b.mul, (formulas.deny(b, one) for one in counts), b.one)
            divisor = b.add(empty, *counts) if mode == 1 else b.one
            return [b.div(b.total(vector), divisor) for vector in vectors]

        spans = pairwise(ends if has_end else [*ends, ids.nodes.size])
        return np.array([bag(*span) for span in spans])

    aten_embedding_bag_forward_only = aten_embedding_bag

    def aten_index_select(self, x: Value, dim: int, index: Value) -> np.ndarray:
        return self.aten_index(x, [*[None] * (dim % x.nodes.ndim), index], wrap=False)

    def aten_gather(self, x: Value, dim: int, index: Value, *_: object) -> np.ndarray:
        grids = np.indices(index.nodes.shape)
        indices: list[Value | None] = [Value(each(self.b.const, g), torch.int64) for g in grids]
        indices[dim] = index
        return self.aten_index(x, indices, wrap=False)

    def aten_index_put(self, x: Value, indices: list[Any], source: Value, adding: bool) -> Any:
        if adding:
            raise UnsoundError("it accumulates")
        fixed = [slice(None) if index is None else self._fixed(index) for index in indices]
        targets = np.arange(x.nodes.size).reshape(x.nodes.shape)[tuple(fixed)]
        if np.unique(targets).size < targets.size:
            raise UnsoundError("it writes twice to one entry")
        nodes = x.nodes.copy()
        nodes[tuple(fixed)] = self._cast(source)
        return nodes

    def aten_scatter(self, x: Value, dim: int, index: Value, source: Any, *reducing: Any) -> Any:
        if reducing:
            raise UnsoundError("it accumulates")
        grids = np.indices(index.nodes.shape)
        indices = [Value(each(self.b.const, grid), torch.int64) for grid in grids]
        indices[dim] = index
        if isinstance(source, Value):
            source = Value(source.nodes[tuple(grids)], source.dtype)
        return self.aten_index_put(x, indices, source, False)

    def _fixed(self, index: Value) -> np.ndarray:
        if any(node not in self.b.values for node in index.nodes.flat):
            raise UnsoundError("where it writes depends on the input")
        numbers = each(lambda node: int(self.b.values[node]), index.nodes)
        return numbers.astype(bool) if index.dtype in (torch.bool, torch.uint8) else numbers


def _places(value: Any) -> Any:
    return torch.from_numpy(value.nodes.copy()) if isinstance(value, Value) else value


def _along(
    function: Callable[[list[int]], list[int]], nodes: np.ndarray, dim: Any, reducing: bool = False
) -> np.ndarray:
    """Apply a function to each vector along the axes ``dim``, or along all if none is named."""
    if not nodes.ndim:
        return np.array(function([int(nodes)])[0])
    axes = [dim] if isinstance(dim, int) else list(dim or range(nodes.ndim))
    ends = range(-len(axes), 0)
    moved = np.moveaxis(nodes, axes, ends)
    kept = moved.shape[: -len(axes)]
    vectors = moved.reshape(math.prod(kept), math.prod(moved.shape[-len(axes) :])).tolist()
    found = np.array([function(vector) for vector in vectors], dtype=np.int64)
    return found.reshape(kept) if reducing else np.moveaxis(found.reshape(moved.shape), ends, axes)
