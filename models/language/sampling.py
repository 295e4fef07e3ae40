"""Continuing a prompt with any of the recurrent language models."""

from typing import Any

import torch
from torch import Tensor

from .._checks import non_negative, whole
from ..checkpoints import Checkpoint
from ..errors import ModelError
from ..training import device_of, evaluating
from .base import LanguageModel

MAX_SAMPLES = 1000
MAX_WORDS = 10_000


def generate(
    checkpoint: Checkpoint,
    prompt: str = "",
    *,
    samples: int = 1,
    max_words: int = 40,
    temperature: float = 1.0,
    top_k: int | None = None,
    allow_unknown: bool = False,
    seed: int = 0,
) -> list[list[str]]:
    """Draw the tokens that follow a prompt, until the sentence ends or has ``max_words`` more.

    Parameters
    ----------
    prompt
        The start of a sentence. A word outside the vocabulary is read as the unknown token.
    temperature
        Divides the logits. At 0 the likeliest word is always taken.
    top_k
        Draw only among so many of the likeliest words.
    allow_unknown
        Whether the unknown token may be drawn. With it, and the other defaults, the samples follow
        the model's own distribution.
    """
    model, vocabulary = checkpoint.model, checkpoint.vocabulary
    if not isinstance(model, LanguageModel) or vocabulary is None:
        raise ModelError(
            f"sampling needs a language model with its vocabulary; got a {type(model).__name__}"
        )
    if not isinstance(prompt, str):
        raise ModelError(f"the prompt must be one string; got a {type(prompt).__name__}")
    whole("samples", samples, most=MAX_SAMPLES)
    whole("max_words", max_words, most=MAX_WORDS)
    temperature = non_negative("temperature", temperature)
    choices = min(len(vocabulary), len(vocabulary) if top_k is None else whole("top_k", top_k))
    generator = torch.Generator().manual_seed(whole("seed", seed, least=0) % 2**64)
    banned = None if allow_unknown or vocabulary.unknown is None else vocabulary[vocabulary.unknown]

    device = device_of(model)
    read = torch.tensor([[model.boundary, *checkpoint.encode(prompt)]], device=device)
    ids = read[:, -1:].expand(samples, 1)
    drawn: list[Tensor] = []
    ended = torch.zeros(samples, dtype=torch.bool)
    with evaluating(model):
        state = _copies(model._encode(read[:, :-1], None)[1], samples) if read.numel() > 1 else None
        while len(drawn) < max_words and not ended.all():
            features, state = model._encode(ids, state)
            logits = model._logits(features[:, -1]).cpu().double()
            if banned is not None:
                logits[:, banned] = -torch.inf
            drawn.append(_draw(logits, choices, temperature, generator))
            ended |= drawn[-1] == model.boundary
            ids = drawn[-1][:, None].to(device)
    rows = [[*row, model.boundary] for row in torch.stack(drawn, 1).tolist()]
    return [[vocabulary.tokens[word] for word in row[: row.index(model.boundary)]] for row in rows]


def _copies(state: Any, count: int) -> Any:
    if isinstance(state, Tensor):
        return state.repeat_interleave(count, dim=1)
    return tuple(_copies(part, count) for part in state)


def _draw(logits: Tensor, choices: int, temperature: float, generator: torch.Generator) -> Tensor:
    best, words = logits.topk(choices)
    if not best[:, 0].isfinite().all():
        raise ModelError("the model's logits are not finite, so no word can be drawn")
    if not temperature:
        return words[:, 0]
    shares = ((best - best[:, :1]) / temperature).softmax(-1)
    return words.gather(1, torch.multinomial(shares, 1, generator=generator))[:, 0]
