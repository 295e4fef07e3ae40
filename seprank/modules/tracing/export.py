"""Exporting a module's graph, and following it to build a circuit."""

import contextlib
import copy
import io
import math
import operator
import warnings
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.export.graph_signature import InputKind, OutputKind

from ...errors import SeprankError, TooLargeError
from ..circuit import Circuit, Problem
from .builder import Builder, UnsoundError
from .operators import Operators, Value, each

MAX_WEIGHTS = 200_000
_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def trace(module: nn.Module, problem: Problem) -> Circuit:
    """Return the circuit of the module's output on a batch of one sequence."""
    if not isinstance(module, nn.Module):
        raise SeprankError(f"module must be a torch.nn.Module; got {type(module).__name__}")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise SeprankError("the module has lazy parameters; run it once first")
    if (count := sum(weight.numel() for weight in module.parameters())) > MAX_WEIGHTS:
        raise TooLargeError(f"a module may have at most {MAX_WEIGHTS:,} weights; got {count:,}")
    program, operators = _export(module, problem), Operators(Builder(problem))
    values = _placeholders(module, program, operators)
    for node in program.graph.nodes:
        if node.op == "call_function":
            values[node] = _call(node, values, operators)
    specs = zip(program.graph_signature.output_specs, node.args[0], strict=True)
    outputs = [values.get(made) for spec, made in specs if spec.kind == OutputKind.USER_OUTPUT]
    if len(outputs) != 1 or not isinstance(outputs[0], Value) or outputs[0].nodes.size != 1:
        shapes = [each.nodes.shape if isinstance(each, Value) else None for each in outputs]
        raise SeprankError(
            "the module must return one number for each sequence, with shape (batch,); "
            f"for a batch of one it gave {', '.join(map(str, shapes))}"
        )
    return operators.b.circuit(outputs[0].nodes.item())


@torch.inference_mode(False)
def _export(module: nn.Module, problem: Problem) -> torch.export.ExportedProgram:
    if problem.inputs == "vocabulary":
        example = torch.zeros(1, problem.length, dtype=torch.int64, device="cpu")
    else:
        tensors = (*module.parameters(), *module.buffers())
        dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
        example = torch.zeros(1, problem.length, problem.dim, dtype=dtype, device="cpu")
    with (
        torch.random.fork_rng(devices=[]),
        torch.enable_grad(),  # Without gradients, torch's layers take fused paths.
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stderr(io.StringIO()),  # A failed export prints its graph.
    ):
        try:
            twin = copy.deepcopy(module).cpu().eval()
            program = torch.export.export(twin, (example,), strict=False)
            _scale_queries(program.graph_module)
            return program.run_decompositions()
        except Exception as error:  # The user's code may raise anything.
            cause = (str(error).strip().splitlines() or [""])[0]
            raise SeprankError(
                f"torch.export cannot follow the module on {example.dtype} inputs of shape "
                f"{tuple(example.shape)} (it cannot follow a Python branch on a tensor's value, "
                f"for one): {type(error).__name__}: {cause:.300}"
            ) from error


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


def _placeholders(
    module: nn.Module, program: torch.export.ExportedProgram, operators: Operators
) -> dict[fx.Node, Any]:
    b, problem = operators.b, operators.b.problem
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = dict(zip(nodes, program.graph_signature.input_specs, strict=True))
    weights = _weights(module, specs, operators) if problem.weights == "generic" else {}
    stored = {**program.state_dict, **program.constants}
    values = {}
    for node, spec in specs.items():
        if spec.kind == InputKind.USER_INPUT and problem.inputs == "vocabulary":
            words = [b.const(word) for word in range(problem.dim)]
            places = np.array([[b.pick(position, words) for position in range(problem.length)]])
        elif spec.kind == InputKind.USER_INPUT:
            coordinates = np.arange(problem.length * problem.dim).reshape(1, problem.length, -1)
            places = each(lambda at: b.node("input", at), coordinates)
        elif isinstance(tensor := stored.get(spec.target or ""), torch.Tensor):
            if tensor.is_complex() or tensor.layout != torch.strided:
                raise SeprankError(f"{spec.target} must be a dense tensor of real numbers")
            places = _places(_original(module, spec.target, tensor), weights, operators)
        else:
            raise SeprankError(f"the module holds something that is no tensor: {spec.target}")
        values[node] = Value(places, node.meta["val"].dtype)
    return values


def _original(module: nn.Module, name: str, traced: torch.Tensor) -> torch.Tensor:
    """Find the caller's own tensor. One that a closure holds has no name, and was not copied."""
    with contextlib.suppress(AttributeError):
        if isinstance(found := operator.attrgetter(name)(module), torch.Tensor):
            return found
    return traced


def _places(tensor: torch.Tensor, weights: dict[int, int], operators: Operators) -> np.ndarray:
    """A number is a weight if it lies in a weight's memory, and otherwise a constant."""
    operators.b.afford(tensor.numel())
    addresses = _addresses(tensor)
    places = np.array([weights.get(one, -1) for one in addresses.ravel().tolist()], np.int64)
    places = places.reshape(addresses.shape)
    return (
        places if (places >= 0).all() else np.where(places < 0, operators.constants(tensor), places)
    )


def _weights(module: nn.Module, specs: dict[fx.Node, Any], operators: Operators) -> dict[int, int]:
    """Give each free number one node, by its address, however many tensors share its memory.

    What training cannot change stays constant: a padding row, or a frozen parameter among others.
    """
    named = dict(module.named_parameters(remove_duplicate=False))
    all_frozen = not any(weight.requires_grad for weight in named.values())
    parameters = {
        node: weight
        for node, spec in specs.items()
        if spec.kind == InputKind.PARAMETER
        and (weight := named[spec.target]).is_floating_point()
        and (weight.requires_grad or all_frozen)
    }
    addresses = {node: _addresses(weight) for node, weight in parameters.items()}
    known: dict[int, int] = {}
    for node, weight in parameters.items():
        for user in node.users:
            lookup = user.target == torch.ops.aten.embedding.default
            if lookup and (row := _arguments(user)["padding_idx"]) >= 0:
                fixed = operators.constants(weight[row]).tolist()
                known.update(zip(addresses[node][row].tolist(), fixed, strict=True))
    for node, weight in parameters.items():
        fan_in = weight.numel() // max(1, len(weight)) if weight.ndim else 1
        for address in addresses[node].ravel().tolist():
            if address not in known:  # Drawn below about 1/√fan-in, so that gates do not saturate.
                known[address] = operators.b.node("weight", (fan_in.bit_length() - 1) // 2)
    return known


def _addresses(tensor: torch.Tensor) -> np.ndarray:
    steps = zip(np.indices(tensor.shape), tensor.stride(), strict=True)
    offsets = sum((grid * stride for grid, stride in steps), np.zeros(tensor.shape, np.int64))
    return np.asarray(tensor.data_ptr() + tensor.element_size() * offsets)


def _arguments(node: Any) -> dict[str, Any]:
    """Name all of an operator's arguments, in its own order, with the defaults filled in."""
    schema = node.target._schema.arguments
    given = {**dict(zip((each.name for each in schema), node.args, strict=False)), **node.kwargs}
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def _call(node: Any, values: dict[fx.Node, Any], operators: Operators) -> Any:
    if node.target is operator.getitem:
        source, index = node.args
        if index >= len(values[source]) and node.users:
            raise _refusal(source, "only its first result is known exactly")
        return values[source][index] if index < len(values[source]) else None
    if "_assert" in str(node.target):
        return None
    made = node.meta.get("val")
    results = list(made) if isinstance(made, list | tuple) else [made]
    if not isinstance(node.target, torch._ops.OpOverload):
        raise _refusal(node, "it is not an operator on tensors")
    first = results[0]
    if not isinstance(first, torch.Tensor) or not all(type(size) is int for size in first.shape):
        raise _refusal(node, "it turns a tensor's values into a shape or a Python number")
    operators.b.afford(first.numel())
    arguments: Any = fx.node.map_arg(_arguments(node), values.__getitem__)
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
    return SeprankError(f"the operator {node.target} cannot be evaluated soundly: {reason}")
