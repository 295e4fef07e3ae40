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
from xml.parsers import expat

from rnnscope.errors import UserError

from ..corpus import Example
from ..formats.decoding import read_text
from ..formats.options import FileReader, excerpt
from .base import Counts, Format, Keyed, files_in, head

LONGEST_ENTITY = 32

_PARENTS = {"instance": "lexelt", "answer": "instance", "context": "instance", "head": "context"}
_REQUIRED = {"lexelt": "item", "instance": "id"}
_DECLARED = re.compile(r"<\?xml[^>]*encoding=[\"'](?!(?i:utf))([\w.-]+)")
# The British National Corpus's own entities, and the markup that Senseval left in its text.
_BNC_ENTITIES = {"bquo": '"', "equo": '"', "rehy": "-", "ft": "'", "ins": '"'}
_BNC_MARKUP = re.compile(
    r"\[/?(?:p|pb|hi|head|ptr|div\d|caption|item|list|label|u|l|gap|corr|sic|unclear|quote|pause"
    r"|loc|shift|poem|vocal|note|sp|spkr|bibl)\]"
)


class Senseval(Format):
    """An example is ((words, target, item, id), senses), answered inline or in a key."""

    task = "word-sense"
    title = "Senseval lexical-sample XML"
    rows = "instances"
    sets = ("senseval_4words", "senseval2_lexsample")
    patterns = ("*.xml", "*.pos")
    archived = "*.pos"

    def recognises(self, path: Path) -> bool:
        text = "".join(head(path, self.patterns)).lstrip()
        return (text.startswith("<") and "<lexelt" in text) or bool(self._archive_at(path))

    def declared_encoding(self, file: Path) -> str | None:
        if not (found := _DECLARED.match(" ".join(head(file)))):
            return None
        try:
            return codecs.lookup(found[1]).name
        except LookupError:
            cause = f"the declared encoding {found[1]} is not known; give --encoding"
            raise FileReader(str(file)).error(cause, 1) from None

    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        instances, file = _Collector(reader).collect(text), Path(reader.name)
        key, lack = {}, "no single .key file beside it"
        if reader.needs_labels and file.is_file() and not all(one.senses for one in instances):
            keys = files_in(file.parent, ["*.key"])
            keys = [one for one in keys if one.stem == file.stem] or keys
            if len(keys) == 1:
                key = _read_key(keys[0], self.declared_encoding(file))
                lack = f"no line in {keys[0].name}"
                reader.notes.append(f"answers were read from {keys[0].name}")
        for one in instances:
            if not one.heads:
                raise reader.error(f"the instance {excerpt(one.name)} has no <head>", one.line)
            senses = one.senses or key.get((one.item, one.name)) or key.get(("", one.name), [])
            if reader.needs_labels and not senses:
                cause = f"the instance {excerpt(one.name)} has no <answer>, and {lack}"
                raise reader.error(cause, one.line)
            given = (tuple(one.words), one.heads[0], one.item, one.name)
            yield " ".join(one.words), given, tuple(dict.fromkeys(senses))
        several = [one.line for one in instances if len(one.heads) > 1]
        reader.remark("instances with several heads were read at the first", several)

    def count(self, examples: Sequence[Example]) -> Counts:
        return {
            "tokens": sum(len(given[0]) for given, _ in examples),
            "items": len({given[2] for given, _ in examples}),
            "instances_with_several_answers": sum(len(senses) > 1 for _, senses in examples),
            "labels": Counter(sense for _, senses in examples for sense in senses),
        }

    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
        items = [item or words[target].lower() for (words, target, item, _), _ in examples]
        yield "<corpus>"
        for item, rows in groupby(range(len(examples)), key=items.__getitem__):
            yield f'<lexelt item="{escape(item)}">'
            for row in rows:
                (words, target, _, name), senses = examples[row]
                name = escape(name or str(row + 1))
                forms = [f"<wf>{escape(word, quote=False)}</wf>" for word in words]
                forms[target] = f"<head>{forms[target]}</head>"
                yield f'<instance id="{name}">'
                yield from (f'<answer instance="{name}" senseid="{escape(x)}"/>' for x in senses)
                yield f"<context>{' '.join(forms)}</context>"
                yield "</instance>"
            yield "</lexelt>"
        yield "</corpus>"

    def from_words(self, words: Sequence[str]) -> tuple[object, ...]:
        marked = re.fullmatch(r"(.*?)<head>(.*?)</head>(.*)", " ".join(words))
        before, target, after = map(str.split, marked.groups()) if marked else ([], [], [])
        if not target or "<head>" in after:
            raise UserError(
                "mark the word to disambiguate, only one, as in 'a <head>hard</head> question'; "
                f"got {excerpt(' '.join(words))}"
            )
        return (*before, *target, *after), len(before), "", ""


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

    def __init__(self, reader: FileReader) -> None:
        self.reader = reader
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
            raise self.reader.error(cause, error.lineno) from None
        self.reader.remark("unknown entities were read as their names", self.unknown_entities)
        return self.instances

    def start(self, element: str, attributes: Mapping[str, str]) -> None:
        self._end_text()
        if (parent := _PARENTS.get(element)) and (self.inside[element] or not self.inside[parent]):
            raise self._error(f"<{element}> belongs inside <{parent}>, and not inside its own kind")
        name = attributes.get(_REQUIRED.get(element, ""), "").strip()
        if element in _REQUIRED and not name:
            raise self._error(f"<{element}> needs the attribute {_REQUIRED[element]}")
        if element == "lexelt":
            self.item = name
        elif element == "instance":
            self.instances.append(_Instance(self.parser.CurrentLineNumber, name, self.item))
        elif element == "answer":
            self.instances[-1].senses += attributes.get("senseid", "").split()
        elif element == "head":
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

    def _error(self, cause: str) -> UserError:
        return self.reader.error(cause, self.parser.CurrentLineNumber)


def _read_key(path: Path, encoding: str | None) -> dict[tuple[str, str], list[str]]:
    """Read lines of ``item instance sense... !! comment``.

    Senseval-2's key spells items unlike its XML, so an id that only one item has serves alone.
    """
    key: dict[tuple[str, str], list[str]] = {}
    for number, line in enumerate(read_text(path, encoding).split("\n"), start=1):
        if not (columns := line.partition("!!")[0].split()):
            continue
        if len(columns) < 3:
            raise FileReader(str(path)).error(
                f"a key's line needs an item, an instance and a sense; got {excerpt(line)}", number
            )
        key.setdefault((columns[0], columns[1]), []).extend(columns[2:])
    uses = Counter(name for _, name in key)
    return key | {("", name): senses for (_, name), senses in key.items() if uses[name] == 1}


def _tokens(text: str) -> list[str]:
    from nltk.tokenize import wordpunct_tokenize

    return wordpunct_tokenize(_BNC_MARKUP.sub(" ", text))
