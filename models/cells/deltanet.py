"""A cell whose transition is a product of generalised reflections, which need not commute."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..checkpoints import storable
from ..errors import check_int
from ..layers import LinearStack, widen, without_autocast


@storable
class DeltaNet(LinearStack):
    """Linear attention with the delta rule (Yang et al. 2024), taken several times for each word.

    >>> layer = DeltaNet(8, 16, reflections=2, eigenvalues=(-1, 1), batch_first=True)
    >>> output, state = layer(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([1, 2, 128]))

    Each head's state is a square matrix S. The input gives unit keys k, values v, strengths
    β = σ(·) and a unit query q. Each key in turn sets S ← (1 − β k kᵀ) S + β k vᵀ. The output is a
    linear map of the heads' Sᵀq. ``eigenvalues=(-1, 1)`` doubles β, so that a factor can be a true
    reflection (Grazzi et al. 2025).

    Parameters
    ----------
    reflections
        The keys for each word. More than one gives DeltaProduct (Siems et al. 2025).
        ``eigenvalues`` bounds each factor; a product of two reflections is a rotation.
    head_size
        The side of S. There are ``hidden_size / head_size`` heads, rounded up.

    Notes
    -----
    ``state_size`` is the number of heads times ``head_size`` squared. Keys and queries are scaled
    to length 1, with no activation before that. flash-linear-attention also divides the queries by
    √head_size. Here the output's weights absorb that factor. A product of reflections can have
    complex eigenvalues.

    The rest holds for :class:`MinGRU` and :class:`SelectiveSSM` too. Each layer's outputs go
    straight to the next layer. The input may be packed or unbatched. There is no ``bidirectional``,
    ``dropout`` or ``bias`` argument. The keyword ``resets`` of ``forward`` separates documents.

    In half precision and under autocast, the state is kept and returned in float32. The output has
    the weights' dtype, but for DeltaNet's under autocast, which comes from a linear map.

    Long inputs go through a parallel scan, or here through chunks of words. Set the attribute
    ``parallel`` to False for the plain loop at every size, or to True for the parallel form. The
    loop always serves ``torch.func``, ``torch.export``, ``torch.compile`` and forward-mode
    derivatives, and DeltaNet's inputs that are not finite.
    """

    _settings = (*LinearStack._settings, "reflections", "head_size")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        reflections: int = 1,
        head_size: int = 8,
        eigenvalues: Sequence[int] = (0, 1),
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, eigenvalues, batch_first)
        self.reflections = check_int("reflections", reflections)
        self.head_size = check_int("head_size", head_size)
        self.heads = -(-self.hidden_size // self.head_size)
        self._stack(
            lambda size: _DeltaLayer(size, self, device=device, dtype=dtype),
            self.heads * self.head_size**2,
        )


class _DeltaLayer(nn.Module):
    def __init__(self, size: int, stack: DeltaNet, **place: Any) -> None:
        super().__init__()
        self.span, self.heads, self.side = stack.span, stack.heads, stack.head_size
        self.reflections, width = stack.reflections, stack.heads * stack.head_size
        self.query = nn.Linear(size, width, **place)
        self.key = nn.Linear(size, self.reflections * width, **place)
        self.value = nn.Linear(size, self.reflections * width, **place)
        self.strength = nn.Linear(size, self.reflections * self.heads, **place)
        self.output = nn.Linear(width, stack.hidden_size, **place)

    def forward(
        self, inputs: Tensor, state: Tensor, resets: Tensor | None, parallel: bool | None
    ) -> tuple[Tensor, Tensor]:
        words = [widen(one(inputs)) for one in (self.query, self.key, self.value, self.strength)]
        words[-1] = self.span * words[-1].sigmoid()
        if self._gains_from_chunks(words[0]) if parallel is None else parallel:
            dtype = torch.float64 if _rounds_products(state) else state.dtype
            with without_autocast(state.device):
                answers, last = self._chunks([w.to(dtype) for w in words], state.to(dtype), resets)
            last = last.to(state.dtype)
            # Within a chunk, 0 × NaN would reach earlier words and other documents.
            if not (state.is_meta or (answers.sum() + last.sum()).isfinite()):
                answers, last = self._loop(words, state, resets)
        else:
            answers, last = self._loop(words, state, resets)
        return self.output(answers.to(self.output.bias.dtype)), last

    def _gains_from_chunks(self, queries: Tensor) -> bool:
        """On a CPU, chunks win where the loop's steps are too small to fill it, or heads large."""
        time, batch = queries.shape[:2]
        if self.reflections > max(16, self.side):  # A chunk's memory grows as their square.
            return False
        if not queries.is_cpu:  # A CUDA graph cannot hold the check for NaN.
            return time >= 16 and not (queries.is_cuda and torch.cuda.is_current_stream_capturing())
        few = batch * self.heads * self.reflections <= 32 and self.reflections <= 8
        large = self.side >= max(2, self.reflections) * (16 if queries.requires_grad else 32)
        return time >= 32 and (few or large) and not _rounds_products(queries)

    def _loop(
        self, words: list[Tensor], state: Tensor, resets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        (time, batch), heads, side = words[0].shape[:2], self.heads, self.side

        def arrange(values: Tensor, size: int) -> Tensor:
            """Give (steps, size, heads × batch). With that axis last, small heads vectorise."""
            steps = time * values.shape[2] // (size * heads)
            return values.transpose(1, 2).contiguous().view(steps, size, heads * batch)

        queries, keys, values, strengths = map(arrange, words, (side, side, side, 1))
        asked, keys = _unit(queries, 1)[:, :, None].unbind(), _unit(keys, 1)[:, :, None]
        writes = keys * strengths[:, None]
        steps = zip(keys.unbind(), writes.unbind(), values.unbind(), strict=True)
        matrix = state.T.reshape(side, side, heads * batch).contiguous()
        answers: list[Tensor] = []
        for step, (key, write, value) in enumerate(steps):
            if resets is not None and step % self.reflections == 0:
                matrix = matrix.masked_fill(resets[len(answers)].repeat(heads), 0)
            matrix = matrix + write * (value - (key * matrix).sum(0))
            if (step + 1) % self.reflections == 0:
                answers.append((asked[len(answers)] * matrix).sum(0))
        joined = torch.stack(answers).view(time, side * heads, batch).transpose(1, 2)
        return joined, matrix.view(side * side * heads, batch).T

    def _chunks(
        self, words: list[Tensor], state: Tensor, resets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Do the same by matrix products, with one sequential step a chunk (Yang et al. 2024).

        Step i adds k_i d_iᵀ to the state, where d_i = β_i (v_i − Sᵀk_i − Σ_{j<i} (k_i·k_j) d_j)
        and S is the state before the chunk. That triangular system has the solution
        D = T (V − K S), where T does not depend on S. So every chunk's T is found at once.
        """
        (time, batch), heads, side = words[0].shape[:2], self.heads, self.side
        # A CPU pays for arithmetic, which grows with the chunk. A GPU pays for each call.
        count = -(-time // max(16, 0 if state.is_cpu else 64 // self.reflections))
        length = -(-time // count)

        def arrange(values: Tensor, size: int) -> Tensor:
            """Give (chunks, batch × heads, steps, size). The zero keys at the end do nothing."""
            each = values.shape[2] // (size * heads)
            if extra := count * length - time:
                values = pad(values, (0, 0, 0, 0, 0, extra))
            values = values.reshape(count, length, batch, each, size, heads)
            values = values.permute(0, 2, 5, 1, 3, 4).contiguous()
            return values.view(count, batch * heads, length * each, size)

        queries, keys, values, strengths = map(arrange, words, (side, side, side, 1))
        queries, keys = _unit(queries, 3), _unit(keys, 3)
        overlaps, scores = strengths * (keys @ keys.mT), queries @ keys.mT
        word = torch.arange(length, device=state.device)
        hidden = word[:, None] < word.repeat_interleave(self.reflections)
        reading, writing, kept = keys, keys, None
        if resets is not None:
            # Documents are numbered within a chunk. Only number 0 sees the state before it.
            of_word = arrange(resets[..., None].expand(-1, -1, heads), 1).cumsum(2)
            of_step, final = of_word.repeat_interleave(self.reflections, 2), of_word[:, :, -1:]
            overlaps, hidden = overlaps * (of_step == of_step.mT), hidden | (of_word != of_step.mT)
            queries, reading = queries * (of_word == 0), keys * (of_step == 0)
            writing, kept = keys * (of_step == final), (final == 0).to(state.dtype)
        solved = torch.linalg.solve_triangular(
            overlaps, strengths[..., 0].diag_embed(), upper=False, unitriangular=True
        )
        matrix = state.reshape(batch, side, side, heads).permute(0, 3, 1, 2).flatten(0, 1)
        starts, changes = [], []
        chunks = zip(solved @ values, -solved @ reading, writing.mT, strict=True)
        for chunk, (fresh, erased, key) in enumerate(chunks):
            starts.append(matrix)
            changes.append(torch.baddbmm(fresh, erased, matrix))
            matrix = (matrix if kept is None else matrix * kept[chunk]).baddbmm(key, changes[-1])
        answers = scores.masked_fill(hidden, 0) @ torch.stack(changes)
        answers = answers + queries @ torch.stack(starts)
        answers = answers.view(count, batch, heads, length, side).permute(0, 3, 1, 4, 2)
        last = matrix.view(batch, heads, side, side).permute(0, 2, 3, 1)
        return answers.flatten(3).flatten(0, 1)[:time], last.flatten(1)


def _rounds_products(values: Tensor) -> bool:
    """Tell whether torch may multiply these in TF32 or bfloat16, which a recurrence cannot bear."""
    backend: Any = torch.backends.cuda if values.is_cuda else torch.backends.mkldnn
    return (values.is_cuda or values.is_cpu) and backend.matmul.fp32_precision in ("tf32", "bf16")


def _unit(vectors: Tensor, axis: int) -> Tensor:
    """Scale to length 1 along an axis. A zero vector stays zero."""
    tiny = torch.finfo(vectors.dtype).tiny ** 0.5
    return vectors * ((vectors * vectors).sum(axis, keepdim=True) + tiny).rsqrt()
