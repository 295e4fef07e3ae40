"""Penn Treebank brackets. Nothing here recurses, so no tree can exhaust Python's stack."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..formats.options import Reading, excerpt
from .base import Annotated, Example, Format, archive_at, head

MAX_NESTING = 1000
# The parser's limit, checked here so that the refusal comes at once and with its line.
MAX_WORDS = 400

_ENDINGS = (".mrg", ".ptb", ".trees")
_PATTERNS = (
    *(f"*{ending}" for ending in _ENDINGS),
    *("*/*.mrg", "train.txt", "dev.txt", "valid.txt", "test.txt"),
)
_ARCHIVED = "*.mrg"
_TOKEN = re.compile(r"[()]|[^ \t\f()]+")
_START = re.compile(r"\s*+(?:\(\s*+[^\s()]*+\s*+){2}(?:\(|[^\s()]++\s*+\))")
# Comments, and the banner at the head of each file of the published treebank.
_REMARKS = ("#", "*x*")
_WRAPPERS = ("", "TOP", "ROOT")
_FUNCTION = re.compile(r"(?<=[^-=|])[-=|].*")
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "_"})
_FILES_TO_SPLIT_BY = 20


@dataclass
class _Open:
    """A bracket that has not closed yet."""

    line: int
    start: int
    place: int
    label: str = ""
    holds_word: bool = False
    holds_brackets: bool = False


@dataclass
class _Tree:
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    brackets: list[tuple[int, int, str] | None] = field(default_factory=list)


def _keyed(corpus: Annotated) -> Annotated:
    """With 20 files or more, a split keeps each file whole. With fewer, it divides the trees."""
    if len(set(corpus.texts)) >= _FILES_TO_SPLIT_BY:
        return corpus
    return replace(corpus, texts=tuple(" ".join(words) for words, _ in corpus.examples))


def _parse(text: str, reading: Reading) -> Iterator[tuple[str, Any, Any]]:
    """Yield (words, (tags, brackets)) for each tree. A bracket is (start, stop, label)."""
    stack: list[_Open] = []
    tree, wordless = _Tree(), []
    for number, line in enumerate(text.split("\n"), start=1):
        if not stack and line.lstrip().startswith(_REMARKS):
            continue
        for token in _TOKEN.findall(line):
            if token == "(":
                _open(stack, tree, number, reading)
            elif not stack:
                raise reading.error(f"{excerpt(token)} stands outside every tree", number)
            elif token != ")":
                _read_word(token, stack[-1], tree, number, reading)
            else:
                closed = stack.pop()
                _close(closed, tree, reading, is_outer=not stack)
                if stack:
                    continue
                if len(tree.words) > MAX_WORDS:
                    raise reading.error(
                        f"a tree may have {MAX_WORDS} words; this has {len(tree.words):,}",
                        closed.line,
                    )
                if tree.words:
                    answer = tuple(tree.tags), tuple(filter(None, tree.brackets))
                    yield Path(reading.name).name, tuple(tree.words), answer
                else:
                    wordless.append(closed.line)
                tree = _Tree()
    if stack:
        raise reading.error("the tree that opens here is never closed", stack[0].line)
    reading.remark("trees that hold only traces were left out", wordless)


def _open(stack: list[_Open], tree: _Tree, line: int, reading: Reading) -> None:
    if len(stack) == MAX_NESTING:
        raise reading.error(f"brackets are nested past the limit of {MAX_NESTING:,}", line)
    if stack:
        parent = stack[-1]
        if parent.holds_word:
            raise reading.error(f"the bracket {excerpt(parent.label)} must close at its word", line)
        if len(stack) > 1 and parent.label in _WRAPPERS:
            raise reading.error(
                "a bracket inside a tree needs a phrase's label; is the tree that opens at line "
                f"{stack[0].line} short of a )?",
                parent.line,
            )
        parent.holds_brackets = True
    stack.append(_Open(line, len(tree.words), len(tree.brackets)))
    tree.brackets.append(None)


def _read_word(token: str, bracket: _Open, tree: _Tree, line: int, reading: Reading) -> None:
    if bracket.holds_word or bracket.holds_brackets:
        raise reading.error(
            f"each word needs a bracket and a tag of its own, as in (NN dog); got {excerpt(token)}",
            line,
        )
    if not bracket.label:
        bracket.label = token
        return
    bracket.holds_word = True
    if bracket.label != "-NONE-":
        tree.words.append(token)
        tree.tags.append(bracket.label)


def _close(bracket: _Open, tree: _Tree, reading: Reading, *, is_outer: bool) -> None:
    if not (bracket.holds_word or bracket.holds_brackets):
        raise reading.error(f"the bracket {excerpt(f'({bracket.label})')} is empty", bracket.line)
    is_wrapper = is_outer and bracket.label in _WRAPPERS
    if bracket.holds_brackets and bracket.start < len(tree.words) and not is_wrapper:
        label = _FUNCTION.sub("", bracket.label)
        tree.brackets[bracket.place] = (bracket.start, len(tree.words), label)


def _recognises(path: Path) -> bool:
    lines = head(path, _PATTERNS)
    text = " ".join(line.strip() for line in lines if not line.startswith(_REMARKS))
    return path.suffix in _ENDINGS or bool(_START.match(text) or archive_at(path, _ARCHIVED))


def _count(examples: Sequence[Example]) -> dict[str, Any]:
    labels = Counter(label for _, (_, brackets) in examples for _, _, label in brackets)
    tokens = sum(len(words) for words, _ in examples)
    return {"tokens": tokens, "phrases": labels.total(), "labels": labels}


def _write(examples: Sequence[Example]) -> str:
    lines = []
    for words, (tags, brackets) in examples:
        parts = [
            f"({tag} {word.translate(_ESCAPES)})" for tag, word in zip(tags, words, strict=True)
        ]
        for start, stop, label in reversed(brackets):
            parts[start] = f"({label} {parts[start]}"
            parts[stop - 1] += ")"
        lines.append(f"(TOP {' '.join(parts)})\n")
    return "".join(lines)


def _from_words(words: Sequence[str]) -> tuple[str, ...]:
    """Spell one sentence's tokens as the treebank does: its quotes, brackets and abbreviations."""
    text = re.sub(r'"([^"]*)"', r"`` \1 ''", " ".join(words).replace("’", "'"))
    text = re.sub(r"(?<=[A-Za-z]) \.(?= \W*\w)", ".", text)
    text = re.sub(r"\b([A-Z]\.) (?=[A-Z]\.)", r"\1", text)
    return tuple(word.translate(_ESCAPES) for word in text.split())


FORMAT = Format(
    task="constituency",
    title="Penn Treebank brackets",
    rows="trees",
    sets=("ptb_sample",),
    recognises=_recognises,
    patterns=_PATTERNS,
    archived=_ARCHIVED,
    parse=_parse,
    finish=_keyed,
    count=_count,
    write=_write,
    from_words=_from_words,
)
