"""Exporting a module's graph, and following it to build a circuit."""

import contextlib
import copy
import io
import math
import operator
import traceback
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

import rnnscope_core
from rnnscope_core.borrowing import borrowed
from rnnscope_core.model import WRAPPED, SequenceModel

from ..errors import SeprankError, TooLargeError
from .check import Weights, check
from .circuit import Circuit, Problem
from .formulas import Builder, UnsoundError
from .operators import KEPT_WHOLE, Operators, Value, each, named_arguments

MAX_WEIGHTS = 200_000
_ROWS = 32
_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
_NOT_THE_USERS = [Path(one).parent for one in (torch.__file__, rnnscope_core.__file__, __file__)]
_NOT_THE_USERS.append(Path(contextlib.__file__))
NOT_FULL = (
    "pack_padded_sequence can be followed only if every sequence has the full length; "
    "these lengths are shorter, or depend on the words"
)
_LAYERS = (torch.rnn_tanh, torch.rnn_relu, torch.gru, torch.lstm)


def trial_inputs(module: nn.Module, length: int, dim: int, inputs: str) -> Tensor:
    """Return seeded random inputs of the kind that the proof is about."""
    seeded = torch.Generator().manual_seed(0)
    if inputs == "vocabulary":
        return torch.randint(dim, (_ROWS, length), generator=seeded, device="cpu")
    dtype = next((one.dtype for one in _tensors(module) if one.is_floating_point()), None)
    return torch.randn(_ROWS, length, dim, dtype=dtype, generator=seeded, device="cpu")


def circuit_of(model: SequenceModel, problem: Problem, output: int) -> Circuit:
    """Check the model, and trace one of its outputs at the last position."""
    if (count := sum(weight.numel() for weight in model.module.parameters())) > MAX_WEIGHTS:
        raise TooLargeError(f"a module may have at most {MAX_WEIGHTS:,} weights; got {count:,}")
    if model.is_function and problem.weights == "generic":
        raise SeprankError(
            "a function does not show its weights, so none can be drawn at random; give the "
            "module, or certify the function as it is with weights='given'"
        )
    with model.running():
        model.examine(trial_inputs(model.module, problem.length, problem.dim, problem.inputs))
        try:
            circuit = trace(model.one_output(output), problem)
        except SeprankError as error:
            error.args = (_own_names(str(error)),)
            raise
    return replace(circuit, held=tuple(map(_own_names, circuit.held or ())))


def _own_names(text: str) -> str:
    return text.replace(f"{WRAPPED}.", "").replace(WRAPPED, "the model")


@torch.inference_mode(False)
@torch.no_grad()
def trace(module: nn.Module, problem: Problem) -> Circuit:
    """Return the checked circuit of a ``borrowed`` module's output on a batch of one sequence."""
    module = _on_cpu(module)
    inputs = trial_inputs(module, problem.length, problem.dim, problem.inputs)
    example = torch.zeros_like(inputs[:1])
    program, operators = _export(module, example), Operators(Builder(problem))
    weights = Weights(module, example, operators)
    values = _placeholders(program, weights)
    for node in program.graph.nodes:
        if node.op == "call_function":
            values[node] = _call(node, values, operators)
    specs = zip(program.graph_signature.output_specs, node.args[0], strict=True)
    (output,) = (values[made] for spec, made in specs if spec.kind == OutputKind.USER_OUTPUT)
    circuit, origins = operators.b.circuit(output.nodes.item())
    dtypes = {one.dtype for node, one in values.items() if node.users and isinstance(one, Value)}
    check(circuit, origins, weights, dtypes)
    return replace(circuit, held=tuple(sorted(weights.held)))


def _tensors(module: nn.Module) -> list[Tensor]:
    loose = (one for part in module.modules() for one in vars(part).values())
    return [*module.parameters(), *module.buffers(), *filter(torch.is_tensor, loose)]


def _on_cpu(module: nn.Module) -> nn.Module:
    """Copy a module that is elsewhere, or made in inference mode. Shared memory stays shared."""
    if all(one.is_cpu and not one.is_inference() for one in _tensors(module)):
        return module
    storages: dict[int, torch.UntypedStorage] = {}
    memo: dict[int, Tensor] = {}
    for one in _tensors(module):
        if one.layout == torch.strided:
            storage = one.untyped_storage()
            storage = storages.setdefault(storage.data_ptr(), storage.cpu())
            moved = torch.empty(0, dtype=one.dtype, device="cpu")
            moved.set_(storage, one.storage_offset(), one.shape, one.stride())
            is_weight = isinstance(one, nn.Parameter)
            memo[id(one)] = nn.Parameter(moved, one.requires_grad) if is_weight else moved
    return copy.deepcopy(module, memo)


def _export(module: nn.Module, example: Tensor) -> torch.export.ExportedProgram:
    with (
        borrowed(module),  # An export can leave its stand-ins for tensors in the module.
        torch.enable_grad(),  # Without gradients, torch's layers take fused paths.
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stderr(io.StringIO()),  # A failed export prints its graph.
    ):
        try:
            with Unpacked():
                program = torch.export.export(module, (example,), strict=False)
            _scale_queries(program.graph_module)
            table = torch.export.default_decompositions()
            for op in KEPT_WHOLE:
                table.pop(op, None)
            return program.run_decompositions(table)
        except Exception as error:  # The user's code may raise anything.
            raise SeprankError(
                f"torch.export cannot follow the module on {example.dtype} inputs of shape "
                f"{tuple(example.shape)}: {_cause(error)}"
            ) from error


def _cause(error: Exception) -> str:
    """Say why an export failed, and at which line of the user's code."""
    cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]:.300}"
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = "a Python branch, a loop or a shape depends on a tensor's value"
    elif "fake tensor in the exported program constant" in cause:
        cause = "it reads a tensor in a way that is not traced, such as .data; use .detach()"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.line and not any(map(Path(frame.filename).is_relative_to, _NOT_THE_USERS)):
            return f"{cause}, at {Path(frame.filename).name}:{frame.lineno}: {frame.line:.200}"
    return cause


def _scale_queries(traced: fx.GraphModule) -> None:
    """Apply attention's scale to its queries. torch would use a rounded square root of it twice."""
    for node in traced.graph.find_nodes(op="call_function", target=_ATTENTION):
        query, scale = node.args[0], node.kwargs.get("scale")
        step = (torch.ops.aten.mul.Tensor, (query, scale))
        if scale is None:
            step = (torch.ops.aten.div.Tensor, (query, math.sqrt(query.meta["val"].shape[-1])))
        with traced.graph.inserting_before(node):
            scaled = traced.graph.call_function(*step)
        scaled.meta = dict(query.meta)
        node.update_arg(0, scaled)
        node.update_kwarg("scale", 1.0)
    traced.recompile()


def _placeholders(program: torch.export.ExportedProgram, weights: Weights) -> dict[fx.Node, Value]:
    b, problem = weights.operators.b, weights.operators.b.problem
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    stored = {**program.state_dict, **program.constants}
    values = {}
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        if not node.users or spec.kind == InputKind.TOKEN:
            continue
        if spec.kind == InputKind.USER_INPUT and problem.inputs == "vocabulary":
            words = [b.const(word) for word in range(problem.dim)]
            places = np.array([[b.pick(position, words) for position in range(problem.length)]])
        elif spec.kind == InputKind.USER_INPUT:
            coordinates = np.arange(problem.length * problem.dim).reshape(1, problem.length, -1)
            places = each(lambda at: b.node("input", at), coordinates)
        elif isinstance(tensor := stored.get(spec.target or ""), Tensor):
            if tensor.is_complex() or tensor.layout != torch.strided:
                raise SeprankError(f"{spec.target} must be a dense tensor of real numbers")
            places = weights.read(tensor, _described(spec, node, tensor))
        else:
            raise SeprankError(f"the module holds something that is no tensor: {spec.target}")
        values[node] = Value(places, node.meta["val"].dtype)
    return values


def _described(spec: InputSpec, node: fx.Node, tensor: Tensor) -> str | None:
    """Name a tensor that training might change. Integers and literals are part of the design."""
    if spec.kind == InputKind.PARAMETER:
        return f"frozen parameter {spec.target}"
    steps = (step.target for user in node.users for step in user.meta.get("from_node", ()))
    if not tensor.is_floating_point() or "aten.lift_fresh_copy.default" in steps:
        return None
    if spec.kind == InputKind.BUFFER:
        return f"buffer {spec.target}"
    if "lifted_tensor" in str(spec.target):
        return f"an unnamed tensor of shape {tuple(tensor.shape)}"
    return f"tensor {spec.target}"


def _call(node: Any, values: dict[fx.Node, Any], operators: Operators) -> Any:
    if node.target is operator.getitem:
        source, index = node.args
        if index >= len(values[source]) and node.users:
            raise _refusal(source, "only its first result is known exactly")
        return values[source][index] if index < len(values[source]) else None
    if "_assert" in str(node.target):
        if NOT_FULL in node.args and (values[node.args[0]].nodes != operators.b.one).any():
            raise SeprankError(NOT_FULL)
        return None
    made = node.meta.get("val")
    results = list(made) if isinstance(made, list | tuple) else [made]
    if not isinstance(node.target, torch._ops.OpOverload):
        raise _refusal(node, "it is not an operator on tensors")
    first = results[0]
    if not isinstance(first, torch.Tensor) or not all(type(size) is int for size in first.shape):
        raise _refusal(node, "it turns a tensor's values into a shape or a Python number")
    operators.b.afford(first.numel())
    arguments: Any = fx.node.map_arg(
        named_arguments(node.target, node.args, node.kwargs), values.__getitem__
    )
    try:
        found = operators.run(node.target, dict(arguments), first)
    except (UnsoundError, RuntimeError, OverflowError) as error:
        raise _refusal(node, str(error)) from None
    parts = found if isinstance(found, list) else [found]
    wrapped = [
        Value(np.asarray(part).reshape(result.shape), result.dtype)
        for part, result in zip(parts, results, strict=False)
    ]
    return wrapped if isinstance(made, list | tuple) else wrapped[0]


def _refusal(node: fx.Node, reason: str) -> SeprankError:
    op = node.args[1] if str(node.target) == "with_effects" else node.target
    name, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    layer = f" in {name} ({kind.rpartition('.')[2]})" if name else ""
    return SeprankError(f"the operator {op}{layer} cannot be evaluated soundly: {reason}")


class Unpacked(TorchFunctionMode):
    """Replaces each step on a packed sequence by the same step on a plain one.

    One sequence of full length needs no packing. The graph asserts that the length is full.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sizes: list[Tensor] = []  # The batch sizes of each packed sequence, all 1.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch._pack_padded_sequence:
            padded, lengths, batch_first = args
            if padded.shape[0 if batch_first else 1] != 1:
                raise ValueError("pack_padded_sequence must be given one row for each sequence")
            data = padded.flatten(0, 1)
            torch._assert_async(lengths == len(data), NOT_FULL)
            self._sizes.append(torch.ones(len(data), dtype=torch.int64))
            return data, self._sizes[-1]
        if func is torch.sort and args and args[0].shape == (1,):  # Of the lengths.
            return torch.return_types.sort((args[0], torch.zeros(1, dtype=torch.int64)))
        if any(one is sizes for one in args[:2] for sizes in self._sizes):
            if func is Tensor.__getitem__ and isinstance(args[1], int):
                return 1
            if func in _LAYERS:
                outputs, *states = func(args[0][:, None], *args[2:], False)
                return outputs[:, 0], *states
            if func is torch._pad_packed_sequence:
                data, _, batch_first, value, total = args
                filler = data.new_full((max(0, total - len(data)), *data.shape[1:]), value)
                padded = torch.cat([data, filler]).unsqueeze(0 if batch_first else 1)
                return padded, torch.full((1,), len(data))
        return func(*args, **(kwargs or {}))
