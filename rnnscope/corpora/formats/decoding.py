"""From a file, compressed or not, to its bytes, and from those to its text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from rnnscope.errors import UserError

MAX_BYTES = 2**30
PACKED_ENDINGS = (".gz", ".bz2", ".xz")

_PACKINGS: dict[str, tuple[bytes, Callable[[io.BytesIO], io.BufferedIOBase]]] = {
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
# Each further candidate makes short files likelier to be misread, and mac-roman most of all.
# UTF-7, HZ and ISO-2022 are left out because their bytes are valid UTF-8 too.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"),
    *("utf-32-be", "cp932", "euc-jp", "cp949", "gb18030", "big5", "koi8-r", "iso8859-2", "cp874"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
)
_TELLING_BYTES = 50  # Fewer outside ASCII can bear out only a Western reading.
# What a wrong code page makes of words: a control, a sign or a capital inside, or two alphabets.
_MISREAD = re.compile(
    r"[\x80-\x9f]|\w[¡-¬®-³µ¶¸-¿×÷‚ƒ„†‡ˆ‰‹›˜]+\w|[a-z][À-ÞŠŒŽŸ]|[a-z][Α-ฺ]|[Α-ฺ][a-z]"
)
_NOT_WESTERN = re.compile(r"[À-ÿ]{3}[^\0-\x7f]|ý.*ý|\wþ|[Œœ][^ui]")
_NAME_IT = (
    "If only this line is broken, mend it. Otherwise save the file as UTF-8, or name its encoding: "
    "--encoding cp1252 for Western Windows and Excel, or cp1250, cp1251, shift_jis, big5, ..."
)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read and decode a file of at most ``MAX_BYTES``."""
    return decode(read_bytes(path), str(path), encoding)


def read_bytes(path: Path) -> bytes:
    """Return at most ``MAX_BYTES`` of content, unpacked if it is gzip, bzip2 or xz."""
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
    """Refuse data that takes more than ``MAX_BYTES`` once it is unpacked."""
    if size > MAX_BYTES:
        raise UserError(f"{name} is over the limit of 1 GiB for unpacked data; take a part")


def decode(
    content: bytes,
    name: str,
    encoding: str | None = None,
    errors: str = "strict",
    notes: list[str] | None = None,
) -> str:
    r"""Decode as told, or as chardet finds. ``notes`` gets a finding that is not Unicode.

    >>> decode(b"Sch\xf6ne Gr\xfc\xdfe\r\n", "reviews")
    'Schöne Grüße\n'
    """
    for signature, kind in _NOT_TEXT.items():
        if re.match(signature, content):
            raise UserError(f"{name} is {kind}")
    used = encoding or _detected(content)
    try:
        text = _with_newlines(content.decode(used, errors))
        if not (encoding or used.startswith("utf") or errors != "strict"):
            if not _is_borne_out(content, text):
                content.decode(used := "utf-8")  # This names the line that is in doubt.
            said = f"the text was read as {used},"
            shown = re.search(r".{0,12}[^\0-\x7f].{0,17}", text)
            if shown and notes is not None and not any(note.startswith(said) for note in notes):
                notes.append(f"{said} as in {shown[0]!r}; --encoding sets another")
    except LookupError:
        raise UserError(f"--encoding {used} is not a known text encoding") from None
    except UnicodeError as error:
        cure = "Try another --encoding" if encoding else _NAME_IT
        raise UserError(f"{name}{_fault(error, used)}. {cure}") from None
    if "\0" in text:
        raise UserError(f"{name} holds NUL bytes, so it is not text or it needs --encoding")
    # Joining files leaves their byte-order marks at the starts of lines; DOS ends with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _fault(error: UnicodeError, encoding: str) -> str:
    """Say which byte cannot be decoded, and where it is."""
    if not isinstance(error, UnicodeDecodeError):
        return f" is not {encoding} ({error})"
    above = _with_newlines(error.object[: error.start].decode(encoding, "replace"))
    line, before = above.count("\n") + 1, above[-20:].rpartition("\n")[2]
    place = f"after {before!r}" if before else "at its start"
    return f", line {line}: the byte 0x{error.object[error.start]:02X} {place} is not {encoding}"


def _detected(content: bytes) -> str:
    import chardet

    candidates = (*_ENCODINGS, "mac-roman") if _high(content) >= _TELLING_BYTES else _ENCODINGS
    found = chardet.detect(
        content, max_bytes=len(content) or 1, prefer_superset=True, include_encodings=candidates
    )
    # chardet names no encoding for a text that starts as an image or a song does: "BM", "ID3".
    name = found["encoding"] or "ascii"
    return "utf-8" if name == "ascii" else codecs.lookup(name).name


def _is_borne_out(content: bytes, text: str) -> bool:
    """Check a guessed code page against the file, since a wrong one would raise no error."""
    high, is_western = _high(content), text == _with_newlines(content.decode("cp1252", "replace"))
    in_utf8 = _high(content.decode("utf-8", "ignore").encode())
    odd = len(_MISREAD.findall(text)) + is_western * len(_NOT_WESTERN.findall(text))
    if is_western:
        return odd < high / 20 and in_utf8 < high / 4 and not re.search("[ÂÃ][€-™\xa0-¿]|â€", text)
    return odd < high / 20 and in_utf8 < 0.7 * high and high >= _TELLING_BYTES


def _high(content: bytes) -> int:
    return len(content) - len(content.decode("ascii", "ignore"))


def _within_limit(stream: io.BufferedIOBase, path: Path) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        check_size(path, content.tell())
    return content.getvalue()
