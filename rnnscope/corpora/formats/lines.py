"""Files of one text a line: bare, after or before a label, or with fastText's ``__label__``."""

import re
from collections import Counter
from collections.abc import Iterator

from .columns import HEADER_WITHIN, check_first_row, named_cells
from .names import is_number, look_like_labels
from .options import Reading, excerpt
from .records import Record

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")
_OPENERS = {
    *("the", "a", "an", "this", "that", "these", "it", "its", "it's", "i", "i'm", "we", "you"),
    *("he", "she", "they", "there", "my", "our", "in", "on", "at", "as", "if", "but", "and", "so"),
}
_SENTIMENTS = {"pos", "neg", "neu", "positive", "negative", "neutral", "mixed"}


def read_bare(text: str, reading: Reading) -> list[Record]:
    """Take each line that is not blank as a text."""
    records = [Record(number, line) for number, line in _lines(text)]
    if records and (blank := records[-1].line - len(records)):
        reading.notes.append(f"blank lines were skipped ({blank:,})")
    return records[1:] if reading.header else records


def read_label_first(text: str, reading: Reading) -> list[Record]:
    """Take each line's first word as its label."""
    records = []
    for number, line in _lines(text):
        label, *rest = line.split(None, 1)
        records.append(Record(number, "".join(rest), label))
    records = _without_header(records, reading)
    labels = [record.label for record in records]
    if reading.layout is None:
        _check_first_words(records, reading)
        reading.notes.append("inferred: each line's first word is its label")
    if records and reading.header is None:
        check_first_row([record[:3] for record in records], reading)
    if reading.layout or sum(map(is_number, labels)) < 0.9 * len(labels):
        return records
    for record in records:
        if not is_number(record.label):  # Most likely the second half of a broken line.
            cause = f"the other labels are numbers, but this one is {excerpt(record.label)}"
            reading.reject(record.line, cause, "mend it, keep it with --format lines")
    return [record for record in records if is_number(record.label)]


def read_label_last(text: str, reading: Reading) -> list[Record]:
    """Take each line's last word as its label."""
    records = []
    for number, line in _lines(text):
        *rest, label = line.rsplit(None, 1)
        records.append(Record(number, "".join(rest), label))
    return _without_header(records, reading)


def read_fasttext(text: str, reading: Reading) -> list[Record]:
    """Take the word that begins with ``__label__`` as the label, wherever it stands."""
    records = []
    for number, line in _lines(text):
        labels = _FASTTEXT_LABEL.findall(line)
        if len(set(labels)) > 1 and reading.needs_labels:
            reading.reject(number, f"there are {len(labels)} labels on one text", "keep one")
        else:
            records.append(Record(number, _FASTTEXT_LABEL.sub("", line).strip(), *labels[:1]))
    return records


def _check_first_words(records: list[Record], reading: Reading) -> None:
    """Refuse lines whose first words are more likely the start of the text than labels."""
    labels = [record.label for record in records]
    first = Counter(labels)
    last = Counter(word for record in records for word in record.text.split()[-1:])
    alone = [word for word in first if first[word] == 1 and word.lower() not in _SENTIMENTS]
    openers = [word.lower() for word in labels if word.lower() in _OPENERS]
    numbers = all(map(is_number, first))
    at_the_end = (
        not numbers
        and 1 < len(last) < len(first)
        and all(count > 1 and word[-1].isalnum() for word, count in last.items())
    )
    if (
        look_like_labels(labels)
        and not (len(alone) > max(5 if numbers else 2, len(labels) / 2))
        and not (len(set(openers)) > 1 and len(openers) > len(labels) / 2)
        and not (at_the_end and len(alone) > 2)
    ):
        return
    ends = ", ".join(excerpt(word) for word, _ in last.most_common(3))
    raise reading.error(
        f"no labels were found: this is not a table, and its {len(labels):,} lines begin with "
        f"{len(first):,} different words. If those are the labels, give --format lines"
        + (f"; if the last words are ({ends}), give --format label-last" if at_the_end else "")
    )


def _without_header(records: list[Record], reading: Reading) -> list[Record]:
    if reading.header is False:
        return records
    top = enumerate(records[:HEADER_WITHIN], 1)
    named = (at for at, record in top if named_cells([record.label, record.text], reading) == 2)
    skip = next(named, int(bool(reading.header)))
    labels = {record.label for record in records[skip:]}
    skipped = {record.line for record in records[:skip] if skip == 1 or record.label not in labels}
    reading.remark("header and title lines were skipped", sorted(skipped))
    return [record for record in records if record.line not in skipped]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if stripped := line.strip():
            yield number, stripped
