"""``open_model``, and the application: corpora, the ledger, studies, reports and the commands.

A layer imports only the layers below it. Folders that share a layer do not import each other.
import-linter enforces both, and allows no cycle. From the top:

- ``cli``: a command parses its options, calls one function and prints.
- ``ledger``: gathers the claims and writes their page. Claims that need no study live here.
- ``studies``: a folder for each study, and the results that ship (``docs/results`` links there).
- ``training`` and ``analyses``: the work of ``train`` and ``predict``, and of the other commands.
- ``runner`` and ``loading``: jobs with their store and pools; opening any model for any command.
- ``claims``: what a claim is, and the rules that turn evidence into a verdict.
- ``report``: figures, tables and pages.
- ``corpora``: readers of users' files, and the named sets.

The folder ``models/`` is installed here as ``rnnscope.models``, so its own imports are relative.
``models.pyi`` lets mypy follow it, and stays out of the wheel.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnnscope_core.model import open_model

__all__ = ["open_model"]


def __getattr__(name: str) -> Any:
    """Load ``open_model`` at its first use, since it needs torch."""
    if name not in __all__:
        raise AttributeError(f"module 'rnnscope' has no attribute {name!r}")
    from rnnscope_core import model

    return getattr(model, name)
