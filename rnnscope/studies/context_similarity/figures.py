"""Figure 3's word-by-word maps, and similarity by distance beside its controls."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.report.figures import new_figure

from .plan import DISTANCES, NAME, PRINTED
from .summary import Model, Similarities

_ROWS = {
    "more layers": [size for size in PRINTED if size[1] == 1],
    "more units": [size for size in PRINTED if size[0] == 1],
}
_PANELS = {
    "trained": "trained, one sentence",
    "other_sentences": "trained, different sentences",
    "excess": "the first less the second",
    "untrained": "untrained (own scale)",
}
_LONGEST_LABEL = 16


def figures(found: Similarities) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures."""
    yield f"{NAME}-maps", _maps(found)
    yield f"{NAME}-distances", _distances(found)


def _maps(found: Similarities) -> Figure:
    """Draw the example sentence under each model, laid out as in the paper, on one colour scale."""
    figure = new_figure(11.5, 8)
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    words = [word[:_LONGEST_LABEL] for word in found.words]
    lowest = min(0, *(model.map.min() for model in found.models.values()))
    images = []
    for row, sizes in zip(panels, _ROWS.values(), strict=True):
        for axes, size in zip(row, sizes, strict=True):
            axes.set_xticks(range(len(words)), words, rotation=90, size=8, parse_math=False)
            axes.set_yticks(range(len(words)), words, size=8, parse_math=False)
            if (model := found.models.get(size)) is None:
                axes.set_title("not run", fontsize="medium")
                continue
            images.append(axes.imshow(model.map, cmap="viridis", vmin=lowest, vmax=1))
            mean = model.map[~np.eye(len(words), dtype=bool)].mean()
            axes.set_title(f"{_title(model)}: mean {mean:.2f}", fontsize="medium")
    figure.colorbar(images[0], ax=panels, shrink=0.6, label="cosine, averaged over seeds")
    return figure


def _distances(found: Similarities) -> Figure:
    """Draw a row for depth and one for width, with a panel for each measure."""
    figure = new_figure(12, 6.5)
    panels = figure.subplots(2, len(_PANELS), sharex=True, sharey="col")
    panels[0, 1].sharey(panels[0, 0])
    panels[0, 2].sharey(panels[0, 0])
    colours = {size: f"C{number}" for number, size in enumerate(PRINTED)}
    for row, (name, sizes) in zip(panels, _ROWS.items(), strict=True):
        present = [size for size in sizes if size in found.models]
        for axes, measure in zip(row, _PANELS, strict=True):
            for size in present:
                _curve(axes, found.models[size], measure, colours[size])
            axes.set_xticks([1, *DISTANCES[4::5]])
            axes.grid(alpha=0.25)
        row[0].set_ylabel(f"{name}: mean cosine")
        if present:
            row[0].legend(frameon=False, fontsize="small")
    for axes, title in zip(panels[0], _PANELS.values(), strict=True):
        axes.set_title(title, fontsize="medium")
    figure.supxlabel("distance in words (shaded: 95% intervals)", fontsize="medium")
    return figure


def _curve(axes: Axes, model: Model, measure: str, colour: str) -> None:
    estimates = [model.similarity(measure, distance) for distance in DISTANCES]
    axes.plot(DISTANCES, [one.mean for one in estimates], color=colour, label=_title(model))
    if len(model.results) > 1:
        low, high = np.transpose([one.interval for one in estimates])
        axes.fill_between(DISTANCES, low, high, color=colour, alpha=0.2, linewidth=0)


def _title(model: Model) -> str:
    return f"{model.title} (off target)" if model.missed else model.title
