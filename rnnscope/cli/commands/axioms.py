"""``rnnscope axioms``: test the group axioms on a saved model's whole state."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.errors import UserError
from rnnscope.outputs import report_folder

from ..options import HINTS, LAYOUT, Given, Option, OverwriteFlag, Picture, choice, flag, gathering
from ..output import JsonFlag, note, prints_as_notes, progress_display, show_result

Reading = StrEnum("Reading", "all_states per_state both")

_PARTS = (
    Option("structure", bool, "", "Add uniqueness, associativity and the strongest structure."),
    Option("projection", bool, "", "Add the search for a matrix P."),
    Option("geometry", bool, "", "Add the words' geometry and the initial state's effect."),
    Option("all", bool, "", "Add all three."),
    Option("skip_tests", bool, "", "Run only the parts added."),
)
_SEARCH = (
    Option("test", list[str], "NAME", "Run this test, such as inverse. Can be repeated."),
    Option("control", list[str], "NAME", "Run this control, or none. Can be repeated."),
    Option("problems", int, "N", "Problems for each test.", least=2),
    Option("states", int, "N", "States that a word is fitted on.", least=2),
    Option("sentences", int, "N", "The most texts to read (3000).", least=1),
    Option("threshold", float, "X", "A test holds under this loss (0.01)."),
    Option("limit", str, "X|words", "The largest |x|; words is the longest real word's."),
    Option("bracket_min_norm", float, "X", "Leave out smaller brackets; the paper's is 0.001."),
    choice("method", "auto lm lbfgs adam", "The solver; adam is the paper's 5,000 steps."),
    Option("max_steps", int, "N", "The solver's most steps.", least=1),
    Option("restarts", int, "N", "More tries at unsolved problems.", least=0),
)
_PROJECTING = (
    Option("dimension", list[int], "P", "A dimension to project on to. Can be repeated.", least=1),
    Option("fit_on", str, "TEST", "What P is fitted on (composite_inverse)."),
    Option("repeats", int, "N", "Fits of P at each dimension.", least=1),
    Option("free_projection", bool, "", "The paper's P, which need not be orthonormal."),
)
_FIGURES = {
    "axioms": ["losses"],
    "structure": [],
    "projection": ["projection-all-states", "projection-per-state"],
    "geometry": ["norms", "cosines", "distances", "similarity", "initial-state"],
}


@gathering(added=_PARTS, search=_SEARCH, projecting=_PROJECTING, hints=HINTS, layout=LAYOUT)
def command(
    typed: typer.Context,
    *,
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL",
            help="A folder from `rnnscope train`, a .safetensors or .pt file, or FILE.py:FUNCTION.",
        ),
    ],
    data: Annotated[str, flag("DATA", "Text to read: a file, a folder or a set's name.", "--data")],
    reading: Annotated[
        Reading, flag("", "One word for all states, or a word for each state.")
    ] = Reading["both"],
    added: Given,
    out: Annotated[Path | None, flag("DIR", "Write report.html and its parts here.")] = None,
    figure_format: Annotated[Picture, flag("", "Of those figures.")] = Picture["png"],
    search: Given,
    projecting: Given,
    hints: Given,
    layout: Given,
    seed: Annotated[int, flag("N", "Fixes every draw.", min=0)] = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test whether a recurrent model's words act on its state like the elements of a group.

    A folder from train may hold a gru, lstm, gru-lm, lstm-lm, geonn, adaptive LSTM, linear cell,
    transport network or tracker. A tracker reads lines of its task's word names, such as "(01)
    (012) e". A state dict may come from safetensors or torch.save, also inside a training
    checkpoint.

    From FILE.py:FUNCTION the command takes the model's one recurrent part: a torch layer or cell,
    one of ours, or a module whose second argument is named h, hx, hidden or state. --rnn picks any
    other. The start is the model's own unless that is zero. If the model does not run on ids alone,
    name its words with --embedding.

    Each text is cut to 512 tokens. Text that does not fit the vocabulary is refused. Each
    option from --dimension to --free-projection turns --projection on. --geometry counts changed
    predictions for a gru folder only. A failed test is a result, so the exit status is 0.

    Example: rnnscope axioms tweet-gru --data tweets10 --geometry --out findings

    Example: rnnscope axioms lstm.safetensors --vocabulary vocab.txt --data sentences.txt
    """
    parts = _parts(added | {"projection": True} if projecting else added)
    readings = ("all_states", "per_state") if reading == "both" else (reading.value,)
    figures = (f"{name}.{figure_format.value}" for part in parts for name in _FIGURES[part])
    folder = report_folder(out, (model, data, *hints.values()), overwrite, "report.txt", *figures)

    from rnnscope.analyses.axioms import UNUSABLE, probe
    from rnnscope.loading import Hints, load_model

    options: Given = search | projecting | {"layout": layout, "seed": seed}
    with prints_as_notes(), progress_display() as progress:
        loaded = load_model(model, Hints(**hints), unusable=UNUSABLE)
        found = probe(loaded, data, parts, readings, progress=progress, note=note, **options)
    show_result(found.document, [str(found)], as_json=as_json)
    if folder:
        with folder.writing() as draft:
            found.save(draft, typed.obj, figure_format.value)
        note(f"Wrote {folder.path / 'report.html'}, with its figures, text and JSON.")


def _parts(added: Given) -> list[str]:
    parts = [one for one in ("structure", "projection", "geometry") if {one, "all"} & set(added)]
    if "skip_tests" not in added:
        return ["axioms", *parts]
    if not parts:
        raise UserError("--skip-tests needs --structure, --projection or --geometry beside it")
    return parts
