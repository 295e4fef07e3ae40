"""How a foreign model reads text: its vocabulary's file, and the reading that fits a text."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import read_bounded
from rnnscope.models import Tokenizer

from .records import Hints, LoadedModel, Tokenize
from .weights import RECURRENT, Weights, read_saved

_UNKNOWN = re.compile(r"(?i:<unk>|\[unk]|<oov>|\[oov]|_unk|<unknown>|@@unknown@@)|UNK")
_SPECIAL = re.compile(r"<[^<>]+>|\[.+\]|@@.+@@|_[A-Z]{2,}|UNK|PAD|[BES]OS")
_PIECE = re.compile(r"[▁Ġ].*|##\w+|.*[^@](@@|</w>)")
_TOKEN, _NUMBER = r"(?P<token>[^\t]+|\t)", r"(?P<number>-?\d{1,18}(\.\d+)?(e[-+]?\d+)?)"
_COLUMNS = re.compile(rf"{_TOKEN}[\t ]{_NUMBER}"), re.compile(rf" *{_NUMBER}[\t ]{_TOKEN}")
_WORD, _ID = "(s|w|word|tok|token|char|vocab)s?", "(i|id|ix|idx|int|index)s?"
_WRAPPER = re.compile(f"vocab(ulary)?|tokens|{_WORD}_?(2|to)?_?{_ID}|{_ID}_?(2|to)?_?{_WORD}")
_WORD_RULES = ("tweet", "treebank", "punctuation")
_Entries = tuple[list[str], list[int] | None]


@dataclass(frozen=True)
class VocabularyFile:
    """Each token's row in the table. Unless ``numbered``, the ids come from the order alone."""

    ids: dict[str, int]
    numbered: bool
    tokenizer: Tokenizer | None = None

    @property
    def rows(self) -> int:
        return max(self.ids.values()) + 1


def listed_by(hints: Hints, weights: Weights) -> VocabularyFile | None:
    """Read the vocabulary of a model with these weights, if the user gives one."""
    if hints.vocabulary is None:
        return None
    tables = (one for key, one in weights.items() if not RECURRENT.fullmatch(key))
    heights = {len(one) for one in tables if getattr(one, "ndim", 0) == 2}
    return read_vocabulary(hints.vocabulary, hints.first_id, heights)


def with_vocabulary(model: LoadedModel, listed: VocabularyFile, hints: Hints) -> LoadedModel:
    """Make the model read text through the user's vocabulary."""
    token, notes = hints.unknown, []
    if token is None:
        token = next(filter(_UNKNOWN.fullmatch, listed.ids), None)
        fate = "are dropped" if token is None else f"become {token}"
        notes.append(f"tokens outside the vocabulary {fate}; see --unknown")
    if token and token not in listed.ids:
        raise UserError(f"--unknown must be a token of the vocabulary, or empty; got {token!r}")
    return replace(
        model,
        tokenize=lambda text: choose_reading(listed, hints, [text])[0](text),
        choose_reading=partial(choose_reading, listed, hints),
        ids=listed.ids,
        unknown=listed.ids[token] if token else None,
        notes=tuple(notes),
    )


def read_vocabulary(
    path: Path, first_id: int | None = None, heights: Collection[int] = ()
) -> VocabularyFile:
    """Read lines, JSON or what ``torch.save`` wrote. The model's tables have ``heights`` rows."""
    stored, tokenizer = _stored(path), None
    if isinstance(stored, dict) and "added_tokens" in stored and type(stored.get("model")) is dict:
        stored["model"]["dropout"] = None  # Training alone cuts words at random.
        tokenizer = Tokenizer("pieces", definition=json.dumps(stored))
        tokenizer("")  # This names a missing library or a damaged definition.
        stored = import_module("tokenizers").Tokenizer.from_str(tokenizer.definition).get_vocab()
    lines = isinstance(stored, str)
    tokens, ids = _from_lines(stored, path, first_id, heights) if lines else _unwrap(stored, path)
    if not tokens:
        raise UserError(f"the vocabulary {path} holds no token")
    token, count = Counter(tokens).most_common(1)[0]
    if count > 1:
        raise UserError(f"a token must have one id; {path} lists {token!r} {count} times")
    if ids and first_id is not None:
        raise UserError(f"--first-id is for a plain list of tokens; {path} gives its own ids")
    numbers = ids or range(first_id or 0, (first_id or 0) + len(tokens))
    numbered = ids is not None or first_id is not None
    return VocabularyFile(dict(zip(tokens, numbers, strict=True)), numbered, tokenizer)


def _stored(path: Path) -> Any:
    """Return a file's lists and dicts, or else its text."""
    if (content := read_bounded(path)).startswith((b"PK\x03\x04", b"\x80")):
        return read_saved(path, "its tokens alone, as JSON")
    try:
        text = content.decode("utf-8-sig")
        is_json = path.suffix.lower() == ".json" or re.match(r'\s*[\[{]\s*"[^"\n]*"\s*[:,]', text)
        return json.loads(text) if is_json else text
    except (ValueError, RecursionError) as error:
        form = "UTF-8" if isinstance(error, UnicodeError) else "valid JSON"
        raise UserError(f"the vocabulary {path} is not {form}: {error}") from None


def _from_lines(text: str, path: Path, first_id: int | None, heights: Collection[int]) -> _Entries:
    # Not splitlines(): a token may hold U+0085 or U+2028.
    lines = [line.removesuffix("\r") for line in text.rstrip("\r\n").split("\n")] if text else []
    rows = max(([*filter(None, map(form.fullmatch, lines))] for form in _COLUMNS), key=len)
    if max(len(rows), text.count("\t")) <= len(lines) / 2:
        return lines, None
    if odd := set(lines) - {row[0] for row in rows}:
        raise UserError(f"a line of {path} must be a token and one number; got {min(odd)!r:.80}")
    tokens, numbers = [row["token"] for row in rows], [float(row["number"]) for row in rows]
    if max(numbers) <= 0:  # Scores, as SentencePiece writes them.
        return tokens, None
    # Ids are distinct, and start at 0 or leave no gap. Counts repeat, or are sorted to fall.
    distinct, falling = len(set(numbers)) == len(rows), numbers == sorted(numbers, reverse=True)
    like_ids = 0 in numbers or max(numbers) - min(numbers) < len(rows)
    if distinct and like_ids and not falling and all(row["number"].isdecimal() for row in rows):
        if tokens == [str(row) for row in range(len(rows))] != [row["number"] for row in rows]:
            raise UserError(f"either column of {path} could be the ids; give them as JSON")
        return tokens, [int(number) for number in numbers]
    fairseq = path.match("dict*.txt") and "<unk>" not in tokens and len(rows) not in heights
    tokens = ["<s>", "<pad>", "</s>", "<unk>"] * (fairseq and first_id is None) + tokens
    counted = not distinct or (falling and numbers[0] >= len(rows))
    fits = len(tokens) in heights if heights else fairseq or not distinct
    if first_id is None and not (counted and fits):
        raise UserError(
            f"the numbers in {path} do not settle its ids. If they are counts, give the row of its "
            "first token with --first-id N (or name fairseq's file dict.txt); give ids as JSON"
        )
    return tokens, None


def _unwrap(stored: Any, path: Path) -> _Entries:
    if isinstance(stored, list | tuple) and all(isinstance(token, str) for token in stored):
        return list(stored), None
    items = list(stored.items()) if isinstance(stored, dict) else [(None, None)]
    if all(str(key).isdecimal() and isinstance(token, str) for key, token in items):
        return list(stored.values()), [int(key) for key in stored]
    if all(type(number) is int and number >= 0 for _, number in items):
        ids = list(stored.values())
        if len(set(ids)) < 0.9 * len(ids) or (0 not in ids and max(ids) > 2 * len(ids) + 100):
            raise UserError(f"the numbers in {path} look like counts; give each token's id")
        return list(map(str, stored)), ids
    found = [_unwrap(inner, path) for key, inner in items if _WRAPPER.fullmatch(str(key).lower())]
    if not found:
        raise UserError(
            "a vocabulary must be a list of tokens, or an object from token to id or from id to "
            f"token, alone or under a key such as stoi or word2idx; {path} is none of these"
        )
    pairs = {pair for one, ids in found for pair in zip(one, ids or range(len(one)), strict=True)}
    if len(pairs) > max(len(tokens) for tokens, _ in found):
        raise UserError(f"{path} holds vocabularies that disagree; save the model's own alone")
    return max(found, key=lambda entries: (len(entries[0]), entries[1] is not None))


def choose_reading(
    listed: VocabularyFile, hints: Hints, texts: Sequence[str]
) -> tuple[Tokenize, str, bool]:
    """Return the reading that best fits the texts, its name, and whether it was inferred."""
    runs = Counter(run for text in texts for run in text.split())
    known = {token for token in listed.ids if not _UNKNOWN.fullmatch(token)}
    kinds = [hints.tokenizer] if hints.tokenizer else _kinds(listed, runs)
    if (own := listed.tokenizer) and not kinds:
        fold = str.lower if hints.lowercase else str
        return lambda text: own(fold(text)), "by its tokenizer, with no special token added", False

    def fit(reading: tuple[str, bool]) -> float:
        """Reward the share of each run that is known. Changing a known token counts against."""
        split, total = _reader(listed.ids, *reading, whole=()), 0.0
        for run, count in runs.items():
            tokens = split(run)
            held = sum(len(one) for one in tokens if one in known) / len("".join(tokens) or " ")
            changed = tokens != [run] and run in known
            # Any cutting finds some known tokens by chance, so each further token costs a tenth.
            total += count * (held * 0.9 ** min(len(tokens), 4) - 8 * changed)
        return total

    cases = (False, True) if hints.lowercase is None else (hints.lowercase,)
    kind, lowercase = max(((kind, case) for kind in kinds for case in cases), key=fit)
    name = f"as with --tokenizer {kind} {'--lowercase' if lowercase else '--keep-case'}"
    whole = known if kind in _WORD_RULES and not hints.tokenizer else ()
    name += ", but the vocabulary's own tokens stay whole" if whole else ""
    return _reader(listed.ids, kind, lowercase, whole), name, not hints.tokenizer


def _kinds(listed: VocabularyFile, runs: Counter[str]) -> list[str]:
    """Name the ways of splitting that the vocabulary allows, from the one that changes least."""
    ordinary = [token for token in listed.ids if not _SPECIAL.fullmatch(token)]
    pieces = [token for token in ordinary if _PIECE.fullmatch(token)]
    has_pieces = len(pieces) > 0.02 * len(ordinary) or "▁" in pieces
    if has_pieces and sum(runs[piece] for piece in pieces) >= 0.005 * runs.total():
        return ["whitespace"]
    if listed.tokenizer:
        return []
    if has_pieces and sum(piece.startswith("##") for piece in pieces) > len(pieces) / 2:
        return ["wordpiece"]
    if has_pieces:
        raise UserError(
            f"the vocabulary lists pieces of words, such as {pieces[-1]!r}, and not the rules "
            "that cut text into them. Give the model's tokenizer.json as --vocabulary, or text "
            "that its tokenizer has cut, with spaces between the pieces"
        )
    if sum(len(token) <= 1 for token in ordinary) > 0.9 * len(ordinary):
        return ["characters"] if " " in ordinary else ["whitespace", "characters"]
    # Only splitting at spaces leaves tokens such as "cat," in a vocabulary.
    joined = sum(token[:-1].isalpha() and token[-1] in ",;?!" for token in ordinary)
    return ["whitespace"] if joined > 0.005 * len(ordinary) else ["whitespace", *_WORD_RULES]


def _reader(ids: Mapping[str, int], kind: str, lowercase: bool, whole: Collection[str]) -> Tokenize:
    """Split each run between spaces, but for special tokens and those that stay ``whole``."""
    specials = dict.fromkeys(filter(_SPECIAL.fullmatch, ids))
    bracketed = "|".join(re.escape(one) for one in specials if one[0] in "<[")
    marks = re.compile(f"({bracketed})" if bracketed and kind != "whitespace" else "(?!)")
    treebank = import_module("nltk").NLTKWordTokenizer()
    rules: dict[str, Tokenize] = {"whitespace": str.split, "characters": list}
    rules |= {"tweet": Tokenizer("tweet", lowercase), "treebank": treebank.tokenize}
    rules["punctuation"] = re.compile(r"(?<=\w)'\w+|" * ("'s" in ids) + r"\w+|\S").findall
    rule = rules.get(kind) or _wordpiece(ids, lowercase)

    @cache
    def split(part: str) -> list[str]:
        folded = part.lower() if lowercase else part
        if part in specials or (_UNKNOWN.fullmatch(part) and kind != "characters"):
            return [part]
        return [folded] if folded in whole else rule(part if kind == "tweet" else folded)

    def tokenize(text: str) -> list[str]:
        runs = [text] if kind == "characters" else text.split()
        return [token for run in runs for part in marks.split(run) for token in split(part)]

    return tokenize


def _wordpiece(ids: Mapping[str, int], lowercase: bool) -> Tokenize:
    """BERT's rule: cut at punctuation, then take the longest known piece again and again."""
    model: dict[str, Any] = {"type": "WordPiece", "vocab": {"[UNK]": 2**31, **ids}}
    model |= {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model["max_input_chars_per_word"] = 100
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "lowercase": lowercase}
    steps = {"model": model, "normalizer": {"type": "BertNormalizer", **cleaning}}
    steps["pre_tokenizer"] = {"type": "BertPreTokenizer"}
    return Tokenizer("pieces", definition=json.dumps(steps))
