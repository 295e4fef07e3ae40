"""The public sets: what each holds, whom to credit, and how its published layout is read.

A set's files are under RNNSCOPE_DATA, in the cache, or still to be downloaded.
"""

import ast
import csv
import hashlib
import html
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.files import cache_folder, require_writable
from rnnscope_core.results import Progress, silent

from ..corpus import Labelled, PlainText
from ..formats.decoding import decode, read_bytes

_TIMEOUT_SECONDS = 30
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


def _label_first(**files: str) -> Callable[[Path], Labelled]:
    """Make a reader of lines of a label, a space and a text. Each keyword gives a part's file."""

    def read(folder: Path) -> Labelled:
        rows = ((x.partition(" "), part) for part in files for x in _lines(folder / files[part]))
        return _labelled((text.strip(), label, part) for (label, _, text), part in rows)

    return read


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
    rows = ((line, path.stem) for path in sorted(folder.glob("*.txt")) for line in _lines(path))
    return _clean_tweets([(line.split("|", 2)[-1], account) for line, account in rows])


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


def _running_text(folder: Path, prefix: str = "") -> PlainText:
    """Pool the validation and test files, a text a line, without WikiText's ``= headings =``."""
    files = (folder / f"{prefix}{part}.txt" for part in ("valid", "test"))
    lines = [line.strip() for file in files for line in _lines(file)]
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
        for path in (folder if folder.name == "aclImdb" else folder / "aclImdb").glob("*/*/*.txt"):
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


SETS = {
    "tweets10": NamedSet(
        "tweets of ten organisations", "the accounts; collected by JaimeZamoranoUSM", _tweets10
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
    "wikitext2": NamedSet("language-model text", "Merity et al. 2016", _running_text),
    "ptb_lm": NamedSet(
        "language-model text",
        "Marcus et al. 1993; Mikolov et al. 2010",
        partial(_running_text, prefix="ptb."),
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


@dataclass(frozen=True)
class Source:
    """One file of a set, pinned by its checksum."""

    file: str
    size: int
    sha256: str
    url: str

    def is_at(self, path: Path) -> bool:
        """Whether ``path`` holds exactly this file."""
        return (
            path.is_file()
            and path.stat().st_size == self.size
            and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256
        )


def sources(name: str) -> list[Source]:
    """Return the files to download for a set; there are none if the user must supply it."""
    table = resources.files(__package__).joinpath("sources.tsv").read_text(encoding="utf-8")
    return [
        Source(row["file"].removeprefix(f"{name}/"), int(row["bytes"]), row["sha256"], row["url"])
        for row in csv.DictReader(table.splitlines(), delimiter="\t")
        if row["file"].startswith(f"{name}/")
    ]


def find(name: str) -> Path | None:
    """Return the folder that holds the whole set, if there is one. Nothing is downloaded."""
    if name not in SETS:
        raise UserError(f"no public set is named {name}; the names are {', '.join(SETS)}")
    root = os.environ.get("RNNSCOPE_DATA")
    if root and _has_files(name, own := Path(os.path.expanduser(root), name)):
        return own
    cached = _cached(name)
    return cached if _has_files(name, cached) and not altered_files(name, cached) else None


def set_at(path: Path) -> str:
    """Return the name of the set that ``path`` is a copy of, or else an empty name."""
    if path.name == "aclImdb" or path.match("aclImdb*.tar.gz"):  # Its folder unsup is no class.
        return "imdb"
    return path.name if path.name in SETS and _has_files(path.name, path) else ""


def _has_files(name: str, folder: Path) -> bool:
    """Whether the folder holds the set's files, going by their names alone."""
    if signs := SETS[name].own_copy:
        return any(any(folder.glob(sign)) for sign in signs)
    return all((folder / source.file).is_file() for source in sources(name))


def locate(name: str, *, progress: Progress = silent) -> Path:
    """Return a public set's folder: under ``RNNSCOPE_DATA``, else in the cache, else downloaded.

    A download is kept only if its SHA-256 is the pinned one.

    The addresses are pinned to commits, in ``rnnscope/corpora/named/sources.tsv``. A second try
    fetches only the missing files. CoNLL-2003, the Penn Treebank and IMDB are never downloaded.
    These environment variables apply:

    ``RNNSCOPE_DATA``
        A folder with a subfolder for each set, as in ``mr/rt-polarity.all``. A copy there that
        differs from the pinned one is used, with a note.
    ``RNNSCOPE_CACHE``
        Replaces the platform's cache folder.
    ``RNNSCOPE_MIRROR``
        An address to download from instead, laid out like ``RNNSCOPE_DATA``.
    ``RNNSCOPE_OFFLINE``
        If 1, nothing is downloaded.
    """
    if folder := find(name):
        return folder
    if signs := SETS[name].own_copy:
        raise UserError(
            f"{name} is never downloaded. Set RNNSCOPE_DATA to a folder that holds your own copy "
            f"in its published layout, as {name}/{signs[0]}"
        )
    folder, files = _cached(name), sources(name)
    for done, source in enumerate(files):
        if not source.is_at(folder / source.file):
            progress(f"downloading {name}", done, len(files))
            _download(name, source, folder)
    progress(f"downloading {name}", len(files), len(files))
    return folder


def altered_files(name: str, folder: Path) -> list[Path]:
    """Return those files of a user's copy that are not the pinned ones."""
    return [folder / one.file for one in sources(name) if not one.is_at(folder / one.file)]


def _cached(name: str) -> Path:
    return cache_folder() / "data" / name


def _download(name: str, source: Source, folder: Path) -> None:
    way_out = f"set RNNSCOPE_DATA to a folder that holds {name}/{source.file}"
    if os.environ.get("RNNSCOPE_OFFLINE", "0") not in ("", "0"):
        raise UserError(f"{name} is not on this machine and RNNSCOPE_OFFLINE is set; {way_out}")

    require_writable(folder)  # Pooch tries the folder with tempfile, which can hang on Windows.

    import pooch
    from requests import RequestException

    mirror = os.environ.get("RNNSCOPE_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{source.file}" if mirror else source.url
    store = pooch.Pooch(folder, "", {source.file: source.sha256}, {source.file: url})
    logger = pooch.get_logger()  # It would print a line for every file.
    was_disabled, logger.disabled = logger.disabled, True
    try:
        store.fetch(source.file, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
    except RequestException as error:
        status = getattr(error.response, "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise OSError(f"could not download {url} ({cause}); try again, or {way_out}") from error
    except ValueError as error:
        raise OSError(
            f"{url} did not have the pinned SHA-256 and was discarded; try again, or {way_out}"
        ) from error
    finally:
        logger.disabled = was_disabled
