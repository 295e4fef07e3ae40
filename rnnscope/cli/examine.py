"""The commands that examine a trained model: ``axioms``, ``discover`` and ``measure``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rnnscope.errors import UserError
from rnnscope.outputs import Output, report_folder, shown

from .options import (
    HINTS,
    LAYOUT,
    NETWORK_HINTS,
    READING_HINTS,
    DeviceFlag,
    Option,
    Options,
    OverwriteFlag,
    argument,
    choice,
    flag,
    option_groups,
)
from .output import JsonFlag, note, progress_display, show_notes, show_report

FigureFormat = StrEnum("FigureFormat", "png svg pdf")
ReportFlag = Annotated[Path | None, flag("DIR", "Write report.html and its parts here.")]
FigureFormatFlag = Annotated[FigureFormat, flag("", "Of those figures.")]
SeedFlag = Annotated[int, flag("N", "Fixes every draw.", min=0)]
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
    Option("problems", int, "N", "Problems for each test.", min=2),
    Option("states", int, "N", "States that a word is fitted on.", min=2),
    Option("sentences", int, "N", "The most texts to read (3000).", min=1),
    Option("threshold", float, "X", "A test holds under this loss (0.01)."),
    Option("limit", str, "X|words", "The largest |x|; words is the longest real word's."),
    Option("bracket_min_norm", float, "X", "Leave out smaller brackets; the paper's is 0.001."),
    choice("method", "auto lm lbfgs adam", "The solver; adam is the paper's 5,000 steps."),
    Option("max_steps", int, "N", "The solver's most steps.", min=1),
    Option("restarts", int, "N", "More tries at unsolved problems.", min=0),
)
_PROJECTING = (
    Option("dimension", list[int], "P", "A dimension to project on to. Can be repeated.", min=1),
    Option("fit_on", str, "TEST", "What P is fitted on (composite_inverse)."),
    Option("repeats", int, "N", "Fits of P at each dimension.", min=1),
    Option("free_projection", bool, "", "The paper's P, which need not be orthonormal."),
)
_AXIOM_FIGURES = {
    "axioms": ["losses"],
    "structure": [],
    "projection": ["projection-all-states", "projection-per-state"],
    "geometry": ["norms", "cosines", "distances", "similarity", "initial-state"],
}
_CELL_MODEL = argument(
    "MODEL", "A folder from `rnnscope train`, a .safetensors or .pt file, or FILE.py:FUNCTION."
)
_QUESTION = (
    choice("outputs", "classes numbers pairs", "How to read them: as the task says, else classes."),
    Option("task", str, "TASK", "The true task, such as S3, or FILE.py:FUNCTION."),
    Option("words", int, "N", "Use N words. By default all, or 8 of over 128.", min=1),
    Option("word", list[str], "TEXT", "Use this word, phrase or id. Can be repeated."),
    Option("prefix", str, "TEXT", "Put this before every sequence."),
    Option("suffix", str, "TEXT", "Put this after every sequence, such as a question."),
    Option("answer", list[str], "TEXT", "Read this output alone. Can be repeated.", ("--output",)),
    Option("localize", bool, "", "Also find where the model keeps it, and test that by swaps."),
    Option("data", Path, "FILE", "Classes: your own sequences of the words, one a line."),
)
_LIMITS = (
    Option("max_queries", int, "N", "The most sequences to give the model.", min=1),
    Option("max_seconds", float, "X", "Classes: give the best machine found in this time."),
    Option("max_states", int, "N", "Classes: the largest machine.", min=1),
    Option("max_order", int, "N", "Classes: the largest monoid to list.", min=1),
    Option(
        "max_length", int, "N", "Classes: the longest input that the model is meant for.", min=1
    ),
    Option("max_dimension", int, "N", "Numbers: the largest matrices.", min=1),
    Option("length", int, "N", "Numbers: the longest sequence to fit on.", min=1),
)
_DISCOVERY_FIGURES = (
    *("states", "agreement", "spectrum", "error", "brackets", "table", "training"),
    *("irreps", "swap", "shares"),
)
_ANY_MODEL = argument(
    "MODEL...",
    "A checkpoint, a state dict, a Hugging Face model, or FILE.py:FUNCTION, "
    "a function of yours that builds the model. Give a run's checkpoints in order.",
)
Precision = StrEnum("Precision", "float32 float64")
_ABLATION = (
    Option("by_layer", bool, "", "Also swap single layers, to see which carry which range."),
    Option("layer_groups", int, "N", "Swap a deep model's layers in N groups (6).", min=1),
    Option("ablate", str, "G,G", "The gaps; else powers of two, as far as text and model allow."),
    Option("targets", int, "N", "Tokens scored after each gap (32).", min=1),
    Option("samples", int, "N", "Windows to score; else up to 1,024, by the model's size.", min=1),
    Option("seconds", float, "X", "Score as many windows as fit in about this time."),
    Option("window", int, "N", "The most tokens to read at once; else the model's limit.", min=4),
)
_CONTEXT = (
    Option("gaps", str, "G,G|none", "Information: tokens to skip; else 0,1,2,4,8."),
    Option("prefix", int, "N", "Information: tokens before the gap (4).", min=1),
    Option("suffix", int, "N", "Information: tokens scored after the gap (4).", min=1),
    Option("blocks", int, "N", "Information: how many; else up to 8, or 1 if large.", min=1),
    Option("block_size", int, "N", "Sentences in one; else --size, up to 32.", min=4, max=2048),
    Option("baselines", bool, "", "Add a trigram and an untrained model.", (" /--no-baselines",)),
)
_RANK = (
    Option("size", int, "N", "Rank: prefixes, and as many suffixes (32)."),
    Option("length", int, "N", "Rank: tokens in a prefix and a suffix (8)."),
    Option("cut", str, "K,K|all", "Rank: tokens in a prefix; else each quarter."),
    Option("kind", str, "probability|logit", "logit centres a language model's log-probabilities."),
)
_SIZE = 32
_DATA = flag("TEXT", "Documents, one a line, or a set's name; else built in.")
_CLASS = flag("LABEL", "A classifier's class; else its first.", "--class")
_PRECISION = flag("", "Stored weights take float64, others float32.")
_MODELS = argument(
    "MODEL...",
    "Checkpoints, state dicts, Hugging Face models or FILE.py:FUNCTION. "
    "Each is compared with the first.",
)


@option_groups(added=_PARTS, search=_SEARCH, projecting=_PROJECTING, hints=HINTS, layout=LAYOUT)
def axioms(
    typed: typer.Context,
    *,
    model: Annotated[Path, _CELL_MODEL],
    data: Annotated[str, flag("DATA", "Text to read: a file, a folder or a set's name.", "--data")],
    reading: Annotated[
        Reading, flag("", "One word for all states, or a word for each state.")
    ] = Reading["both"],
    added: Options,
    out: ReportFlag = None,
    figure_format: FigureFormatFlag = FigureFormat["png"],
    search: Options,
    projecting: Options,
    hints: Options,
    layout: Options,
    seed: SeedFlag = 0,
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
    figures = (f"{name}.{figure_format.value}" for part in parts for name in _AXIOM_FIGURES[part])
    folder = report_folder(out, (model, data, *hints.values()), overwrite, *figures)

    from rnnscope.analyses.axioms import UNUSABLE, probe
    from rnnscope.loading import Hints, load_model

    options: Options = search | projecting | {"layout": layout, "seed": seed}
    with progress_display() as progress:
        loaded = load_model(model, Hints(**hints), unusable=UNUSABLE)
        found = probe(loaded, data, parts, readings, progress=progress, note=show_notes, **options)
    show_report(found, folder, typed.obj, as_json, figure_format.value)


def _parts(added: Options) -> list[str]:
    parts = [one for one in ("structure", "projection", "geometry") if {one, "all"} & set(added)]
    if "skip_tests" not in added:
        return ["axioms", *parts]
    if not parts:
        raise UserError("--skip-tests needs --structure, --projection or --geometry beside it")
    return parts


@option_groups(question=_QUESTION, limits=_LIMITS, hints=NETWORK_HINTS)
def discover(
    typed: typer.Context,
    *,
    models: Annotated[list[str], _ANY_MODEL],
    question: Options,
    out: ReportFlag = None,
    figure_format: FigureFormatFlag = FigureFormat["png"],
    limits: Options,
    hints: Options,
    seed: SeedFlag = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Name the group, monoid or Lie algebra that a model has learned, from its outputs alone.

    A state dict must have an output layer. One with further tensors is refused, until --readout
    confirms that they play no part. --vocabulary is optional, and names the words.

    A count of words takes the most frequent ones of one of our models, and those that a Hugging
    Face model predicts most often. Otherwise it takes the vocabulary's first. All outputs are read,
    except that a language model of more than 128 words gives those of the words used. A tracker is
    compared with its own task. Finding nothing is a result, so the exit status is 0.

    In the JSON, "report" is the library's report, and "word_names" and "output_names" name its
    words and classes. With several checkpoints, "models" lists such a document for each.

    Example: rnnscope discover s3-gru --out findings

    Example: rnnscope discover mine.py:build --task S3

    Example: rnnscope discover grokked.py:build --outputs pairs
    """
    figures = (f"{name}.{figure_format.value}" for name in _DISCOVERY_FIGURES)
    inputs = *models, question.get("task"), question.get("data"), *hints.values()
    folder = report_folder(out, inputs, overwrite, "machine.dot", "generators.g", *figures)

    from rnnscope.analyses.discover import discover as search
    from rnnscope.loading import Hints, load_models

    with progress_display() as progress:
        loaded = load_models(models, Hints(**hints))
        found = search(loaded, seed=seed, progress=progress, note=show_notes, **question, **limits)
    show_report(found, folder, typed.obj, as_json, figure_format.value)


@option_groups(
    ablation=_ABLATION, design=_CONTEXT, sample=_RANK, layout=LAYOUT, hints=READING_HINTS
)
def measure(
    typed: typer.Context,
    *,
    models: Annotated[list[str], _MODELS],
    data: Annotated[str | None, _DATA] = None,
    ablation: Options,
    design: Options,
    sample: Options,
    class_: Annotated[str | None, _CLASS] = None,
    out: ReportFlag = None,
    plot: Annotated[Path | None, flag("FILE", "Draw it, as .png, .svg or .pdf.")] = None,
    precision: Annotated[Precision | None, _PRECISION] = None,
    memory: Annotated[int, flag("MIB", "The cap on a batch.", min=1)] = 512,
    device: DeviceFlag = "auto",
    seed: Annotated[int, flag("N", "Fixes the sample.")] = 0,
    layout: Options,
    hints: Options,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure how far back language models look, in nats a token at each gap.

    The context beyond a gap is cut off, or swapped for another document's, and the loss rises by
    what it was worth. Several models share their windows, and get paired differences.

    Any option from --gaps to --kind asks for two other measures in its place: the contrastive
    information of sentences' openings, and the separation rank on a sample. A classifier gets the
    rank. Give --ablate or another of the first options as well, and all three run.

    If --data is what a checkpoint was trained on, only the texts that it held out are used, and
    with several checkpoints only those that all of them held out. Text of which a vocabulary holds
    under 10% is refused, or under 50% if the way to split it had to be inferred.

    The trigram baseline is a Kneser–Ney model. It is fitted on up to 20,000 of the other texts, and
    never on the sample or copies of it. The perplexity is that of the sample's tokens after the
    prefix. A model counts as large past 10 million weights.

    A state dict or FILE.py:FUNCTION with an output for each word is read as a language model. Any
    other is a classifier, and --class reads any of them as one. A sentence is read after <s>,
    <bos>, <eos> or the like, if the vocabulary has such a token.

    In --json, the key ablation has each model's gains and the differences, and context has the
    information. The first model's ranks stand at the top, and other_models has the rest.

    Example: rnnscope measure distilbert/distilgpt2 --data reviews.txt --by-layer --out context
    """
    from rnnscope.report.figures import figure_format, save_figure

    with_ranks = bool(design or sample)
    if "ablate" in ablation:
        rule = "--ablate must be numbers from 1 such as 1,2,8"
        ablation["gaps"] = _numbers(ablation.pop("ablate"), rule, 1)
    if "layer_groups" in ablation:
        ablation["by_layer"] = True
    sample = {"size": _SIZE, "length": 8} | sample
    sample["cuts"] = _cuts(sample.pop("cut", None), sample["length"])
    if (gaps := design.pop("gaps", None)) not in (None, "none"):
        design["gaps"] = _numbers(gaps, "--gaps must be none, or numbers from 0 such as 0,2,8", 0)
    insist = any(map(design.get, ("gaps", "blocks", "block_size")))
    usual = {"prefix": 4, "suffix": 4, "baselines": True, "block_size": min(sample["size"], _SIZE)}
    design = usual | design
    if plot is not None:
        figure_format(plot)
    inputs = *models, data, *hints.values()
    picture = plot and Output(plot, inputs, overwrite)
    folder = report_folder(out, inputs, overwrite, "context.png", "tokens.csv")

    from rnnscope.analyses.measure import measure_models
    from rnnscope.analyses.sentences import choose_pool
    from rnnscope.loading import Hints, load_models

    scoring = {"label": class_, "precision": precision, "device": device, "memory": memory * 2**20}
    sample |= {"design": None if gaps == "none" else design, "insist": insist, "scoring": scoring}
    sample |= {"ablation": ablation, "with_ranks": with_ranks}
    with progress_display() as progress:
        loaded = load_models(models, Hints(**hints))
        pool = choose_pool(loaded, data, progress=progress, **layout)
        result = measure_models(loaded, pool, seed=seed, progress=progress, **sample)
    show_notes(*result.notes)
    show_report(result, folder, typed.obj, as_json)
    if picture:
        name = shown(models[0]) if len(models) == 1 else f"{len(models)} models"
        with picture.writing() as path:
            save_figure(result.figure(f"{name} on {pool.corpus.name}"), path)
        note(f"Drew {plot}.")


def _numbers(given: str, rule: str, minimum: int, maximum: int = 10**9 - 1) -> list[int]:
    parts = [part.strip() for part in given.split(",")]
    if not all(
        one.isdecimal() and len(one) < 10 and minimum <= int(one) <= maximum for one in parts
    ):
        raise UserError(f"{rule}; got {given!r}")
    return sorted(set(map(int, parts)))


def _cuts(given: str | None, length: int) -> list[int] | None:
    if length < 2:
        raise UserError(f"--length must be at least 2; got {length}")
    if given == "all":
        return None
    if given is None:
        return sorted({max(length * quarter // 4, 1) for quarter in (1, 2, 3)})
    return _numbers(given, f"--cut must be all, or numbers from 1 to {length - 1}", 1, length - 1)
