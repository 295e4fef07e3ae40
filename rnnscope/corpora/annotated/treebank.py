"""Penn Treebank brackets. Nothing here recurses, so no tree can exhaust Python's stack."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..corpus import Annotated, Example
from ..formats.options import FileReader, excerpt
from .base import Counts, Format, Keyed, head

MAX_NESTING = 1000
# The parser's limit, checked here so that the refusal comes at once and with its line.
MAX_WORDS = 400

_ENDINGS = (".mrg", ".ptb", ".trees")
_TOKEN = re.compile(r"[()]|[^ \t\f()]+")
_START = re.compile(r"\s*+(?:\(\s*+[^\s()]*+\s*+){2}(?:\(|[^\s()]++\s*+\))")
# Comments, and the banner at the head of each file of the published treebank.
_REMARKS = ("#", "*x*")
_WRAPPERS = ("", "TOP", "ROOT")
_FUNCTION = re.compile(r"(?<=[^-=|])[-=|].*")
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "_"})
_FILES_TO_SPLIT_BY = 20


class Treebank(Format):
    """An example is (words, (tags, brackets)), and a bracket is (start, stop, label)."""

    task = "constituency"
    title = "Penn Treebank brackets"
    rows = "trees"
    sets = ("ptb_sample",)
    patterns = (
        *(f"*{ending}" for ending in _ENDINGS),
        *("*/*.mrg", "train.txt", "dev.txt", "valid.txt", "test.txt"),
    )
    archived = "*.mrg"

    def recognises(self, path: Path) -> bool:
        lines = head(path, self.patterns)
        text = " ".join(line.strip() for line in lines if not line.startswith(_REMARKS))
        return path.suffix in _ENDINGS or bool(_START.match(text) or self._archive_at(path))

    def read(self, path: Path, encoding: str | None, **options: Any) -> Annotated:
        """With 20 files or more, a split keeps each file whole. With fewer, it divides trees."""
        corpus = super().read(path, encoding, **options)
        if len(set(corpus.texts)) >= _FILES_TO_SPLIT_BY:
            return corpus
        return replace(corpus, texts=tuple(" ".join(words) for words, _ in corpus.examples))

    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        wordless = []
        for tree in _trees(text, reader):
            leaves = [one for one in tree if one.word and one.start < one.stop]
            if len(leaves) > MAX_WORDS:
                cause = f"a tree may have {MAX_WORDS} words; this has {len(leaves):,}"
                raise reader.error(cause, tree[0].line)
            if not leaves:
                wordless.append(tree[0].line)
                continue
            inner = tree[1:] if tree[0].label in _WRAPPERS else tree
            phrases = [one for one in inner if one.has_brackets and one.start < one.stop]
            spans = tuple((one.start, one.stop, _FUNCTION.sub("", one.label)) for one in phrases)
            words, tags = zip(*((one.word, one.label) for one in leaves), strict=True)
            yield Path(reader.name).name, words, (tags, spans)
        reader.remark("trees that hold only traces were left out", wordless)

    def count(self, examples: Sequence[Example]) -> Counts:
        labels = Counter(label for _, (_, brackets) in examples for _, _, label in brackets)
        tokens = sum(len(words) for words, _ in examples)
        return {"tokens": tokens, "phrases": labels.total(), "labels": labels}

    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
        for words, (tags, brackets) in examples:
            leaves = zip(tags, words, strict=True)
            parts = [f"({tag} {word.translate(_ESCAPES)})" for tag, word in leaves]
            for start, stop, label in reversed(brackets):
                parts[start] = f"({label} {parts[start]}"
                parts[stop - 1] += ")"
            yield f"(TOP {' '.join(parts)})"

    def from_words(self, words: Sequence[str]) -> tuple[object, ...]:
        """Spell one sentence's tokens as the treebank does: quotes, brackets and abbreviations."""
        text = re.sub(r'"([^"]*)"', r"`` \1 ''", " ".join(words).replace("’", "'"))
        text = re.sub(r"(?<=[A-Za-z]) \.(?= \W*\w)", ".", text)
        text = re.sub(r"\b([A-Z]\.) (?=[A-Z]\.)", r"\1", text)
        return tuple(word.translate(_ESCAPES) for word in text.split())


@dataclass
class _Bracket:
    """A tag with its word, or a phrase. ``start`` and ``stop`` count its tree's words."""

    line: int
    start: int
    stop: int = 0
    label: str = ""
    word: str = ""
    has_brackets: bool = False


def _trees(text: str, reader: FileReader) -> Iterator[list[_Bracket]]:
    """Yield each tree's brackets, in the order in which they open."""
    tree: list[_Bracket] = []
    stack: list[_Bracket] = []
    length = 0
    for number, line in enumerate(text.split("\n"), start=1):
        if not stack and line.lstrip().startswith(_REMARKS):
            continue
        for token in _TOKEN.findall(line):
            if token == "(":
                tree.append(_Bracket(number, length))
                _open(tree[-1], stack, reader)
            elif not stack:
                raise reader.error(f"{excerpt(token)} stands outside every tree", number)
            elif token == ")":
                last = stack.pop()
                if not (last.word or last.has_brackets):
                    cause = f"the bracket {excerpt(f'({last.label})')} is empty"
                    raise reader.error(cause, last.line)
                last.stop = length
                if not stack:
                    yield tree
                    tree, length = [], 0
            elif stack[-1].word or stack[-1].has_brackets:
                rule = "each word needs a bracket and a tag of its own, as in (NN dog)"
                raise reader.error(f"{rule}; got {excerpt(token)}", number)
            elif stack[-1].label:
                stack[-1].word = token
                length += stack[-1].label != "-NONE-"
            else:
                stack[-1].label = token
    if stack:
        raise reader.error("the tree that opens here is never closed", stack[0].line)


def _open(bracket: _Bracket, stack: list[_Bracket], reader: FileReader) -> None:
    if len(stack) == MAX_NESTING:
        raise reader.error(f"brackets are nested past the limit of {MAX_NESTING:,}", bracket.line)
    if stack:
        parent = stack[-1]
        if parent.word:
            cause = f"the bracket {excerpt(parent.label)} must close at its word"
            raise reader.error(cause, bracket.line)
        if len(stack) > 1 and parent.label in _WRAPPERS:
            raise reader.error(
                "a bracket inside a tree needs a phrase's label; is the tree that opens at line "
                f"{stack[0].line} short of a )?",
                parent.line,
            )
        parent.has_brackets = True
    stack.append(bracket)
