"""``rnnscope axioms``: ask whether a saved model's words act like a group."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rnnscope.errors import UserError
from rnnscope.files import require_writable, strict_json, write_atomically
from rnnscope.text import printable

from ..output import JsonFlag, note, progress_display, show, show_json
from ..reading import EncodingFlag, FormatFlag, LabelFlag, TextFlag

if TYPE_CHECKING:
    from rnnscope.subjects import Findings, Sentences, Subject

Reading = StrEnum("Reading", "all_states per_state both")
Method = StrEnum("Method", "auto lm lbfgs adam")
Direction = StrEnum("Direction", "forward backward")
Nonlinearity = StrEnum("Nonlinearity", "tanh relu")
Splitting = StrEnum("Splitting", "tweet whitespace characters")
Picture = StrEnum("Picture", "png svg pdf")


def _flag(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **limits)


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text, show_default=False)


def command(
    typed: typer.Context,
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL", help="A folder from `rnnscope train`, or a .safetensors or .pt file."
        ),
    ],
    data: Annotated[
        str, _flag("DATA", "Text to read: a file, a folder or a set's name.", "--data")
    ],
    reading: Annotated[
        Reading, typer.Option(help="One word for all states, or a word for each state.")
    ] = Reading["both"],
    structure: Annotated[
        bool, _switch("--structure", "Add uniqueness, associativity and the strongest structure.")
    ] = False,
    projection: Annotated[bool, _switch("--projection", "Add the search for a matrix P.")] = False,
    geometry: Annotated[
        bool, _switch("--geometry", "Add the words' geometry and the initial state's effect.")
    ] = False,
    everything: Annotated[bool, _switch("--all", "Add all three.")] = False,
    skip_tests: Annotated[bool, _switch("--skip-tests", "Run only the parts added.")] = False,
    out: Annotated[Path | None, _flag("DIR", "Write report.html and its parts here.")] = None,
    figure_format: Annotated[Picture, typer.Option(help="Of those figures.")] = Picture["png"],
    test: Annotated[
        list[str] | None, _flag("NAME", "Run this test, such as inverse. Can be repeated.")
    ] = None,
    control: Annotated[
        list[str] | None, _flag("NAME", "Run this control, or none. Can be repeated.")
    ] = None,
    problems: Annotated[int | None, _flag("N", "Problems for each test.", min=2)] = None,
    states: Annotated[int | None, _flag("N", "States that a word is fitted on.", min=2)] = None,
    sentences: Annotated[int, _flag("N", "The most texts to read (3000).", min=1)] = 3000,
    threshold: Annotated[float | None, _flag("X", "A test holds under this loss (0.01).")] = None,
    limit: Annotated[
        str | None, _flag("X|words", "The largest |x|; words is the longest real word's.")
    ] = None,
    bracket_min_norm: Annotated[
        float | None, _flag("X", "Leave out smaller brackets; the paper's is 0.001.")
    ] = None,
    method: Annotated[
        Method | None, typer.Option(help="The solver; adam is the paper's 5,000 steps.")
    ] = None,
    max_steps: Annotated[int | None, _flag("N", "The solver's most steps.", min=1)] = None,
    restarts: Annotated[int | None, _flag("N", "More tries at unsolved problems.", min=0)] = None,
    dimension: Annotated[
        list[int] | None, _flag("P", "A dimension to project on to. Can be repeated.", min=1)
    ] = None,
    fit_on: Annotated[str | None, _flag("TEST", "What P is fitted on (composite_inverse).")] = None,
    repeats: Annotated[int | None, _flag("N", "Fits of P at each dimension.", min=1)] = None,
    free_projection: Annotated[
        bool, _switch("--free-projection", "The paper's P, which need not be orthonormal.")
    ] = False,
    initial_state: Annotated[
        str | None, _flag("START", "uniform (1/√n), zero, or a tensor's name (h,c for an LSTM).")
    ] = None,
    direction: Annotated[Direction | None, typer.Option(help="Of a bidirectional layer.")] = None,
    vocabulary: Annotated[
        Path | None,
        _flag("FILE", "A state dict's tokens: one a line, or JSON.", "--vocabulary", "--vocab"),
    ] = None,
    first_id: Annotated[int | None, _flag("N", "The row of its first token.", min=0)] = None,
    rnn: Annotated[str | None, _flag("NAME", "Its recurrent module, if it has several.")] = None,
    embedding: Annotated[str | None, _flag("NAME", "Its word vectors, likewise.")] = None,
    nonlinearity: Annotated[Nonlinearity | None, typer.Option(help="Of its plain RNN.")] = None,
    tokenizer: Annotated[Splitting | None, typer.Option(help="How it splits text.")] = None,
    lowercase: Annotated[
        bool | None, _switch("--lowercase/--keep-case", "Whether it folds case.")
    ] = None,
    unknown: Annotated[
        str | None, _flag("TOKEN", "What it reads for other tokens; '' drops them.")
    ] = None,
    text: TextFlag = None,
    label: LabelFlag = None,
    format: FormatFlag = None,
    encoding: EncodingFlag = None,
    seed: Annotated[int, _flag("N", "Fixes every draw (0).", min=0)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Test whether a recurrent model's words act on its state like the elements of a group.

    Example: rnnscope axioms tweet-gru --data tweets10 --geometry --out findings

    Example: rnnscope axioms lstm.safetensors --vocabulary vocab.txt --data sentences.txt
    """
    projecting = {
        "dimensions": dimension or None,
        "fit_on": fit_on,
        "repeats": repeats,
        "orthonormal": False if free_projection else None,
    }
    wanted = {
        "axioms": not skip_tests,
        "structure": everything or structure,
        "projection": everything or projection or bool(_given(projecting)),
        "geometry": everything or geometry,
    }
    if not any(wanted.values()):
        raise UserError("--skip-tests needs --structure, --projection or --geometry beside it")
    if out is not None:
        require_writable(out)

    from rnnscope import subjects

    hints = subjects.Hints(
        vocabulary=vocabulary,
        first_id=first_id,
        rnn=rnn,
        embedding=embedding,
        nonlinearity=nonlinearity and nonlinearity.value,
        tokenizer=tokenizer and tokenizer.value,
        lowercase=lowercase,
        unknown=unknown,
        direction=direction and direction.value,
        initial_state=initial_state,
    )
    subject = subjects.open_model(model, hints)
    layout = {"text": text, "label": label, "format": format, "encoding": encoding}
    with progress_display() as progress:
        chosen = subjects.choose_sentences(
            subject, data, most=sentences, seed=seed, progress=progress, **layout
        )
    remarks = (*subject.notes, *chosen.notes)
    for remark in remarks:
        note(f"note: {remark}")
    options = {
        "tests": test or None,
        "controls": [name for name in control if name != "none"] if control else None,
        "problems": problems,
        "states": states,
        "threshold": threshold,
        "limit": _limit(limit, subject, chosen),
        "bracket_min_norm": bracket_min_norm,
        "method": method and method.value,
        "max_steps": max_steps,
        "restarts": restarts,
    }
    plan = subjects.Plan(
        parts=tuple(part for part, on in wanted.items() if on),
        readings=("all_states", "per_state") if reading == "both" else (reading.value,),
        seed=seed,
        options=_given(options | projecting),
    )
    for name in plan.unused:
        flag = {"tests": "test", "controls": "control"}.get(name, name.replace("_", "-"))
        note(f"note: --{flag} has no effect on the parts that run")
    with progress_display() as progress:
        findings = subjects.examine(subject, chosen, plan, progress)

    document = _document(model, subject, chosen, findings) | {"seed": seed}
    about = [
        f"Model: {subject.description}",
        f"Text: {chosen.description}",
        f"The vocabulary holds {chosen.coverage:.1%} of the tokens.",
    ]
    reports = [str(report) for part in findings.values() for report in part.values()]
    report = f"\n\n{'=' * 100}\n\n".join(["\n".join(about), *reports])
    if as_json:
        show_json(document)
    else:
        show(report)
    if out is not None:
        from rnnscope.report.pages.axioms import write_axioms

        write_atomically(out / "report.json", strict_json(document) + "\n")
        write_atomically(out / "report.txt", printable(report) + "\n")
        write_axioms(out, [*about, *remarks], findings, typed.obj, figure_format.value)
        note(f"Wrote {out / 'report.html'}, and beside it the figures, the text and the JSON.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _limit(choice: str | None, subject: "Subject", chosen: "Sentences") -> float | None:
    if choice == "words":
        return float(subject.embeddings[sorted(set().union(*chosen.ids))].norm(dim=1).max())
    try:
        return None if choice is None else float(choice)
    except ValueError:
        raise UserError(f"--limit must be a number, or words; got {choice!r}") from None


def _document(
    path: Path, subject: "Subject", chosen: "Sentences", findings: "Findings"
) -> dict[str, Any]:
    return {
        "format": "rnnscope.axioms",
        "version": 1,
        "model": {"path": path, "description": subject.description},
        "data": {
            "description": chosen.description,
            "sentences": len(chosen.ids),
            "held_out": chosen.held_out,
            "coverage": chosen.coverage,
        },
        "notes": [*subject.notes, *chosen.notes],
        **{
            part: {name: report.to_dict() for name, report in reports.items()}
            for part, reports in findings.items()
        },
    }
