"""Hugging Face models and tokenizers: loading them safely, and what their settings say."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from .errors import UnusableModelError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_LOADERS = {
    "causal model": "AutoModelForCausalLM",
    "classifier": "AutoModelForSequenceClassification",
    "tokenizer": "AutoTokenizer",
    "model": "AutoConfig",
}
_LIMITS = ("max_position_embeddings", "max_seq_len", "max_target_positions")


def is_hugging_face(model: object) -> bool:
    return hasattr(getattr(model, "config", None), "get_text_config")


def is_classifier(model: "PreTrainedModel | str") -> bool:
    """Whether a Hugging Face model, or the one of this name or folder, classifies whole texts."""
    if isinstance(model, str):
        names = _load("model", model).architectures or []
    else:
        names = [kind.__name__ for kind in type(model).__mro__]
    return any(name.endswith("ForSequenceClassification") for name in names)


def load_model(wanted: str, source: str | os.PathLike[str]) -> "PreTrainedModel":
    """Load a ``"causal model"`` or a ``"classifier"`` in float32, from safetensors only."""
    options = {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
    model, report = _load(wanted, os.fspath(source), **options)
    if missing := sorted(report["missing_keys"]):
        raise UnusableModelError(
            f"{source} is no {wanted}: {len(missing)} weights, such as {missing[0]}, "
            "are missing and would be random"
        )
    return model


def load_tokenizer(source: str) -> "PreTrainedTokenizerBase":
    tokenizer = _load("tokenizer", source)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise UnusableModelError(f"{source} holds a model but no tokenizer")
    return tokenizer


def stored_tokenizer(model: "PreTrainedModel") -> "PreTrainedTokenizerBase | None":
    """Return the tokenizer from the name or folder that a model was loaded from, or None."""
    with suppress(UnusableModelError):
        return load_tokenizer(model.name_or_path) if getattr(model, "name_or_path", "") else None
    return None


def plain_ids(tokenizer: "PreTrainedTokenizerBase", text: str) -> list[int]:
    """Return a text's ids as the tokenizer gives them, but for those that it puts round a text."""
    return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def frame_of(tokenizer: "PreTrainedTokenizerBase") -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before a text and after it, as [CLS] and [SEP]."""
    ordinary = set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)
    text = tokenizer.decode(sorted(ordinary)[-8:])  # Any other text may be unknown to it.
    whole = tokenizer(text, return_special_tokens_mask=True)
    if not (own := [at for at, added in enumerate(whole["special_tokens_mask"]) if not added]):
        raise UnusableModelError(f"the model's tokenizer gives no token for {text!r:.60}")
    return whole["input_ids"][: own[0]], whole["input_ids"][own[-1] + 1 :]


def first_token(
    model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase | None"
) -> int | None:
    """Return the token that begins a text, or else one that ends it. A tokenizer knows best."""
    config = model.config.get_text_config()
    for name in ("bos_token_id", "eos_token_id"):
        listed = getattr(config if tokenizer is None else tokenizer, name, None)
        for token in listed if isinstance(listed, list | tuple) else [listed]:
            if isinstance(token, int) and 0 <= token < config.vocab_size:
                return token
    return None


def longest_text(model: "PreTrainedModel") -> int | None:
    """Return the most tokens that a model reads. One without attention has no such limit."""
    for name, table in model.named_modules():
        # RoBERTa and its kin number their positions from after the padding row.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return len(table.weight) - table.padding_idx - 1
    config = model.config.get_text_config()
    limits = (getattr(config, name, None) for name in _LIMITS if has_attention(model))
    return next((limit for limit in limits if limit and limit > 0), None)


def extrapolates(model: "PreTrainedModel") -> bool:
    """Whether it computes its rotary positions, and so can read on past its training length."""
    config = model.config.get_text_config()
    return any(getattr(config, name, None) for name in ("rope_parameters", "rope_theta"))


def has_attention(model: "PreTrainedModel") -> bool:
    return hasattr(model.config.get_text_config(), "num_attention_heads")


def _load(wanted: str, source: str, **options: Any) -> Any:
    try:
        import transformers
        from safetensors import SafetensorError
    except ImportError:
        raise UnusableModelError("Hugging Face models need: pip install 'rnnscope[hf]'") from None
    bars = transformers.logging.is_progress_bar_enabled()
    try:
        transformers.logging.disable_progress_bar()
        with torch.random.fork_rng([]):
            loader = getattr(transformers, _LOADERS[wanted])
            return loader.from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError, RuntimeError, TypeError, ImportError, SafetensorError) as error:
        what = f"holds no {wanted}" if Path(source).is_dir() else f"is no folder, nor a {wanted}"
        cause = str(error).strip().splitlines()[0]
        raise UnusableModelError(f"{source} {what} that Hugging Face can load: {cause}") from error
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
