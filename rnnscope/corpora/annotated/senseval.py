"""Senseval's lexical-sample XML, with its answers inline or in a key.

No DTD or other external entity is ever opened. A named entity is looked up in a fixed table, and
one that the file declares itself may be only a short plain text.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from html.entities import html5
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.parsers import expat

from rnnscope.errors import UserError

from ..formats.decoding import read_text
from ..formats.options import Reading, excerpt
from .base import Example, Format, archive_at, files_in, head

LONGEST_ENTITY = 32

_PATTERNS = ("*.xml", "*.pos")
_ARCHIVED = "*.pos"
_DECLARED = re.compile(r"<\?xml[^>]*encoding=[\"'](?!(?i:utf))([\w.-]+)")
# The British National Corpus's own entities, and the markup that Senseval left in its text.
_BNC_ENTITIES = {"bquo": '"', "equo": '"', "rehy": "-", "ft": "'", "ins": '"'}
_BNC_MARKUP = re.compile(
    r"\[/?(?:p|pb|hi|head|ptr|div\d|caption|item|list|label|u|l|gap|corr|sic|unclear|quote|pause"
    r"|loc|shift|poem|vocal|note|sp|spkr|bibl)\]"
)


@dataclass
class _Instance:
    line: int
    name: str
    item: str
    words: list[str] = field(default_factory=list)
    heads: list[int] = field(default_factory=list)
    senses: list[str] = field(default_factory=list)


class _Collector:
    """Turns the XML parser's events into instances."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.instances: list[_Instance] = []
        self.unknown_entities: list[int] = []
        self.item = ""
        self.inside: Counter[str] = Counter()
        self.text: list[str] = []
        self.parser = parser = expat.ParserCreate()
        parser.SetParamEntityParsing(expat.XML_PARAM_ENTITY_PARSING_NEVER)
        parser.UseForeignDTD(True)  # So that an undeclared entity is reported, and not an error.
        parser.specified_attributes = True
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.text.append
        parser.EntityDeclHandler, parser.SkippedEntityHandler = self.declare, self.look_up

    def collect(self, text: str) -> list[_Instance]:
        try:
            self.parser.Parse(text, True)
        except expat.ExpatError as error:
            cause = f"this is not well-formed XML ({expat.ErrorString(error.code)})"
            raise self.reading.error(cause, error.lineno) from None
        self.reading.remark("unknown entities were read as their names", self.unknown_entities)
        return self.instances

    def start(self, element: str, attributes: Mapping[str, str]) -> None:
        self._end_text()
        if element == "lexelt":
            self.item = self._required(element, "item", attributes)
        elif element == "instance":
            self._require_place(element, "lexelt")
            name = self._required(element, "id", attributes)
            self.instances.append(_Instance(self.parser.CurrentLineNumber, name, self.item))
        elif element == "answer":
            self._require_place(element, "instance")
            self.instances[-1].senses += attributes.get("senseid", "").split()
        elif element == "context":
            self._require_place(element, "instance")
        elif element == "head":
            self._require_place(element, "context")
            self.instances[-1].heads.append(len(self.instances[-1].words))
        self.inside[element] += 1

    def end(self, element: str) -> None:
        self._end_text()
        self.inside[element] -= 1
        if element == "head" and self.instances[-1].heads[-1] == len(self.instances[-1].words):
            raise self._error("the <head> holds no word")

    def declare(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if is_parameter or value is None or len(value) > LONGEST_ENTITY or re.search("[&<]", value):
            raise self._error(
                f"an entity may stand only for plain text of at most {LONGEST_ENTITY} characters, "
                f"never for a file, markup or another entity; {excerpt(name)} does not"
            )

    def look_up(self, name: str, _: bool) -> None:
        known = _BNC_ENTITIES.get(name) or html5.get(f"{name};")
        if not known:
            self.unknown_entities.append(self.parser.CurrentLineNumber)
        self.text.append(known or f" {name} ")

    def _end_text(self) -> None:
        text = "".join(self.text)
        self.text.clear()
        if self.inside["context"] and text.strip():
            self.instances[-1].words += text.split() if self.inside["wf"] else _tokens(text)

    def _require_place(self, element: str, parent: str) -> None:
        if not self.inside[parent] or self.inside[element]:
            raise self._error(f"<{element}> belongs inside <{parent}>, and not inside its own kind")

    def _required(self, element: str, name: str, attributes: Mapping[str, str]) -> str:
        if not attributes.get(name, "").strip():
            raise self._error(f"<{element}> needs the attribute {name}")
        return attributes[name].strip()

    def _error(self, cause: str) -> UserError:
        return self.reading.error(cause, self.parser.CurrentLineNumber)


def _parse(text: str, reading: Reading) -> Iterator[tuple[str, Any, Any]]:
    """Yield ((words, target, item, id), senses) for each instance, answered inline or in a key."""
    instances = _Collector(reading).collect(text)
    lacks_answers = reading.needs_labels and not all(one.senses for one in instances)
    key_file = _key_beside(Path(reading.name)) if lacks_answers else None
    key = _read_key(key_file, Path(reading.name)) if key_file else {}
    if key_file:
        reading.notes.append(f"answers were read from {key_file.name}")
    for one in instances:
        if not one.heads:
            raise reading.error(f"the instance {excerpt(one.name)} has no <head>", one.line)
        senses = one.senses or key.get((one.item, one.name)) or key.get(("", one.name), [])
        if reading.needs_labels and not senses:
            where = f"no line in {key_file.name}" if key_file else "no single .key file beside it"
            raise reading.error(
                f"the instance {excerpt(one.name)} has no <answer>, and {where}", one.line
            )
        given = (tuple(one.words), one.heads[0], one.item, one.name)
        yield " ".join(one.words), given, tuple(dict.fromkeys(senses))
    several = [one.line for one in instances if len(one.heads) > 1]
    reading.remark("instances with several heads were read at the first", several)


def _key_beside(file: Path) -> Path | None:
    keys = files_in(file.parent, ["*.key"]) if file.is_file() else []
    keys = [key for key in keys if key.stem == file.stem] or keys
    return keys[0] if len(keys) == 1 else None


def _read_key(path: Path, xml: Path) -> dict[tuple[str, str], list[str]]:
    """Read lines of ``item instance sense... !! comment``.

    Senseval-2's key spells items unlike its XML, so an id that only one item has serves alone.
    """
    key: dict[tuple[str, str], list[str]] = {}
    for number, line in enumerate(read_text(path, _declared_encoding(xml)).split("\n"), start=1):
        if not (columns := line.partition("!!")[0].split()):
            continue
        if len(columns) < 3:
            raise Reading(str(path)).error(
                f"a key's line needs an item, an instance and a sense; got {excerpt(line)}", number
            )
        key.setdefault((columns[0], columns[1]), []).extend(columns[2:])
    uses = Counter(name for _, name in key)
    return key | {("", name): senses for (_, name), senses in key.items() if uses[name] == 1}


def _tokens(text: str) -> list[str]:
    from nltk.tokenize import wordpunct_tokenize

    return wordpunct_tokenize(_BNC_MARKUP.sub(" ", text))


def _declared_encoding(file: Path) -> str | None:
    """The encoding that the file declares, unless it is one that is recognised anyway."""
    if not (found := _DECLARED.match(" ".join(head(file)))):
        return None
    try:
        return codecs.lookup(found[1]).name
    except LookupError:
        cause = f"the declared encoding {found[1]} is not known; give --encoding"
        raise Reading(str(file)).error(cause, 1) from None


def _recognises(path: Path) -> bool:
    text = "".join(head(path, _PATTERNS)).lstrip()
    return (text.startswith("<") and "<lexelt" in text) or bool(archive_at(path, _ARCHIVED))


def _count(examples: Sequence[Example]) -> dict[str, Any]:
    return {
        "tokens": sum(len(given[0]) for given, _ in examples),
        "items": len({given[2] for given, _ in examples}),
        "instances_with_several_answers": sum(len(senses) > 1 for _, senses in examples),
        "labels": Counter(sense for _, senses in examples for sense in senses),
    }


def _write(examples: Sequence[Example]) -> str:
    lines = ["<corpus>"]
    numbered = enumerate(examples, start=1)
    for item, group in groupby(numbered, key=lambda row: _item(*row[1][0])):
        lines.append(f'<lexelt item="{escape(item)}">')
        for number, ((words, target, _, name), senses) in group:
            name = escape(name or str(number))
            forms = [f"<wf>{escape(word, quote=False)}</wf>" for word in words]
            forms[target] = f"<head>{forms[target]}</head>"
            lines.append(f'<instance id="{name}">')
            lines += [f'<answer instance="{name}" senseid="{escape(one)}"/>' for one in senses]
            lines += [f"<context>{' '.join(forms)}</context>", "</instance>"]
        lines.append("</lexelt>")
    return "\n".join([*lines, "</corpus>\n"])


def _item(words: Sequence[str], target: int, item: str, _: str) -> str:
    return item or words[target].lower()


def _from_words(words: Sequence[str]) -> tuple[tuple[str, ...], int, str, str]:
    marked = re.fullmatch(r"(.*?)<head>(.*?)</head>(.*)", " ".join(words))
    before, target, after = (part.split() for part in marked.groups()) if marked else ([], [], [])
    if not target or "<head>" in after:
        raise UserError(
            "mark the word to disambiguate, only one, as in 'a <head>hard</head> question'; "
            f"got {excerpt(' '.join(words))}"
        )
    return (*before, *target, *after), len(before), "", ""


FORMAT = Format(
    task="word-sense",
    title="Senseval lexical-sample XML",
    rows="instances",
    sets=("senseval_4words", "senseval2_lexsample"),
    recognises=_recognises,
    patterns=_PATTERNS,
    archived=_ARCHIVED,
    parse=_parse,
    declared=_declared_encoding,
    count=_count,
    write=_write,
    from_words=_from_words,
)
