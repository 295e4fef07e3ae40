"""The public sets: what each holds, whom to credit, and how its published layout is read."""

import ast
import csv
import hashlib
import html
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rnnscope.errors import UserError

from ..corpus import Labelled, PlainText
from ..formats.decoding import decode, read_bytes

# A tweet cut short can end anywhere in its link.
_LINK = re.compile(r"https?:\S*|\b[a-z]{1,5}://\S*|\bh(?:t(?:t(?:ps?)?)?)?…$")
_REVIEW = re.compile(r"(?:^|/)(train|test)/(neg|pos)/[^/.][^/]*\.txt$")
# Published files of mr, subj, trec and health_tweets, by checksum: a user's copy may be converted.
_IN_CP1252 = (
    *("b8846c3bbd59241f", "f3ffbe2aa8e4f3ba", "c8183fd8c2a5cc4a", "c5608326b0be40b9"),
    *("78e52aa5426deee2", "4179a33acf1d2767", "59d085af7480938c"),
)
_TAGS = (
    "wordpress oracle svn apache excel matlab visual-studio cocoa osx bash spring hibernate scala "
    "sharepoint ajax qt drupal linq haskell magento"
)


def _read_label_first(folder: Path, files: Mapping[str, str]) -> Labelled:
    """Read lines of a label, a space and a text. ``files`` maps each part to its file."""
    rows = []
    for part, file in files.items():
        for line in _lines(folder / file):
            label, _, text = line.partition(" ")
            rows.append((text.strip(), label, part))
    return _labelled(rows)


def _sst2_phrases(folder: Path) -> Labelled:
    """Read a header, then lines of a label, a tab and a phrase."""
    rows = (line.partition("\t") for line in _lines(folder / "train.tsv")[1:])
    return _labelled((text.strip(), label, "train") for label, _, text in rows)


def _tweets10(folder: Path) -> Labelled:
    """Read one CSV an account, whose texts are written as Python bytes literals."""
    rows = []
    for path in sorted(folder.glob("*_tweets.csv")):
        try:
            for account, _, _, literal in csv.reader(_lines(path)):
                rows.append((ast.literal_eval(literal).decode(), account))
        except (ValueError, SyntaxError, AttributeError, csv.Error) as error:
            raise UserError(f"{path} is not in the published layout of tweets10: {error}") from None
    return _clean_tweets(rows)


def _health_tweets(folder: Path) -> Labelled:
    """Read one file an account, of lines ``id|time|text``."""
    return _clean_tweets(
        [
            (line.split("|", 2)[-1], path.stem)
            for path in sorted(folder.glob("*.txt"))
            for line in _lines(path)
        ]
    )


def _titles(folder: Path) -> Labelled:
    """Read Stack Overflow's titles, naming the numbered tags."""
    corpus = _aligned(folder / "title_StackOverflow.txt", folder / "label_StackOverflow.txt")
    tags = {str(number): tag for number, tag in enumerate(_TAGS.split(), 1)}
    return replace(corpus, labels=tuple(tags.get(label, label) for label in corpus.labels))


def _snippets(folder: Path) -> Labelled:
    """Read the search snippets."""
    return _aligned(folder / "SearchSnippets.txt", folder / "SearchSnippets_label.txt")


def _imdb(folder: Path) -> Labelled:
    """Read ``aclImdb/{train,test}/{neg,pos}/*.txt``, unpacked or straight from its archive."""
    rows = []
    for name, content in sorted(_reviews(folder)):
        *_, part, label, _ = name.split("/")
        text = decode(content, name, "utf-8")
        rows.append((text.replace("<br />", " ").strip(), label, part))
    if not rows:
        raise UserError(f"{folder} has no reviews under aclImdb/train or aclImdb/test")
    return replace(_labelled(rows), notes=("<br /> tags were replaced by spaces",))


def is_imdb(path: Path) -> bool:
    """Whether this is the IMDB archive or its unpacked folder, in which ``unsup`` is no class."""
    return path.name == "aclImdb" or path.match("aclImdb*.tar.gz")


def _running_text(folder: Path, files: Iterable[str]) -> PlainText:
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
    content = read_bytes(path)
    encoding = "cp1252" if hashlib.sha256(content).hexdigest().startswith(_IN_CP1252) else None
    return [line for line in decode(content, str(path), encoding).split("\n") if line.strip()]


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


@dataclass(frozen=True)
class NamedSet:
    """A public set. ``read`` is None for one that is only fetched.

    A set that is never downloaded has ``own_copy``: the names, any one of which shows that the
    user's folder holds it.
    """

    holds: str
    credit: str
    read: Callable[[Path], Labelled | PlainText] | None = None
    own_copy: tuple[str, ...] = ()


def _label_first(**files: str) -> Callable[[Path], Labelled]:
    return partial(_read_label_first, files=files)


SETS = {
    "tweets10": NamedSet(
        "tweets of ten organisations",
        "the accounts; collected by JaimeZamoranoUSM",
        _tweets10,
    ),
    "health_tweets": NamedSet(
        "tweets of ten health news accounts", "Karami et al. 2018", _health_tweets
    ),
    "mr": NamedSet(
        "film review polarity", "Pang & Lee 2005", _label_first(train="rt-polarity.all")
    ),
    "sst2": NamedSet(
        "film review polarity",
        "Socher et al. 2013",
        _label_first(
            train="stsa.binary.train", validation="stsa.binary.dev", test="stsa.binary.test"
        ),
    ),
    "sst2_phrases": NamedSet(
        "polarity of the phrases in sst2's training part",
        "Socher et al. 2013; Wang et al. 2018",
        _sst2_phrases,
    ),
    "cr": NamedSet("product review polarity", "Hu & Liu 2004", _label_first(train="custrev.all")),
    "subj": NamedSet("subjectivity", "Pang & Lee 2004", _label_first(train="subj.all")),
    "mpqa": NamedSet("opinion polarity", "Wiebe et al. 2005", _label_first(train="mpqa.all")),
    "trec": NamedSet(
        "question types",
        "Li & Roth 2002",
        _label_first(train="TREC.train.all", test="TREC.test.all"),
    ),
    "stackoverflow": NamedSet("question titles by tag", "Xu et al. 2015; Kaggle", _titles),
    "search_snippets": NamedSet("search snippets by topic", "Phan et al. 2008", _snippets),
    "imdb": NamedSet(
        "long film reviews",
        "Maas et al. 2011",
        _imdb,
        own_copy=("aclImdb_v1.tar.gz", "aclImdb*.tar.gz", "aclImdb"),
    ),
    "wikitext2": NamedSet(
        "language-model text",
        "Merity et al. 2016",
        partial(_running_text, files=("valid.txt", "test.txt")),
    ),
    "ptb_lm": NamedSet(
        "language-model text",
        "Marcus et al. 1993; Mikolov et al. 2010",
        partial(_running_text, files=("ptb.valid.txt", "ptb.test.txt")),
        own_copy=("ptb.valid.txt",),
    ),
    "glove": NamedSet("word vectors", "Pennington et al. 2014"),
    "word_eval": NamedSet(
        "word similarities and analogies",
        "Finkelstein et al. 2002; Hill et al. 2015; Mikolov et al. 2013",
    ),
    "ud_lines": NamedSet("part-of-speech tags", "Ahrenberg; Universal Dependencies"),
    "conll2003": NamedSet(
        "named entities", "Tjong Kim Sang & De Meulder 2003", own_copy=("eng.train",)
    ),
    "ptb_sample": NamedSet("parse trees", "Marcus et al. 1993", own_copy=("treebank.zip",)),
    "senseval2_lexsample": NamedSet("word senses", "Edmonds & Cotton 2001; Kilgarriff 2001"),
    "senseval_4words": NamedSet("word senses", "Leacock et al. 1993, 1998; Bruce & Wiebe 1994"),
    "gap": NamedSet("pronoun coreference", "Webster et al. 2018"),
    "litbank": NamedSet("coreference", "Bamman et al. 2020"),
}
