"""The built-in corpus: sentences from the docstrings of ten libraries, labelled by library.

The sources are parsed and never imported. Files are visited in the order of their names' hashes
until a library has enough sentences, so the corpus depends on the installed versions alone.
"""

import ast
import contextlib
import hashlib
import importlib.util
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.files import cache_folder, write_atomically
from rnnscope_core.results import Progress, silent

from ..corpus import Labelled

BUILT_IN = "docstrings"
LIBRARIES = (
    *("matplotlib", "mpmath", "networkx", "nltk", "numpy"),
    *("rich", "scipy", "sklearn", "sympy", "torch"),
)
MAX_PER_LIBRARY = 2500

_VERSION = 1
_MAX_PER_FILE = 150
_WORDS = range(5, 41)
_SKIPPED_FOLDERS = {"tests", "test", "testing", "externals", "_external", "_vendor", "vendor"}
_NOT_PROSE = re.compile(r">>>|\.\.|[-=~^*+#|$@]|:\w[^:`]*:(?!`)|[\w*, ]+ :( |$)|\w+:$")
_ARGUMENT = re.compile(r"[\w*]+ \(.*?\): ")
_MARKUP = re.compile(r":[\w:]+:(?=`)|`+~?|\*\*| ?\[\w+\]_")
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!e\.g\.)(?<!i\.e\.) (?=[A-Z])")
_PLAIN_WORD = re.compile(r"\(?[A-Za-z][A-Za-z'-]*\)?[,.;:?!]?")


def docstring_corpus(progress: Progress = silent) -> Labelled:
    """Return the corpus, from the cache if it was built for these versions of the libraries."""
    import importlib.metadata

    versions = {
        library: importlib.metadata.version(library.replace("sklearn", "scikit-learn"))
        for library in LIBRARIES
    }
    key = hashlib.sha256(json.dumps([_VERSION, versions]).encode()).hexdigest()[:16]
    path = cache_folder() / f"docstrings-{key}.json"
    try:
        sentences = dict(json.loads(path.read_bytes())["sentences"])
    except (OSError, ValueError, KeyError, TypeError):
        sentences = _collect(progress)
        with contextlib.suppress(OSError):  # A read-only cache only costs time.
            stored = {"version": _VERSION, "libraries": versions, "sentences": sentences}
            write_atomically(path, json.dumps(stored))
    return Labelled(
        tuple(sentences),
        tuple(sentences.values()),
        name=BUILT_IN,
        remark="built in: sentences from the installed libraries' docstrings",
    )


def sentences_in(source: str | bytes) -> Iterator[str]:
    """Yield the prose sentences of a module's docstrings, without examples, fields or markup.

    >>> list(sentences_in('"Return the ``rank`` of a matrix. See above."'))
    ['Return the rank of a matrix.']
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Other people's invalid escapes.
        try:
            module = ast.parse(source)
        except (SyntaxError, ValueError):
            return
    for docstring in _docstrings(module):
        for paragraph in _paragraphs(docstring):
            for sentence in _SENTENCE_END.split(" ".join(_MARKUP.sub("", paragraph).split())):
                if _is_prose(sentence):
                    yield sentence


def _collect(progress: Progress) -> dict[str, str]:
    """Map each distinct sentence to the first library that has it."""
    sentences: dict[str, str] = {}
    for done, library in enumerate(LIBRARIES):
        progress("reading docstrings", done, len(LIBRARIES))
        full = len(sentences) + MAX_PER_LIBRARY
        for path in _source_files(library):
            source = path.read_bytes()
            if b'"""' not in source:
                continue
            new = [one for one in dict.fromkeys(sentences_in(source)) if one not in sentences]
            sentences |= dict.fromkeys(new[: min(_MAX_PER_FILE, full - len(sentences))], library)
            if len(sentences) == full:
                break
    progress("reading docstrings", len(LIBRARIES), len(LIBRARIES))
    return sentences


def _source_files(library: str) -> list[Path]:
    found = importlib.util.find_spec(library)
    if found is None or found.origin is None:
        raise UserError(f"the built-in corpus needs {library} installed; or give --data")
    root = Path(found.origin).parent
    names = [
        path.relative_to(root)
        for path in root.rglob("*.py")
        # torch's internals are mostly code: much to parse for few sentences.
        if library != "torch" or not path.relative_to(root).parts[0].startswith("_")
    ]
    names = [name for name in names if _SKIPPED_FOLDERS.isdisjoint(name.parts)]
    names.sort(key=lambda name: hashlib.sha256(name.as_posix().encode()).digest())
    return [root / name for name in names]


def _docstrings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        yield ast.get_docstring(node) or ""
        for child in node.body:
            yield from _docstrings(child)


def _paragraphs(docstring: str) -> Iterator[str]:
    for block in re.split(r"\n\s*\n", docstring):
        lines: list[str] = []
        for line in map(str.strip, block.partition(">>>")[0].split("\n")):
            argument = _ARGUMENT.match(line)
            if argument or _NOT_PROSE.match(line):
                yield " ".join(lines)
                lines = [line[argument.end() :]] if argument else []
            else:
                lines.append(line)
        yield " ".join(lines)


def _is_prose(sentence: str) -> bool:
    words = sentence.split()
    return (
        len(words) in _WORDS
        and sentence[0].isupper()
        and sentence[-1] in ".?!"
        and not any(sign in sentence for sign in ("\\", "://", "@"))
        and sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words) >= 0.8 * len(words)
    )
