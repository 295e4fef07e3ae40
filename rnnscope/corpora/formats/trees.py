"""Bracketed trees as labelled texts: the root's label, and the words at the leaves."""

import re
from collections.abc import Iterator

from .options import Reading, excerpt
from .records import Record

# Only ASCII spaces part tokens: the Stanford Sentiment Treebank has no-break spaces in its words.
_LEAF = re.compile(r"\([^\s()]++\s++([^\s()][^()]*+)\)", re.ASCII)
_ROOT = re.compile(r"[(\s]++([^\s()]++)", re.ASCII)
_LINE = re.compile(r"(?:\s*+\([^\s()]*+(?: [^\s()]++(?=\)))?+\)*+)++\s*+", re.ASCII)
_NESTED = re.compile(r"\([^\s()]++\s++\([^\s()]++ [^\s()]++\)", re.ASCII)
_NODE = re.compile(r"\(\s*+[^\s()]*+|[\s)]", re.ASCII)


def look_like_trees(lines: list[str]) -> bool:
    """Whether most lines are parts of trees such as ``(3 (2 runs) (2 long))``."""
    fitting = sum(bool(_LINE.fullmatch(line)) for line in lines)
    return fitting > len(lines) / 2 and bool(_NESTED.search("\n".join(lines)))


def read_trees(text: str, reading: Reading) -> list[Record]:
    """Return one record for each tree. A tree may go on over indented lines."""
    if reading.layout is None:
        reading.notes.append(
            "inferred: these are trees, so the leaves are the text and the root gives the label; "
            "see --format lines"
        )
    records = []
    for number, tree in _trees(text):
        root, words = _ROOT.match(tree), _LEAF.findall(tree)
        if root and words and _is_whole(tree) and not _NODE.sub("", _LEAF.sub("()", tree)):
            records.append(Record(number, " ".join(map(str.strip, words)), root[1]))
        else:
            reading.reject(number, f"{excerpt(tree)} is not one whole tree")
    return records


def _trees(text: str) -> Iterator[tuple[int, str]]:
    start, lines, depth = 0, list[str](), 0
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if lines and (depth <= 0 or line[0] not in " \t)"):
            yield start, " ".join(lines)
            lines, depth = [], 0
        start = start if lines else number
        lines.append(line.strip())
        depth += line.count("(") - line.count(")")
    if lines:
        yield start, " ".join(lines)


def _is_whole(tree: str) -> bool:
    """Whether the first bracket is closed by the last character."""
    depth = 0
    for bracket in re.finditer(r"[()]", tree):
        depth += 1 if bracket[0] == "(" else -1
        if depth <= 0:
            return depth == 0 and bracket.end() == len(tree)
    return False
