"""The studies by name. Each is loaded only when it is asked for."""

import importlib
import inspect
from types import ModuleType
from typing import Any

from rnnscope.claims import Claim
from rnnscope.errors import UserError
from rnnscope.runner.folder import Stored
from rnnscope.runner.jobs import Plan

from . import NAMES
from .study import Study


def find(name: str) -> Study[Any]:
    """Return the study of that name."""
    return _module(name, "study").STUDY


def claims() -> tuple[Claim, ...]:
    """Return the claims of every study."""
    return tuple(claim for name in NAMES for claim in _module(name, "claims").CLAIMS)


def make_plan(name: str, scale: str = "quick", *, seed: int = 0, **options: Any) -> Plan:
    """Check the options, and list a study's jobs."""
    study = find(name)
    if scale not in study.scales:
        raise UserError(f"--scale is {' or '.join(study.scales)}; got {scale}")
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must be from 0 to 2**31 - 1; got {seed}")
    for option in options:
        if option not in inspect.signature(study.plan).parameters:
            raise UserError(f"the study {name} takes no --{option.replace('_', '-')}")
    return study.plan(scale, seed=seed, **options)


def summary_of(name: str, stored: Stored | None) -> Any:
    """Return the study's summary of its results, or None if there are none."""
    if stored is None or not stored.finished:
        return None
    study = find(name)
    try:
        return study.summarise(stored)
    except (LookupError, TypeError, ValueError) as error:
        cause = f"they lack {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"the stored results of {name} are damaged, or do not fit this version of rnnscope "
            f"({cause}); run the study again in a new folder"
        ) from error


def _module(name: str, part: str) -> ModuleType:
    if name not in NAMES:
        raise UserError(f"the studies are {', '.join(NAMES)}; got {name}")
    return importlib.import_module(f".{name.replace('-', '_')}.{part}", __package__)
