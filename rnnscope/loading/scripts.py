"""``FILE.py:FUNCTION``: a function of the user's that builds a model."""

import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.models import Checkpoint, seeded
from rnnscope_core.calling import users_code

_SCRIPT = re.compile(r"(?P<file>.+\.py)(?::(?P<function>[^:/\\]*))?", re.DOTALL)
_MODULE = "rnnscope_users_file"


def is_script(source: str) -> bool:
    """Whether a source names a Python file, with a function or without."""
    return _SCRIPT.fullmatch(source) is not None and not Path(source).is_dir()


def build(source: str) -> Any:
    """Run the file, call its function without arguments, and return the model or checkpoint.

    The file can import its neighbours, as a script can. Torch's draws are seeded.
    """
    parts = _SCRIPT.fullmatch(source)
    if parts is None or not parts["function"]:
        raise UserError(
            f"name the function that builds the model, as FILE.py:FUNCTION; got {source}"
        )
    path, name = Path(parts["file"]).resolve(), parts["function"]
    spec = importlib.util.spec_from_file_location(_MODULE, path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"there is no Python file at {parts['file']}")
    module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        with users_code(source), seeded(0):
            spec.loader.exec_module(module)
            function = getattr(module, name, None)
            built = function() if callable(function) else None
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise UserError(f"{parts['file']} defines no function {name}")
    if not (callable(built) or isinstance(built, Checkpoint)):
        raise UserError(
            f"{source} must return a module, a function of ids or a Checkpoint; got "
            f"{type(built).__name__}"
        )
    return built
