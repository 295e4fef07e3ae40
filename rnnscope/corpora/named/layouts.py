"""Readers for the public sets, each in the layout that it was published in."""

import ast
import csv
import html
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rnnscope.errors import UserError

from ..corpus import Labelled, PlainText
from ..formats.decoding import decode, read_lines

# A tweet cut short can end anywhere in its link.
_LINK = re.compile(r"https?:\S*|\b[a-z]{1,5}://\S*|\bh(?:t(?:t(?:ps?)?)?)?…$")
_REVIEW = re.compile(r"(?:^|/)(train|test)/(neg|pos)/[^/.][^/]*\.txt$")
_TAGS = (
    "wordpress oracle svn apache excel matlab visual-studio cocoa osx bash spring hibernate scala "
    "sharepoint ajax qt drupal linq haskell magento"
)


def label_first(folder: Path, files: Mapping[str, str]) -> Labelled:
    """Read lines of a label, a space and a text. ``files`` maps each part to its file."""
    rows = []
    for part, file in files.items():
        for line in _lines(folder / file):
            label, _, text = line.partition(" ")
            rows.append((text.strip(), label, part))
    return _labelled(rows)


def sst2_phrases(folder: Path) -> Labelled:
    """Read a header, then lines of a label, a tab and a phrase."""
    rows = (line.partition("\t") for line in _lines(folder / "train.tsv")[1:])
    return _labelled((text.strip(), label, "train") for label, _, text in rows)


def tweets10(folder: Path) -> Labelled:
    """Read one CSV an account, whose texts are written as Python bytes literals."""
    rows = []
    for path in sorted(folder.glob("*_tweets.csv")):
        try:
            for account, _, _, literal in csv.reader(_lines(path)):
                rows.append((ast.literal_eval(literal).decode(), account))
        except (ValueError, SyntaxError, AttributeError, csv.Error) as error:
            raise UserError(f"{path} is not in the published layout of tweets10: {error}") from None
    return _clean_tweets(rows)


def health_tweets(folder: Path) -> Labelled:
    """Read one file an account, of lines ``id|time|text``."""
    return _clean_tweets(
        [
            (line.split("|", 2)[-1], path.stem)
            for path in sorted(folder.glob("*.txt"))
            for line in _lines(path)
        ]
    )


def titles(folder: Path) -> Labelled:
    """Read Stack Overflow's titles, naming the numbered tags."""
    corpus = _aligned(folder / "title_StackOverflow.txt", folder / "label_StackOverflow.txt")
    tags = {str(number): tag for number, tag in enumerate(_TAGS.split(), 1)}
    return replace(corpus, labels=tuple(tags.get(label, label) for label in corpus.labels))


def snippets(folder: Path) -> Labelled:
    """Read the search snippets."""
    return _aligned(folder / "SearchSnippets.txt", folder / "SearchSnippets_label.txt")


def imdb(folder: Path) -> Labelled:
    """Read ``aclImdb/{train,test}/{neg,pos}/*.txt``, unpacked or straight from its archive."""
    rows = []
    for name, content in sorted(_reviews(folder)):
        *_, part, label, _ = name.split("/")
        text = decode(content, name, "utf-8").text
        rows.append((text.replace("<br />", " ").strip(), label, part))
    if not rows:
        raise UserError(f"{folder} has no reviews under aclImdb/train or aclImdb/test")
    return replace(_labelled(rows), notes=("<br /> tags were replaced by spaces",))


def is_imdb(path: Path) -> bool:
    """Whether this is the IMDB archive or its unpacked folder, in which ``unsup`` is no class."""
    return path.name == "aclImdb" or path.match("aclImdb*.tar.gz")


def running_text(folder: Path, files: Iterable[str]) -> PlainText:
    """Pool tokenised files of one text a line, leaving out WikiText's ``= headings =``."""
    lines = [line.strip() for file in files for line in _lines(folder / file)]
    texts = tuple(line for line in lines if not (line.startswith("= ") and line.endswith(" =")))
    headings = len(lines) - len(texts)
    return PlainText(
        texts,
        tokenised=True,
        remark="its published validation and test files, pooled",
        notes=(f"{headings:,} headings were left out",) if headings else (),
    )


def _lines(path: Path) -> list[str]:
    return [line for line in read_lines(path) if line.strip()]


def _labelled(rows: Iterable[tuple[str, str, str]]) -> Labelled:
    texts, labels, parts = list(zip(*rows, strict=True)) or [(), (), ()]
    return Labelled(texts, labels, parts=parts if len(set(parts)) > 1 else ())


def _aligned(texts: Path, labels: Path) -> Labelled:
    columns = (tuple(line.strip() for line in _lines(path)) for path in (texts, labels))
    return Labelled(next(columns), next(columns), name=str(texts.parent))


def _clean_tweets(rows: list[tuple[str, str]]) -> Labelled:
    """Remove links, which can give the account away, and then empty and repeated tweets."""
    cleaned = [(" ".join(_LINK.sub(" ", html.unescape(text)).split()), who) for text, who in rows]
    accounts: dict[str, str] = {}
    for text, account in cleaned:
        if text:
            accounts.setdefault(text, account)
    empty = sum(not text for text, _ in cleaned)
    note = (
        f"links were removed from the {len(rows):,} tweets; {empty:,} that were then empty and "
        f"{len(rows) - empty - len(accounts):,} repeats were left out"
    )
    return Labelled(
        tuple(accounts), tuple(accounts.values()), remark="links and repeats removed", notes=(note,)
    )


def _reviews(folder: Path) -> Iterator[tuple[str, bytes]]:
    archive = folder if folder.is_file() else max(folder.glob("aclImdb*.tar.gz"), default=None)
    if archive is None:
        for path in (folder if is_imdb(folder) else folder / "aclImdb").glob("*/*/*.txt"):
            if _REVIEW.search(path.as_posix()):
                yield path.as_posix(), path.read_bytes()
        return
    try:
        with tarfile.open(archive) as members:
            for member in members:
                wanted = member.isfile() and _REVIEW.search(member.name)
                if wanted and (stream := members.extractfile(member)):
                    yield member.name, stream.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{archive} is damaged or cut short: {error}") from None
