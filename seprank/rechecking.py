"""Opening a saved certificate of either kind, and redoing its proof."""

import os

from rnnscope_core.results import Progress, silent

from .certificates.block import MEMORY_LIMIT
from .certificates.certificate import MODULE_FORMAT, Certificate, read_document, recheck_document
from .certificates.echelon import DeviceName
from .errors import check_int
from .modules.certificate import ModuleCertificate, recheck_module_document


def recheck(
    path: str | os.PathLike[str],
    *,
    memory_limit: int = MEMORY_LIMIT,
    progress: Progress | None = None,
    device: DeviceName = None,
) -> Certificate | ModuleCertificate:
    """Redo the proof in a saved certificate, from that file alone, and return it.

    If a tighter upper bound is known than the file states, the result has the tighter one.
    ``device`` is as for ``certify``.

    Raises
    ------
    CertificateError
        If the file is damaged, was changed, or does not prove what it says.
    TooLargeError
        If the proof needs more than ``memory_limit`` bytes.
    """
    document = read_document(path)
    memory_limit = check_int("memory_limit", memory_limit)
    if document["format"] == MODULE_FORMAT:
        return recheck_module_document(document, path, memory_limit, progress or silent)
    return recheck_document(document, path, memory_limit, progress or silent, device)
