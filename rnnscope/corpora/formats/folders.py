"""A folder for each class, holding a file for each text."""

from collections import defaultdict
from pathlib import Path

from .decoding import OTHER_ENCODING, check_size, check_total, decode, read_bytes, sample
from .names import PART_NAMES, folded
from .options import Reading
from .records import Record

_CLUTTER = {"__macosx", "__pycache__", "desktop.ini", "thumbs.db"}


def read_folders(root: Path, encoding: str | None, reading: Reading) -> list[Record]:
    """Read ``class/file``, or ``part/class/file`` where the parts are train, test and the like."""
    tops = _class_folders(root, reading)
    if not tops:
        raise reading.error("a folder of data needs one subfolder for each class; or name a file")
    classes = [("", top) for top in tops]
    if all(folded(top.name) in PART_NAMES for top in tops):
        classes = [(top.name, one) for top in tops for one in _class_folders(top, reading)]
        if not classes:
            raise reading.error(f"{tops[0].name} needs one subfolder for each class")
    files = {
        folder: [
            path
            for path in sorted(folder.rglob("*"))
            if _counts(path, folder) and not path.is_dir()
        ]
        for _, folder in classes
    }
    check_total(root, (path for paths in files.values() for path in paths))
    records, size, inferred = [], 0, defaultdict(list)
    for part, folder in classes:
        if not files[folder]:
            reading.notes.append(f"the folder {folder.relative_to(root)} holds no files")
        for path in files[folder]:
            content = read_bytes(path)
            size += len(content)
            check_size(root, size)
            decoded = decode(content, str(path), encoding)
            records.append(Record(0, decoded.text.strip(), folder.name, part))
            if decoded.detected:
                inferred[decoded.detected].append(decoded.text)
    reading.notes += [
        f"files were read as {found} ({len(texts):,}){sample(texts[0])}; {OTHER_ENCODING}"
        for found, texts in inferred.items()
    ]
    return records


def _class_folders(folder: Path, reading: Reading) -> list[Path]:
    paths = [path for path in sorted(folder.iterdir()) if _counts(path, folder)]
    if loose := [path.name for path in paths if not path.is_dir()]:
        shown = ", ".join(loose[:5]) + (", ..." if len(loose) > 5 else "")
        reading.notes.append(f"files outside any class's folder were skipped: {shown}")
    return [path for path in paths if path.is_dir()]


def _counts(path: Path, folder: Path) -> bool:
    """Whether the path is the user's own, and not hidden or left by a file manager."""
    names = path.relative_to(folder).parts
    return not any(name.startswith(".") or name.lower() in _CLUTTER for name in names)
