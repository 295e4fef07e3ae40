"""From a file, compressed or not, to its bytes, and from those to its text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError

MOST_BYTES = 2**30
PACKED_ENDINGS = (".gz", ".bz2", ".xz")
OTHER_ENCODING = "--encoding sets another"

_PACKINGS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook, not a text file",
    rb"(?s).{257}ustar *\x00": "a tar archive; unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as .xlsx or CSV",
    rb"PAR1\x15": "a Parquet file, not a text file",
    rb"%PDF-": "a PDF; export its text",
}
# Each further candidate makes short files likelier to be misread. UTF-7, HZ and ISO-2022 are left
# out because their bytes are valid UTF-8 too.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp932", "euc-jp", "cp949", "gb18030", "big5"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("koi8-r", "iso8859-2", "mac-roman"),
)


@dataclass(frozen=True)
class Decoded:
    """A file's text with every line ending as ``\\n``, and its detected encoding unless UTF-8."""

    text: str
    notes: tuple[str, ...] = ()
    detected: str | None = None


def read_text(path: Path, encoding: str | None = None) -> Decoded:
    """Read and decode a file of at most ``MOST_BYTES``."""
    return decode(read_bytes(path), str(path), encoding)


def read_bytes(path: Path) -> bytes:
    """Return at most ``MOST_BYTES`` of content, unpacked if it is gzip, bzip2 or xz."""
    check_size(path, path.stat().st_size)
    with path.open("rb") as stream:
        content = _within_limit(stream, path)  # A pipe has no size to ask for.
    for packing, (signature, unpack) in _PACKINGS.items():
        if re.match(signature, content):
            try:
                with unpack(io.BytesIO(content)) as stream:
                    return _within_limit(stream, path)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise UserError(f"{path} is a damaged {packing} file: {error}") from None
    return content


def check_size(name: Path | str, size: int) -> None:
    """Refuse data that takes more than ``MOST_BYTES`` once it is unpacked."""
    if size > MOST_BYTES:
        raise UserError(f"{name} is over the limit of 1 GiB for unpacked data; take a part")


def check_total(folder: Path, files: Iterable[Path]) -> None:
    """Refuse a folder whose files together have more than ``MOST_BYTES``."""
    check_size(folder, sum(file.stat().st_size for file in files))


def read_lines(path: Path) -> list[str]:
    """Return a file's lines. Only CR and LF end one, unlike with ``str.splitlines``."""
    return read_text(path).text.split("\n")


def decode(content: bytes, name: str, encoding: str | None = None) -> Decoded:
    r"""Decode as told, or as chardet finds. A note names a finding that is not UTF-8.

    >>> decode(b"Sch\xf6ne Gr\xfc\xdfe\r\n", "reviews").notes
    ("the text was read as cp1252, as in 'Schöne Grüße'; --encoding sets another",)
    """
    for signature, kind in _NOT_TEXT.items():
        if re.match(signature, content):
            raise UserError(f"{name} is {kind}")
    used = encoding or _detected(content)
    try:
        text = content.decode(used)
    except LookupError:
        raise UserError(f"--encoding {used} is not a known text encoding") from None
    except UnicodeError as error:
        raise UserError(f"{name} is not {used} ({error}); try another --encoding") from None
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes, so it is not text or it needs --encoding")
    is_utf8 = used.startswith("utf-8") or (text.isascii() and len(text) == len(content))
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves their byte-order marks at the starts of lines; DOS ends with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if encoding or is_utf8:
        return Decoded(text)
    return Decoded(text, (f"the text was read as {used}{sample(text)}; {OTHER_ENCODING}",), used)


def sample(text: str) -> str:
    """Quote the first characters outside ASCII, by which a person can judge the encoding."""
    first = re.search(r"[^\x00-\x7f]", text)
    if not first:
        return ""
    start = max(first.start() - 12, text.rfind("\n", 0, first.start()) + 1)
    return ", as in " + repr(text[start : start + 30].partition("\n")[0])


def _detected(content: bytes) -> str:
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) or 1, prefer_superset=True, include_encodings=_ENCODINGS
    )
    # chardet names no encoding for a text that starts as an image or a song does: "BM", "ID3".
    return codecs.lookup(found["encoding"] or "utf-8").name


def _within_limit(stream: io.BufferedIOBase, path: Path) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        check_size(path, content.tell())
    return content.getvalue()
