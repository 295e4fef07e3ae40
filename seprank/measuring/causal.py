"""The scorer of Hugging Face causal language models."""

import copy
import inspect
import os
from typing import Any

import torch
from torch import Tensor

from ..errors import SeprankError
from .calling import hub
from .calling.convention import eagerly, unwrapped
from .language import LanguageScorer
from .samples import Ids
from .scorers import DEFAULT_MEMORY

_CACHE_NAMES = ("cache", "past_key_values")  # In later and earlier transformers.


class CausalScorer(LanguageScorer):
    """Scores text with a Hugging Face causal model, from each prefix's key-value cache.

    A model has every pair scored whole if it has no such cache, or one that gives other scores.

    Parameters
    ----------
    model
        A loaded model, or a name on the Hub or a folder. These are loaded in float32 on the CPU,
        from safetensors only, and code that comes with a model is never run.
    tokenizer
        For `encode`. By default it is loaded from the name or folder when first needed.
    start
        The id that precedes a sentence: by default the model's own first or last token. Without
        one, the first token is taken as given, which only rescales rows.
    memory
        Bytes that a batch may take, beyond the model's weights.
    """

    def __init__(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        start: int | None = None,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self._source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        if self._source is not None:
            model = hub.load_model("causal model", self._source)
        if not hub.is_hugging_face(model):
            raise SeprankError(
                f"model must be a Hugging Face model, name or folder; got {type(model).__name__}"
            )
        self._config, self._tokenizer = model.config.get_text_config(), tokenizer
        taken = inspect.signature(unwrapped(model).forward).parameters
        self._cache_keyword = _CACHE_NAMES["cache" not in taken]
        super().__init__(model, hub.first_token(self._config) if start is None else start, memory)

    @property
    def tokenizer(self) -> Any:
        """The tokenizer that was given, or else the one stored with the model."""
        if self._tokenizer is None:
            if self._source is None:
                raise SeprankError("to encode text, give CausalScorer the model's tokenizer")
            self._tokenizer = hub.load_tokenizer(self._source)
        return self._tokenizer

    def encode(self, text: str) -> list[int]:
        """Return a text's ids, without special tokens."""
        return hub.plain_ids(self.tokenizer, text)

    def _outputs(self, ids: Tensor) -> Tensor:
        # RecurrentGemma may keep a state in its layers, which only asking for a new cache clears.
        clear = hasattr(self.model, "_setup_cache")
        return self._forward(ids, attention_mask=torch.ones_like(ids), use_cache=clear)[0]

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        if state is None:
            return self._forward(ids, attention_mask=torch.ones_like(ids), use_cache=True)
        if not _is_recurrent(state):
            mask = ids.new_ones(len(ids), state.get_seq_length() + ids.shape[1])
            cache = {self._cache_keyword: state}
            return self._forward(ids, attention_mask=mask, use_cache=True, **cache)
        # Mamba's layers heed their cached state only when they are given one token at a time.
        logits = []
        for token in ids.split(1, dim=1):
            following, state = self._forward(token, use_cache=True, **{self._cache_keyword: state})
            logits.append(following)
        return torch.cat(logits, dim=1), state

    def _forward(self, ids: Tensor, **options: Any) -> tuple[Tensor, Any]:
        with eagerly(self.model):
            result = self.model(ids, return_dict=True, **options)
        if "logits" not in result:
            raise SeprankError(f"{type(self.model).__name__} has no output layer, so no logits")
        state = next((part for name, part in result.items() if name in _CACHE_NAMES), None)
        return result.logits, state if hasattr(state, "reorder_cache") else None

    def _select(self, state: Any, rows: Tensor) -> Any:
        chosen = copy.deepcopy(state)  # The model appends to the cache that it is given.
        chosen.reorder_cache(rows)
        return chosen

    def _size_of(self, state: Any) -> int:
        """Return the bytes for each token, since the cache grows with the sentence."""
        parts = [part for layer in getattr(state, "layers", ()) for part in vars(layer).values()]
        parts += [inner for part in parts if isinstance(part, dict) for inner in part.values()]
        size = sum(part.nbytes for part in parts if isinstance(part, Tensor))
        return size if _is_recurrent(state) else size // max(state.get_seq_length(), 1)

    def _bytes(self, tokens: int, past: int) -> int:
        heads = getattr(self._config, "num_attention_heads", 1)
        attention = 2 * heads * tokens * self._float_size()
        return super()._bytes(tokens, past) + (tokens + past) * (2 * self._state_bytes + attention)

    def _check(self, ids: Ids, length: int) -> None:
        super()._check(ids, length)
        longest = hub.longest_text(self._config)
        if longest is not None and longest < length - (self.start is None):
            raise SeprankError(f"this model reads {longest} tokens at most; got {length}")


def _is_recurrent(cache: Any) -> bool:
    return any(hasattr(part, "conv_states") for part in (cache, *getattr(cache, "layers", ())))
