"""Hugging Face models and tokenizers: loading them safely, and what their settings say."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...errors import SeprankError

_LOADERS = {
    "causal model": "AutoModelForCausalLM",
    "classifier": "AutoModelForSequenceClassification",
    "tokenizer": "AutoTokenizer",
    "model": "AutoConfig",
}
_LIMITS = ("max_position_embeddings", "max_seq_len", "max_target_positions")


def is_hugging_face(model: Any) -> bool:
    return hasattr(getattr(model, "config", None), "get_text_config")


def is_classifier(model: Any) -> bool:
    """Whether a Hugging Face model, or the one of this name or folder, classifies whole texts."""
    if isinstance(model, str):
        names = _load("model", model).architectures or []
    else:
        names = [kind.__name__ for kind in type(getattr(model, "_orig_mod", model)).__mro__]
    return any(name.endswith("ForSequenceClassification") for name in names)


def load_model(wanted: str, source: str | os.PathLike[str]) -> Any:
    """Load a ``"causal model"`` or a ``"classifier"`` in float32, from safetensors only."""
    options = {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
    model, report = _load(wanted, os.fspath(source), **options)
    if missing := sorted(report["missing_keys"]):
        raise SeprankError(
            f"{source} is no {wanted}: {len(missing)} weights, such as {missing[0]}, "
            "are missing and would be random"
        )
    return model


def load_tokenizer(source: str) -> Any:
    tokenizer = _load("tokenizer", source)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise SeprankError(f"{source} holds a model but no tokenizer")
    return tokenizer


def stored_tokenizer(model: Any) -> Any:
    """Return the tokenizer from the name or folder that a model was loaded from."""
    if not (source := getattr(model, "name_or_path", "")):
        raise SeprankError("the model was not loaded from a name or folder, so has no tokenizer")
    return load_tokenizer(source)


def plain_ids(tokenizer: Any, text: str) -> list[int]:
    """Return a text's ids, without special tokens."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return list(tokenizer(text, **options)["input_ids"])


def frame_of(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before a text and after it, as [CLS] and [SEP]."""
    whole = tokenizer("a", return_special_tokens_mask=True)
    own = [at for at, added in enumerate(whole["special_tokens_mask"]) if not added]
    return whole["input_ids"][: own[0]], whole["input_ids"][own[-1] + 1 :]


def framed(ids: Tensor, before: list[int], after: list[int]) -> Tensor:
    """Put special tokens round each sentence."""
    opening, ending = (ids.new_tensor(side).expand(len(ids), -1) for side in (before, after))
    return torch.cat([opening, ids, ending], dim=1)


def class_logits(model: Any, ids: Tensor) -> Tensor:
    """Return a classifier's logits. A decoder without a padding token takes one text at a time."""
    alone = getattr(model.config.get_text_config(), "pad_token_id", None) is None
    results = (
        model(part, attention_mask=torch.ones_like(part), return_dict=True)
        for part in (ids.split(1) if alone else [ids])
    )
    return torch.cat([result.logits for result in results])


def first_token(config: Any) -> int | None:
    """Return the id that precedes a text: the first token, or else one that ends a text."""
    for name in ("bos_token_id", "eos_token_id"):
        listed = getattr(config, name, None)
        for token in listed if isinstance(listed, list | tuple) else [listed]:
            if isinstance(token, int) and 0 <= token < config.vocab_size:
                return token
    return None


def longest_text(config: Any) -> int | None:
    """Return the most tokens that a model reads. One without attention has no such limit."""
    if not hasattr(config, "num_attention_heads"):
        return None
    limits = (getattr(config, name, None) for name in _LIMITS)
    return next((limit for limit in limits if limit and limit > 0), None)


def _load(wanted: str, source: str, **options: Any) -> Any:
    try:
        import transformers
        from safetensors import SafetensorError
    except ImportError:
        raise SeprankError("Hugging Face models need: pip install 'rnnscope[hf]'") from None
    bars = transformers.logging.is_progress_bar_enabled()
    try:
        transformers.logging.disable_progress_bar()
        with torch.random.fork_rng([]):
            loader = getattr(transformers, _LOADERS[wanted])
            return loader.from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, TypeError, ImportError, SafetensorError) as error:
        what = f"holds no {wanted}" if Path(source).is_dir() else f"is no folder, nor a {wanted}"
        cause = str(error).strip().splitlines()[0]
        raise SeprankError(f"{source} {what} that Hugging Face can load: {cause}") from error
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
