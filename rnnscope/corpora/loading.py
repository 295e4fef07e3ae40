"""From the value of ``--data`` to a corpus: labelled texts, plain text, or a task's examples."""

import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope_core.results import Progress, silent

from .annotated import FORMATS
from .annotated.base import Format
from .corpus import Annotated, Example, Labelled, PlainText
from .formats import read_labelled, read_texts
from .formats.options import listed
from .named.docstrings import BUILT_IN, docstring_corpus
from .named.public import SETS, altered_files, locate, set_at

Data = str | os.PathLike[str] | None
_Corpus = TypeVar("_Corpus", bound=Labelled | PlainText | Annotated)
NAMES = (BUILT_IN, *SETS)
COLUMN_OPTIONS = ("word_column", "tag_column")
# A tag of punctuation alone, such as the Penn Treebank's comma, is a real one.
_LEFTOVER = re.compile(r"""(?=.*[^\W_])(?:[BI]-|__label__|['`]|.*[][(){}<>",;|=\\])""")


def load_labelled(
    data: Data = None,
    *,
    text: str | int | None = None,
    label: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    progress: Progress = silent,
) -> Labelled:
    """Return a named set, a user's file or folder, or for None the built-in corpus.

    The options are those of :func:`read_labelled`, and apply to a user's file alone. A set's name
    wins over a file of that name: write ``./mr`` for the file.

    The path of a public set's folder gives that set.

    Notes
    -----
    The table gives each labelled set's size, and its own split into training, validation and test
    rows.

    =================== ====== ======= ==========================================
    Name                Rows   Classes Remarks
    =================== ====== ======= ==========================================
    ``tweets10``        28,502 10      From 30,000 tweets of July 2020
    ``health_tweets``   32,257 10      From 34,479 tweets
    ``mr``              10,662 2       0 is negative
    ``sst2``            9,613  2       Split 6,920 / 872 / 1,821
    ``sst2_phrases``    67,349 2       The phrases overlap
    ``cr``              3,775  2       4 empty texts
    ``subj``            10,000 2       0 is subjective
    ``mpqa``            10,606 2       3 empty texts and 2,365 repeats
    ``trec``            5,952  6       Split 5,452 / none / 500
    ``stackoverflow``   20,000 20
    ``search_snippets`` 12,295 8       Keywords, not sentences
    =================== ====== ======= ==========================================

    Tweets lose their links, which can give the account away. Empty and repeated tweets are then
    left out. The other sets keep every row.

    ``imdb`` is your own copy: ``imdb/aclImdb_v1.tar.gz`` or the folder ``imdb/aclImdb`` under
    ``RNNSCOPE_DATA``, or the path of either. Its split is kept, and its unlabelled reviews are
    left out. :func:`load_text` and :func:`load_annotated` describe the other sets.

    The built-in corpus, ``docstrings``, takes sentences of 5 to 40 words from matplotlib, mpmath,
    networkx, nltk, numpy, rich, scipy, sklearn, sympy and torch. Each gives at most 2,500. Their
    sources are parsed, not imported. That takes a few seconds once, and is then cached.
    """
    options = {"text": text, "label": label, "format": format, "encoding": encoding}
    corpus = _load(data, read_labelled, progress, **options)
    if not isinstance(corpus, Labelled):
        raise UserError(f"{corpus.name} has no labels; `rnnscope data list` shows the sets that do")
    return corpus


def load_text(
    data: Data = None,
    *,
    text: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
    progress: Progress = silent,
) -> PlainText:
    """Return text for a language model: a named set, a user's file, or the built-in corpus.

    A labelled set gives its texts. A file is read by :func:`read_texts`.

    ``wikitext2`` is the 4,026 paragraphs of WikiText-2's validation and test files, without
    headings. ``ptb_lm`` is the 7,131 sentences of your own ``ptb_lm/ptb.valid.txt`` and
    ``ptb_lm/ptb.test.txt``, under ``RNNSCOPE_DATA``.
    """
    corpus = _load(data, read_texts, progress, text=text, format=format, encoding=encoding)
    if isinstance(corpus, PlainText):
        return corpus
    return PlainText(
        corpus.texts, name=corpus.name, remark=corpus.remark, notes=corpus.notes, parts=corpus.parts
    )


def load_annotated(
    data: str | os.PathLike[str],
    task: str,
    *,
    encoding: str | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    progress: Progress = silent,
) -> Annotated:
    """Return a named set, or a user's file or folder, read in that task's standard format.

    ``word_column`` applies to ``ner``, and ``tag_column`` to ``pos`` too. Both count from 1.

    Notes
    -----
    Files or folders named ``train``, ``dev`` and ``test``, or ``testa`` and ``testb``, give the
    split. A note names any tag that looks like leftover syntax, such as ``LOC|B-ORG``, or that
    occurs in the test part but not in training.

    **pos** reads CoNLL-U's columns FORM and UPOS, or XPOS with ``tag_column=5``. A word keeps any
    spaces inside it. Ranges such as ``3-4`` and empty nodes such as ``8.1`` are not words. A file
    to predict for may have ``_`` for its tags. The set ``ud_lines`` has 17 tags and 5,696
    sentences, split 3,457 / 1,118 / 1,121.

    **ner** reads a word a line, with a blank line after each sentence.

    - ``-DOCSTART-`` lines, and ``#`` comments before a sentence, are skipped.
    - If every line has a tab, only tabs separate the columns, so a word may hold a space.
      Otherwise spaces do too.
    - The words are in the first column, or in the second if the first numbers them.
    - The tags are in the last column of entity tags, or in an earlier one in whose entities those
      are nested. Chunk tags such as ``B-NP`` are read only if there are no others. Where several
      columns are plausible, a note says which was read.
    - The tags may be IOB1, BIO, BIOES, BILOU, BMES or BMEWO. As in the CoNLL scorer, ``I-`` after
      ``O`` or after another type begins an entity. In a file that marks ends, it is an error.
    - ``rnnscope predict`` also takes one bare word a line, or ``--word-column``. It writes BIO.
    - The set ``conll2003`` is your own ``conll2003/eng.train``, ``eng.testa`` and ``eng.testb``.
      It has 4 types and 20,744 sentences, split 14,041 / 3,250 / 3,453.

    **constituency** reads bracketed trees, each on one line or many.

    - A folder's ``.mrg``, ``.ptb`` and ``.trees`` files are read, with the ``.mrg`` files one
      level down. So is a zip archive of ``.mrg`` files, such as your own
      ``ptb_sample/treebank.zip``.
    - Traces (``-NONE-``), the phrases that they leave empty, and function tags are dropped. So is
      an outer bracket that is unlabelled, ``TOP`` or ``ROOT``.
    - With 20 files or more, a split keeps each file whole.
    - ``rnnscope predict`` writes a tree a line, under ``TOP``. Given a file of trees, it parses
      exactly their words.

    **word-sense** reads Senseval's lexical sample, as a file, a folder of ``.xml`` and ``.pos``
    files, or a zip archive of ``.pos`` files::

        <corpus>
        <lexelt item="bank.n">
        <instance id="bank.1">
        <answer instance="bank.1" senseid="shore"/>
        <context>They rowed to the <head>bank</head> of the river.</context>
        </instance>
        </lexelt>
        </corpus>

    - The target is the first word of the first ``<head>``. Words in ``<wf>`` elements are kept as
      they are. Other text is split at spaces and punctuation, and loses the British National
      Corpus's markup, such as ``[p]``.
    - An instance without an ``<answer>`` is looked up in the ``.key`` file of the same name, or
      else in the folder's only one. Its lines are ``item instance sense...``.
    - Senseval's ``U`` (unassignable) and ``P`` (proper noun) count as senses. A ``sensemap`` is
      not read.
    - No DTD or other external entity is ever opened. HTML's named entities and the corpus's own,
      such as ``&bquo;``, are built in. Any other is read as its name, with a note. One that the
      file declares may be only plain text of up to 32 characters.
    - In plain text to predict for, the target's item is the one that had its form in training.

    **coreference** reads CoNLL-2012's columns, from a file or a folder of ``.conll`` and
    ``_conll`` files. Tabs or spaces separate the columns. The fourth is the word. The last marks
    mentions, or is ``-``, ``_`` or empty::

        #begin document (story); part 0
        story 0 0 Her     (1|(0)
        story 0 1 brother 1)
        story 0 2 left    -

        #end document

    - A split keeps a document's parts together. The limit of 50,000 words is for each part.
    - A span that is marked twice stays in its first entity, with a note.
    - ``rnnscope predict`` links the mentions that a document marks, or finds its own if there are
      none, and says which it did. In plain text, each line is a whole document.
    """
    form = format_for(task)
    columns = chosen_columns(form, {"word_column": word_column, "tag_column": tag_column})
    if not (isinstance(data, str) and data in NAMES):
        corpus = form.read(_existing(data), encoding, **columns)
        return replace(corpus, notes=corpus.notes + _warnings(form, corpus))
    if data not in form.sets:
        raise UserError(f"the set {data} is not for {task}, which reads {' or '.join(form.sets)}")
    _refuse_options(data, **columns, encoding=encoding)
    folder = locate(data, progress=progress)
    return _as_set(form.read(folder, None, **form.columns), data, folder)


def chosen_columns(form: Format | None, options: Mapping[str, Any]) -> dict[str, int]:
    """Return those of the options that choose a column, if the format has such a choice."""
    chosen = {name: options[name] for name in COLUMN_OPTIONS if options.get(name) is not None}
    for name in chosen:
        if form is None or name not in form.columns:
            titles = " and ".join(one.title for one in FORMATS if name in one.columns)
            raise UserError(f"{_flag(name)} applies only to {titles}")
    return chosen


def format_for(task: str) -> Format:
    """Return a task's format."""
    for form in FORMATS:
        if form.task == task:
            return form
    raise UserError(f"task must be one of {', '.join(one.task for one in FORMATS)}; got {task}")


def format_of(data: str) -> Format | None:
    """Return the format of a named set or a path, if it is one of the tasks' formats."""
    if data in NAMES:
        return next((form for form in FORMATS if data in form.sets), None)
    path = _existing(data)
    return next((form for form in FORMATS if form.recognises(path)), None)


def documents(
    corpus: Labelled, tokenizer: Callable[[str], list[str]] | None = None
) -> list[tuple[tuple[str, ...], str]]:
    """Return labelled texts as the (words, label) examples of a SentimentClassifier.

    For texts without spaces, pass ``models.Tokenizer("unspaced")``.
    """
    words = (tuple(tokens) for tokens in map(tokenizer or models.Tokenizer(), corpus.texts))
    return list(zip(words, corpus.labels, strict=True))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _warnings(form: Format, corpus: Annotated) -> tuple[str, ...]:
    """Note tags that look like leftover syntax, and those that only the data's test part has."""
    odd = sorted(filter(_LEFTOVER.match, form.count(corpus.examples)["labels"]))
    notes = [f"these tags look like leftover syntax, and were kept: {listed(odd)}"] if odd else []
    rows = list(zip(corpus.examples, corpus.parts, strict=False))
    training, test = ([one for one, part in rows if part == name] for name in ("train", "test"))
    return (*notes, *untrained_tags(form, training, test))


def untrained_tags(
    form: Format, training: Sequence[Example], test: Sequence[Example]
) -> tuple[str, ...]:
    """Note the tags of the test part that a model never sees in training."""
    if not test:
        return ()
    unseen = sorted(form.count(test)["labels"].keys() - form.count(training)["labels"].keys())
    cause = "these tags occur in the test part but not in training, so no model can give them"
    return (f"{cause}: {listed(unseen)}",) if unseen else ()


def _load(
    data: Data, read: Callable[..., Labelled | PlainText], progress: Progress, **options: object
) -> Labelled | PlainText:
    """Return the set that ``data`` names or is the folder of, or else ``read`` the user's path."""
    name, folder = BUILT_IN if data is None else data, None
    if not (isinstance(name, str) and name in NAMES):
        folder = _existing(name)
        if not (name := set_at(folder)):
            return read(folder, **options)
    _refuse_options(name, **options)
    if name == BUILT_IN:
        return docstring_corpus(progress)
    if (read_set := SETS[name].read) is None:
        raise UserError(f"{name} holds {SETS[name].holds}, not texts to classify or model")
    folder = folder or locate(name, progress=progress)
    return _as_set(read_set(folder), name, folder)


def _existing(name: str | os.PathLike[str]) -> Path:
    """Return the user's path, or say which set's name it may be a slip for."""
    if name == "":
        raise UserError("the data's name or path is empty")
    path = Path(os.path.expanduser(name))
    if not path.exists():
        near = difflib.get_close_matches(os.fspath(name).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else "`rnnscope data list` shows the names"
        raise UserError(f"{os.fspath(name)} is neither a file nor a named set; {hint}")
    return path


def _refuse_options(name: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None:
            raise UserError(f"{_flag(option)} applies to your own files, not to the set {name}")


def _as_set(corpus: _Corpus, name: str, folder: Path) -> _Corpus:
    """Name the corpus, and warn of each of its files that is not the published one."""
    warning = "differs from the published file, so results may not compare with others'"
    altered = (f"{path} {warning}" for path in altered_files(name, folder))
    return replace(corpus, name=name, notes=(*corpus.notes, *altered))
