"""The scorer of Hugging Face causal language models."""

import copy
import inspect
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import SeprankError
from .language import LanguageScorer
from .samples import Ids
from .scorers import DEFAULT_MEMORY


class CausalScorer(LanguageScorer):
    """Scores text with a Hugging Face causal model, from each prefix's key-value cache.

    A model that has no such cache has every pair scored whole.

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
            model = _load(
                "AutoModelForCausalLM", self._source, use_safetensors=True, dtype=torch.float32
            )
        if not hasattr(getattr(model, "config", None), "get_text_config"):
            raise SeprankError(
                f"model must be a Hugging Face model, name or folder; got {type(model).__name__}"
            )
        self._config, self._tokenizer = model.config.get_text_config(), tokenizer
        renamed = "cache" in inspect.signature(model.forward).parameters  # In later transformers.
        self._cache_keyword = "cache" if renamed else "past_key_values"
        super().__init__(model, _first_token(self._config) if start is None else start, memory)

    @property
    def tokenizer(self) -> Any:
        """The tokenizer that was given, or else the one stored with the model."""
        if self._tokenizer is None:
            if self._source is None:
                raise SeprankError("to encode text, give CausalScorer the model's tokenizer")
            tokenizer = _load("AutoTokenizer", self._source)
            if len(tokenizer) <= len(tokenizer.all_special_tokens):
                raise SeprankError(f"{self._source} holds a model but no tokenizer")
            self._tokenizer = tokenizer
        return self._tokenizer

    def encode(self, text: str) -> list[int]:
        """Return a text's ids, without special tokens."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(text, **options)["input_ids"])

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        if state is None or not _is_recurrent(state):
            past = 0 if state is None else state.get_seq_length()
            return self._forward(ids, state, ids.new_ones(len(ids), past + ids.shape[1]))
        # Mamba's layers heed their cached state only when they are given one token at a time.
        logits = []
        for token in ids.split(1, dim=1):
            following, state = self._forward(token, state, None)
            logits.append(following)
        return torch.cat(logits, dim=1), state

    def _forward(self, ids: Tensor, state: Any, mask: Tensor | None) -> tuple[Tensor, Any]:
        cache = {} if state is None else {self._cache_keyword: state}
        result = self.model(ids, attention_mask=mask, use_cache=True, return_dict=True, **cache)
        state = getattr(result, "cache" if "cache" in result else "past_key_values", None)
        return getattr(result, "logits", result), state if hasattr(state, "reorder_cache") else None

    def _select(self, state: Any, rows: Tensor) -> Any:
        chosen = copy.deepcopy(state)  # The model appends to the cache that it is given.
        chosen.reorder_cache(rows)
        return chosen

    def _size_of(self, state: Any) -> int:
        """Return the bytes for each token, since the cache grows with the sentence."""
        parts = [part for layer in getattr(state, "layers", ()) for part in vars(layer).values()]
        parts += [inner for part in parts if isinstance(part, dict) for inner in part.values()]
        return sum(part.nbytes for part in parts if isinstance(part, Tensor)) // 2

    def _bytes(self, tokens: int, past: int) -> int:
        heads = getattr(self._config, "num_attention_heads", 1)
        attention = 2 * heads * tokens * self._float_size()
        return super()._bytes(tokens, past) + (tokens + past) * (2 * self._state_bytes + attention)

    def _check(self, ids: Ids, length: int) -> None:
        super()._check(ids, length)
        longest = getattr(self._config, "max_position_embeddings", None)
        if longest is not None and 0 < longest < length - (self.start is None):
            raise SeprankError(f"this model reads {longest} tokens at most; got {length}")


def _is_recurrent(cache: Any) -> bool:
    return any(hasattr(part, "conv_states") for part in (cache, *getattr(cache, "layers", ())))


def _first_token(config: Any) -> int | None:
    for name in ("bos_token_id", "eos_token_id"):
        token = getattr(config, name, None)
        if isinstance(token, int) and 0 <= token < config.vocab_size:
            return token
    return None


def _load(loader: str, source: str, **options: Any) -> Any:
    try:
        import transformers
        from safetensors import SafetensorError
    except ImportError:
        raise SeprankError("Hugging Face models need: pip install 'rnnscope[hf]'") from None
    is_model = loader != "AutoTokenizer"
    if is_model:
        options["output_loading_info"] = True
    bars = transformers.logging.is_progress_bar_enabled()
    try:
        transformers.logging.disable_progress_bar()
        with torch.random.fork_rng([]):
            loaded = getattr(transformers, loader).from_pretrained(
                source, trust_remote_code=False, **options
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        wanted = "causal model" if is_model else "tokenizer"
        what = f"holds no {wanted}" if Path(source).is_dir() else f"is no folder, nor a {wanted}"
        cause = str(error).strip().splitlines()[0]
        raise SeprankError(f"{source} {what} that Hugging Face can load: {cause}") from error
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
    if is_model and (missing := sorted(loaded[1]["missing_keys"])):
        raise SeprankError(
            f"{source} is no causal language model: {len(missing)} weights, such as {missing[0]}, "
            "are missing and would be random"
        )
    return loaded[0] if is_model else loaded
