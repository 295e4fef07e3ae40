"""Handing the work of ``train`` and ``predict`` to the family of the model."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import write_atomically
from rnnscope.outputs import Folder, Output
from rnnscope_core.results import printable

from .answer import Answer
from .families import FAMILIES
from .family import Family, Job, Query
from .lock import reserved
from .options import Option

_UNUSABLE = dict.fromkeys(
    ("state dict", "Hugging Face model"), "rnnscope predict applies a folder from rnnscope train"
)


def family_of(model: str) -> Family:
    """Return the family that trains a model, which may have been added since this was imported."""
    offered = {name: family for family in FAMILIES for name in family.models}
    if model not in offered:
        raise UserError(f"--model must be one of {', '.join(offered)}; got {model}")
    return offered[model]


def train(job: Job, *, overwrite: bool, note: Callable[[str], None]) -> dict[str, Any]:
    """Read the data, train the model into its folder, and return the summary."""
    family = family_of(job.model)
    inputs = job.source, job.options.get("embeddings")
    exports = Folder(job.folder, inputs, overwrite, family.exports, "checkpoint")
    accepted = (*family.accepts(job.model), *family.reading)
    _refuse_others([*job.options, *job.reading], accepted, job.model)
    with reserved(job.folder):
        data = family.load(job)
        for remark in data.notes:
            note(f"note: {remark}")

        from .folder import train_into  # Loads torch, which a mistake above need not wait for.

        summary = train_into(family, job, data, overwrite=overwrite)
        exports.record(job.folder / name for name in family.exports)
        return summary


def predict(
    model: Path,
    source: str,
    options: Mapping[str, Any],
    *,
    out: Output | None,
    device: str,
    as_json: bool,
    note: Callable[[str], None],
) -> Answer:
    """Apply a checkpoint to a text or a file, and save the answer in ``out`` if that is set."""
    from rnnscope.loading import load_model

    loaded = load_model(model, unusable=_UNUSABLE)
    name, ending = type(loaded.module).__name__, out.path.suffix.lower() if out else ""
    family = next((family for family in FAMILIES if name in family.stored), None)
    if family is None or loaded.checkpoint is None:
        raise UserError(f"{model} holds a {name}, which rnnscope predict does not apply")
    _refuse_others(options, family.predicting, f"{model}, which holds a {name}")
    in_full = as_json or ending == ".json"
    answer = family.predict(Query(loaded.checkpoint, model, source, options, device, in_full, note))
    if out is not None:
        with out.writing() as path:
            write_atomically(path, _saved(answer, ending, name))
        note(f"Wrote {path}.")
    return answer


def _refuse_others(given: Iterable[str], options: Iterable[Option], model: str) -> None:
    """Refuse an option that the model would ignore."""
    accepted = {option.name: option.flag for option in options}
    for name in given:
        if name not in accepted:
            own = f"; models of its kind take {', '.join(accepted.values())}" if accepted else ""
            raise UserError(f"--{name.replace('_', '-')} does not apply to {model}{own}")


def _saved(answer: Answer, ending: str, model: str) -> Iterable[str]:
    if ending == ".json":
        return (f"{piece}\n" for piece in answer.json_lines())
    if ending != ".csv":
        return (f"{printable(line)}\n" for line in answer.lines)
    if answer.table is None:
        raise UserError(f"a {model}'s predictions are no table; end --out in .json or .txt")
    return answer.csv_lines()
