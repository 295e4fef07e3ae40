"""How a foreign state dict reads text: its vocabulary's file, and what that suggests."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import read_bounded
from rnnscope.models import Tokenizer

from .records import Hints

_UNKNOWN_TOKENS = ("<unk>", "[unk]", "<oov>", "[oov]", "_unk", "<unknown>", "@@unknown@@")
_SPECIAL = re.compile(r"<.+>|\[.+\]|@@.+@@|_\w+|UNK|PAD|[BES]OS")
_TOKEN_AND_NUMBER = re.compile(r"(.+)[\t ](\d{1,18})")


@dataclass(frozen=True)
class VocabularyFile:
    """Each token's row in the table. Unless ``numbered``, the ids come from the order alone."""

    ids: dict[str, int]
    numbered: bool

    @property
    def rows(self) -> int:
        return max(self.ids.values()) + 1


def read_vocabulary(path: Path, first_id: int | None = None) -> VocabularyFile:
    """Read a token a line (with or without an id or a count), a JSON list, or a JSON object."""
    try:
        text = read_bounded(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"a vocabulary must be UTF-8 text or JSON; {path} is not, at byte {error.start}"
        ) from None
    tokens, ids = _from_json(text, path) if path.suffix.lower() == ".json" else _from_lines(text)
    if not tokens:
        raise UserError(f"the vocabulary {path} holds no token")
    token, count = Counter(tokens).most_common(1)[0]
    if count > 1:
        raise UserError(f"a token must have one id; {path} lists {token!r} {count} times")
    if ids is None:
        numbers = range(first_id or 0, (first_id or 0) + len(tokens))
        return VocabularyFile(dict(zip(tokens, numbers, strict=True)), first_id is not None)
    if first_id is not None:
        raise UserError(f"--first-id is for a plain list of tokens; {path} gives its own ids")
    return VocabularyFile(dict(zip(tokens, ids, strict=True)), True)


def _from_lines(text: str) -> tuple[list[str], list[int] | None]:
    # Not splitlines(): a token may hold U+0085 or U+2028.
    lines = [line.removesuffix("\r") for line in text.rstrip("\r\n").split("\n")] if text else []
    matches = [match for line in lines if (match := _TOKEN_AND_NUMBER.fullmatch(line))]
    if not lines or len(matches) < len(lines):
        return lines, None
    numbers = [int(match[2]) for match in matches]
    # Ids are distinct. Counts repeat, and then the order gives the ids.
    are_ids = len(set(numbers)) == len(numbers)
    return [match[1] for match in matches], numbers if are_ids else None


def _from_json(text: str, path: Path) -> tuple[list[str], list[int] | None]:
    try:
        stored: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if isinstance(stored, list) and all(isinstance(token, str) for token in stored):
        return stored, None
    if isinstance(stored, dict):
        if all(type(number) is int and number >= 0 for number in stored.values()):
            return list(stored), list(stored.values())
        if all(key.isdecimal() and isinstance(token, str) for key, token in stored.items()):
            return list(stored.values()), [int(key) for key in stored]
    raise UserError(
        "a JSON vocabulary must be a list of tokens, or an object from token to id or from id to "
        f"token; {path} is none of these"
    )


def choose_tokenizer(
    ids: Mapping[str, int], hints: Hints, notes: list[str]
) -> Callable[[str], list[str]]:
    """Return the tokenizer that the hints name, or else the one that the tokens suggest."""
    ordinary = [token for token in ids if not _SPECIAL.fullmatch(token)]
    words = [token for token in ordinary if token.lower() != token.upper()]
    kind = hints.tokenizer or _suggested_kind(ordinary)
    lowercase = hints.lowercase
    if lowercase is None:  # A few capitals, such as N for a number, mark special tokens.
        capitals = sum(word != word.lower() for word in words)
        lowercase = capitals <= 0.02 * len(words)
    if hints.tokenizer is None or hints.lowercase is None:
        case = "--lowercase" if lowercase else "--keep-case"
        notes.append(f"text is read as with --tokenizer {kind} {case}")
    if kind == "characters":
        return lambda text: list(text.lower() if lowercase else text)
    return Tokenizer(kind, lowercase)


def _suggested_kind(tokens: list[str]) -> str:
    """Return the first way of splitting that can give the vocabulary's own tokens."""
    if all(len(token) <= 1 for token in tokens):
        return "characters"
    tried, split = tokens[:: len(tokens) // 200 + 1], Tokenizer("tweet", lowercase=False)
    broken = sum(split(token) != [token] for token in tried)
    has_words = any(len(token) > 1 and token.isalpha() for token in tokens)
    return "tweet" if has_words and broken <= 0.1 * len(tried) else "whitespace"


def choose_unknown(ids: Mapping[str, int], token: str | None, notes: list[str]) -> int | None:
    """Return the id that other tokens become, or None if they are dropped."""
    if token is None:
        usual = (one for one in ids if one.lower() in _UNKNOWN_TOKENS or one == "UNK")
        token = next(usual, None)
        fate = "are dropped" if token is None else f"become {token}"
        notes.append(f"tokens outside the vocabulary {fate}; see --unknown")
    if not token:
        return None
    if token not in ids:
        raise UserError(f"--unknown must be a token of the vocabulary, or empty; got {token!r}")
    return ids[token]
