"""From a file's bytes to its text, in the encodings that people save in."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rnnscope.errors import UserError

MOST_BYTES = 2**30

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"PAR1\x15": "a Parquet file; export it as CSV or JSON Lines",
    b"%PDF-": "a PDF; export its text",
}
# Western text has accents here and there. Long runs of high bytes are another script.
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}|(?:[\xa1-\xfe][\xa1-\xfe]){3}")


@dataclass(frozen=True)
class Decoded:
    """A file's text with every line ending as ``\\n``, and what had to be inferred."""

    text: str
    notes: tuple[str, ...] = ()


def read_text(path: Path, encoding: str | None = None) -> Decoded:
    """Read and decode a file of at most ``MOST_BYTES``."""
    too_large = path.stat().st_size > MOST_BYTES
    if not too_large:
        with path.open("rb") as stream:  # A pipe has no size to ask for.
            content = stream.read() if path.is_file() else stream.read(MOST_BYTES + 1)
    if too_large or len(content) > MOST_BYTES:
        raise _too_large(path)
    return decode(content, str(path), encoding)


def check_total(folder: Path, files: Iterable[Path]) -> None:
    """Refuse a folder whose files together have more than ``MOST_BYTES``."""
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise _too_large(folder)


def read_lines(path: Path) -> list[str]:
    """Return a file's lines. Only CR and LF end one, unlike with ``str.splitlines``."""
    return read_text(path).text.split("\n")


def decode(content: bytes, name: str, encoding: str | None = None) -> Decoded:
    r"""Decode as told, or by the byte-order mark, or as UTF-8 with cp1252 for lines that are not.

    >>> decode(b"caf\xe9 \x85 ok\r\n", "reviews").text
    'café … ok\n'
    """
    for start, kind in _NOT_TEXT.items():
        if content.startswith(start):
            raise UserError(f"{name} is {kind}")
    notes: tuple[str, ...] = ()
    if encoding := encoding or _wide_encoding(content):
        try:
            text = content.decode(encoding)
        except LookupError:
            raise UserError(f"--encoding {encoding} is not a known text encoding") from None
        except UnicodeError as error:
            raise UserError(f"{name} is not {encoding} ({error}); try another --encoding") from None
    else:
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text, notes = _decode_by_line(content, name)
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes, so it is not text or it needs --encoding")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte-order marks at the starts of lines; DOS ends with Ctrl-Z.
    return Decoded(text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a"), notes)


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    even, odd = content[0:4096:2], content[1:4096:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    return None


def _decode_by_line(content: bytes, name: str) -> tuple[str, tuple[str, ...]]:
    lines, western, foreign = [], [], []
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(True), 1):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            western.append(number)
            lines.append(line.decode("cp1252", errors="replace"))
            if "\ufffd" in lines[-1]:
                raise _unknown_encoding(name, number) from None
            if _OTHER_SCRIPT.search(line):
                foreign.append(number)
    if len(foreign) > len(western) / 4:
        raise _unknown_encoding(name, foreign[0])
    note = (
        f"lines that are not UTF-8 were read as cp1252 ({len(western):,}, from line "
        f"{western[0]:,}); --encoding sets another"
    )
    return "".join(lines), (note,)


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of 1 GiB for text held in memory; take a part")


def _unknown_encoding(name: str, line: int) -> UserError:
    return UserError(
        f"{name}, line {line:,}: this is neither UTF-8 nor Western text in cp1252; name its "
        "encoding with --encoding, such as cp1251, shift_jis or mac_roman"
    )
