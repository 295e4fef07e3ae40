"""The figures of `rnnscope discover`.

A machine is drawn beside the model's states, and matrices by their spectrum, error and brackets.
The last figures show where the network keeps its state.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from liegroup import AutomatonReport, Localization, OperationReport, RepresentationReport
from liegroup.localization.measure import SiteReport

from .figures import name_models, subplots, write_cells
from .machines import MAX_IN_LEGEND, colours, draw_diagram, legend, short
from .page import Picture

_MAX_COMPONENTS = 128
_DIRECTIONS = 8
_PLANES = 600
_SMALLEST = 1e-16
_MAX_WRITTEN = 8
_MAX_SITES, _MAX_IRREPS, _MAX_ARROWED = 16, 14, 24
_ARROW_STYLES = ("-", "--", ":")
_SWAPS = {"swap_now": ("present", "control_now"), "swap_later": ("later", "swap_control")}
_ARROW = {"arrowstyle": "->", "color": "0.2", "connectionstyle": "arc3,rad=0.15"}
_BRACKETS = (
    "The generators E are a basis of the Lie algebra. Each row writes the bracket [A, B] = AB − BA "
    "of two of them in that basis. Zero means that the pair commutes. The numbers depend on the "
    "basis, and the algebra's name does not."
)


class Cloud(NamedTuple):
    """The model's vector after each of some sequences, with the state or class that each has.

    The vectors are ``hidden`` states, or else outputs. ``lengths`` is the least and the greatest.
    """

    vectors: np.ndarray
    groups: np.ndarray
    hidden: bool
    lengths: tuple[int, int]


def draw_machine(
    report: AutomatonReport, cloud: Cloud, words: Sequence[str], classes: Callable[[int], str]
) -> Picture:
    """Draw the diagram, if there is a machine, beside the cloud."""
    machine = report.machine
    if machine is None:
        figure, axes = subplots(7, 4.6)
        shown = np.unique(cloud.groups)
        cloud = cloud._replace(groups=np.searchsorted(shown, cloud.groups))
        names = [classes(one) for one in shown]
        return Picture(figure, draw_cloud(axes, cloud, names, "class"), "states")
    names = [f"{state}: {classes(one)}" for state, one in enumerate(machine.outputs)]
    regular = report.kind == "group" and report.order == len(names) == len(machine.recurring()[0])
    if len(names) <= MAX_IN_LEGEND:
        figure, (left, right) = subplots(10, 4.8, 1, 2, width_ratios=[1, 1.1])
    else:
        figure, (left, right) = subplots(8.5, 13, 2, 1, height_ratios=[8, 5])
    title = "Cayley graph" if regular else "State diagram"
    left.set_title(f"{title} of {short(report.name, 40)}" if regular and report.name else title)
    caption = draw_diagram(left, machine.transitions, words)
    by = "element" if regular else "state"
    return Picture(figure, f"{caption} {draw_cloud(right, cloud, names, by)}", "states")


def draw_agreement(report: AutomatonReport) -> Picture:
    """Draw how often the machine gives the model's class, against the length."""
    figure, axes = _by_length(report.agreement, report.learning_length, "the machine")
    guess = sorted(report.baseline.items())
    axes.plot(*zip(*guess, strict=True), ":", color="0.3", label="always the commonest class")
    axes.legend()
    axes.set(ylabel="agreement with the model", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "How often the machine gives the model's class, on fresh sequences."
    return Picture(figure, caption, "agreement")


def _by_length(values: Mapping[int, float], learnt: int | None, label: str) -> tuple[Figure, Axes]:
    """Plot a score against the length, and shade the lengths that were used to learn."""
    figure, axes = subplots(7, 3.2)
    axes.plot(*zip(*sorted(values.items()), strict=True), "o-", label=label)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("words in a fresh sequence")
    axes.grid(alpha=0.3)
    if learnt:
        left = min(axes.get_xlim()[0], learnt / 1.2)
        axes.axvspan(left, learnt, color="0.9", zorder=0, label="lengths used to learn")
        axes.set_xlim(left=left)
    axes.legend()
    return figure, axes


def draw_cloud(axes: Axes, cloud: Cloud, names: Sequence[str], by: str) -> str:
    """Draw the points, coloured ``by`` "element", "state" or "class", and return the caption.

    Classes are read from these very vectors, so their plane is not chosen to part them.
    """
    what = "hidden states" if cloud.hidden else "outputs"
    axes.set_title(f"{what.capitalize()}, coloured by {by}")
    finite = np.isfinite(cloud.vectors).all(axis=1)
    if finite.sum() < len(finite) / 2:
        axes.set_axis_off()
        return f"Most {what} are not finite, so none is drawn."
    groups, points = cloud.groups[finite], _components(cloud.vectors[finite])
    if by == "class" or not 1 < len(set(groups[::2])) < len(groups[::2]):
        axes.set(xlabel="first principal component", ylabel="second principal component")
        squares = np.square(points).sum(axis=0)
        how = "They are all the same."
        if squares.any():
            how = f"The plane holds {squares[:2].sum() / squares.sum():.0%} of their variance."
    else:
        points, right = separate(points[:, :_MAX_COMPONENTS], groups)
        groups = groups[1::2]
        axes.set(xlabel="a plane that parts the colours, fitted on a second sample")
        axes.set(xticks=[], yticks=[])
        how = (
            "The plane was fitted on a second such sample, to part the colours. In the whole "
            f"space, {right:.0%} of the points lie nearest their own colour's centre; the "
            f"commonest colour has {np.bincount(groups).max() / len(groups):.0%}."
        )
    shades = colours(len(names))
    axes.scatter(points[:, 0], points[:, 1], c=shades[groups], s=12, alpha=0.7, linewidths=0)
    if len(names) <= MAX_IN_LEGEND:
        handles = [Line2D([], [], color=shade, marker="o", ls="") for shade in shades]
        title = "class" if by == "class" else "state: class"
        legend(axes, handles, names, title=title, loc="center left", bbox_to_anchor=(1, 0.5))
    lack = "" if cloud.hidden else "The model gives no hidden state to show. "
    return (
        f"{lack}The points are the model's {what} after {len(groups):,} random sequences of "
        f"{cloud.lengths[0]} to {cloud.lengths[1]} words, coloured by {by}. {how}"
    )


def separate(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit Fisher's discriminants on the even rows. Return the odd rows in a plane of them.

    The second result is the share of odd rows that lie nearest their own group's centre.
    """
    count, random = len(set(groups[::2])), np.random.default_rng(0)
    # Without this noise, a direction in which no group spreads would be dropped, and it parts best.
    noise = random.normal(0, np.sqrt(1e-3 * points.var(axis=0).mean()) or 1, points[::2].shape)
    fitted = LinearDiscriminantAnalysis(priors=np.full(count, 1 / count))
    fitted.fit(points[::2] + noise, groups[::2])
    right = fitted.score(points[1::2], groups[1::2])
    held_out, centres = (
        fitted.transform(x)[:, :_DIRECTIONS] for x in (points[1::2], fitted.means_)
    )
    if (size := held_out.shape[1]) < 2:
        return np.column_stack([held_out, points[1::2, :2]])[:, [0, -1]], right
    # The first two discriminants may stack groups, so other planes of the first few are tried.
    tried = np.linalg.qr(random.normal(size=(_PLANES * (size > 2), size, 2)))[0]
    planes = [np.eye(size, 2), *tried]
    plane = min(planes, key=lambda one: np.mean(1 / (1 + pdist(centres[:64] @ one) ** 4)))
    return held_out @ plane, right


def _components(vectors: np.ndarray) -> np.ndarray:
    """Return each vector's principal components, of which there are two at least."""
    with np.errstate(invalid="ignore"):  # Equal vectors have no variance to share out.
        return PCA(svd_solver="full").fit_transform(np.pad(vectors, ((0, 0), (0, 1))))


def draw_spectrum(report: RepresentationReport) -> Picture:
    """Draw the singular values, and mark the gap that gives the dimension."""
    figure, axes = subplots(7, 3.4)
    kept = report.dimension or 0
    values = np.maximum(report.singular_values, _SMALLEST)[: max(24, 2 * kept)]
    places = np.arange(1, len(values) + 1)
    axes.semilogy(places[:kept], values[:kept], "o", color="C0")
    axes.semilogy(places[kept:], values[kept:], "o", color="0.5", mfc="none")
    title = f"No clear gap: the widest is a factor of {report.gap:.3g}"
    if kept:
        title = f"Dimension {kept}, with a gap of a factor of {report.gap:.3g}"
    if 0 < kept < len(values):
        axes.axhspan(values[kept], values[kept - 1], color="C0", alpha=0.12, lw=0)
    axes.set(title=title, xlabel="rank", ylabel="singular value over the largest")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = "The singular values of the model's outputs, arranged as prefixes by suffixes."
    return Picture(figure, f"{caption} Those above a gap count.", "spectrum")


def draw_error(report: RepresentationReport) -> Picture:
    """Draw how far the matrices' outputs lie from the model's, against the length."""
    drawn = {length: max(one, _SMALLEST) for length, one in report.error.items()}
    figure, axes = _by_length(drawn, report.settings["length"], "the matrices")
    axes.set(yscale="log", ylabel="relative error against the model")
    axes.set_ylim(min(0.008, axes.get_ylim()[0]), max(1.5, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    caption = "How far the matrices' outputs lie from the model's, on fresh sequences."
    return Picture(figure, caption, "error")


def draw_brackets(constants: np.ndarray) -> Picture:
    """Draw the bracket of each pair of generators as a row of coefficients."""
    size = len(constants)
    pairs = list(combinations(range(size), 2))
    rows, written = np.array([constants[pair] for pair in pairs]), size <= _MAX_WRITTEN
    figure, axes = subplots(7, min(1.3 + 0.36 * len(pairs), 9))
    limit = max(np.abs(rows).max(), 0.1)
    image = axes.imshow(rows, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.set_xlabel("coefficient of each generator")
    if not written:
        axes.set_ylabel("pair of generators")
        figure.colorbar(image)
        return Picture(figure, _BRACKETS, "brackets")
    axes.set_xticks(range(size), [f"$E_{one + 1}$" for one in range(size)])
    axes.set_yticks(range(len(pairs)), [f"$[E_{i + 1}, E_{j + 1}]$" for i, j in pairs])
    write_cells(axes, rows, "z.2f", abs(rows) > 0.6 * limit)
    return Picture(figure, _BRACKETS, "brackets")


def draw_operation(report: OperationReport) -> Picture:
    """Draw the model's table, beside the entries in which the nearest group differs."""
    nearest = report.nearest
    figure, (panels,) = subplots(9, 4.2, 1, 1 + (nearest is not None), squeeze=False)
    panels[0].imshow(np.ma.masked_less(report.table, 0), interpolation="nearest")
    panels[0].set_title("The model's answer to (a, b)")
    caption = "Each colour is one answer."
    if nearest is not None:
        panels[1].imshow(report.table != nearest, "Greys", vmin=0, vmax=1, interpolation="nearest")
        panels[1].set_title(f"Entries that differ from the group's: {report.differing:,}")
        caption += " On the right, a black entry differs from the nearest group's."
    for axes in panels:
        axes.set(xlabel="b", ylabel="a")
    return Picture(figure, caption, "table")


def draw_training(learned: Mapping[str, Mapping[str, float]], measure: str) -> Picture:
    """Draw a row for each algebra and a column for each checkpoint, with how well it holds."""
    names = list(dict.fromkeys(name for found in learned.values() for name in found))
    names = names or ["nothing found"]
    values = np.array([[found.get(name, np.nan) for found in learned.values()] for name in names])
    figure, axes = subplots(min(3.5 + 0.7 * len(learned), 14), 2 + 0.4 * len(names))
    shades = np.log2(1 + values)
    top = np.nanmax(shades, initial=1)
    axes.imshow(shades, "Blues", vmin=-0.3 * top, vmax=top, aspect="auto")
    write_cells(axes, values, ".4g", shades > 0.55 * top)
    axes.set_yticks(range(len(names)), [short(name, 30) for name in names])
    name_models(axes, learned)
    axes.set_title(measure.capitalize())
    caption = f"What each checkpoint had learned. A cell gives the {measure}."
    return Picture(figure, f"{caption} An empty cell means that it was not found.", "training")


def draw_irreps(found: Localization) -> Picture:
    """Draw each irrep's share of each site's variance, or the whole state's without a group."""
    sites = _leading_sites(found)
    labels, rows = [one.label for one in found.best.irreps[:_MAX_IRREPS]], []
    for site in sites:
        shares = dict.fromkeys(labels, 0.0) | {one.label: one.explained for one in site.irreps}
        untrained = site.untrained.get("explained", np.nan)
        rows.append([site.explained, untrained, *map(shares.get, labels)])
    table, columns = np.array(rows), ["the state", "untrained", *labels]
    figure, axes = subplots(3.5 + 0.6 * len(columns), 2 + 0.35 * len(sites))
    axes.imshow(table, "Blues", vmin=0, vmax=1, aspect="auto")
    write_cells(axes, table, "z.2f", table > 0.55, size="small")
    axes.axvline(1.5, color="black")
    axes.set_xticks(range(len(columns)), columns, rotation=35, ha="right")
    axes.set_yticks(range(len(sites)), [short(site.name, 32) for site in sites])
    axes.set_title("Share of each site's variance")
    text = "The share of each site's variance that the state explains, and the same if untrained."
    return Picture(figure, text + " The other columns split it by irrep." * bool(labels), "irreps")


def draw_swap(found: Localization, moves: np.ndarray | None, words: Sequence[str]) -> Picture:
    """Draw the best site's plane beside every site's swap. ``moves`` is (states, words)."""
    sites, best = _leading_sites(found), found.best
    figure, (plane, bars) = subplots(11, max(4.4, 1.5 + 0.4 * len(sites)), 1, 2)
    _draw_plane(plane, found, moves, words)
    names = [name for name in _SWAPS if any(np.isfinite(getattr(one, name)) for one in sites)]
    for number, name in enumerate(names):
        places = np.arange(len(sites)) + 0.4 * number - 0.2 * (len(names) - 1)
        values = np.array([getattr(site, name) for site in sites])
        ends = np.array([site.intervals[name] for site in sites]).T
        when, control = _SWAPS[name]
        bars.barh(places, values, 0.38, xerr=abs(ends - values), label=f"the {when} answer")
        label = None if number else "after a random shift"
        bars.plot([getattr(site, control) for site in sites], places, "kx", label=label)
    bars.set_yticks(range(len(sites)), [short(site.name, 32) for site in sites])
    bars.set(xlim=(0, 1.03), ylim=(len(sites) - 0.4, -0.6), title="How often a swap is followed")
    if names:
        bars.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, fontsize="small")
    by = "the state's first coordinate" if found.states is None else "state"
    arrows = " An arrow shows where a word takes a state's mean." * bool(plane.texts)
    caption = (
        f"Left: values at {best.name}, coloured by {by}.{arrows} Right: how often the answer "
        "becomes that of the state swapped in, with 95% intervals, beside a random shift of the "
        "same size."
    )
    return Picture(figure, caption, "swap")


def draw_shares(checkpoints: Mapping[str, Localization]) -> Picture:
    """Draw each irrep's share through training, at the last checkpoint's best site."""
    best = list(checkpoints.values())[-1].best
    sites = [found.sites.get(best.name) for found in checkpoints.values()]
    figure, axes = subplots(7.5, 3.8)
    places = np.arange(len(sites))
    axes.plot(places, [one.explained if one else np.nan for one in sites], "k:", label="the state")
    for label in (irrep.label for irrep in best.irreps[: _MAX_IRREPS // 2]):
        parts = [site and {one.label: one for one in site.irreps}.get(label) for site in sites]
        axes.plot(places, [one.explained if one else np.nan for one in parts], "o-", label=label)
        ends = np.array([one.intervals["explained"] if one else (np.nan,) * 2 for one in parts])
        axes.fill_between(places, *ends.T, alpha=0.2)
    name_models(axes, checkpoints)
    axes.set(ylabel=f"share of variance at {short(best.name)}", ylim=(-0.02, None))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    caption = "The share of each irrep of the last checkpoint's group, with 95% intervals."
    return Picture(figure, caption, "shares")


def _leading_sites(found: Localization) -> list[SiteReport]:
    """Keep the best site and those that explain most, in the model's order."""
    ranked = sorted(found.sites.values(), key=lambda one: (one is not found.best, -one.explained))
    return [site for site in found.sites.values() if site in ranked[:_MAX_SITES]]


def _draw_plane(
    axes: Axes, found: Localization, moves: np.ndarray | None, words: Sequence[str]
) -> None:
    best = found.best
    if found.states is None:
        shades = best.point_states[:, 0]
    else:
        states, groups = np.unique(best.point_states, return_inverse=True)
        shades = colours(len(states))[groups]
    axes.scatter(best.points[:, 0], best.points[:, 1], s=12, c=shades, alpha=0.6, linewidths=0)
    title = f"The plane of {best.irreps[0].label}" if best.irreps else "The leading plane"
    axes.set(title=title, xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    if moves is None or found.states is None or len(found.states) > _MAX_ARROWED:
        return
    centres = dict(zip(found.states.tolist(), best.centres, strict=True))
    moving = np.flatnonzero((moves[found.states] != found.states[:, None]).any(axis=0))
    drawn = moving[: len(_ARROW_STYLES)].tolist()
    for word, style in zip(drawn, _ARROW_STYLES, strict=False):
        axes.plot([], [], style, color="0.2")
        for state, centre in centres.items():
            if (target := centres.get(int(moves[state, word]))) is not None:
                axes.annotate("", target, centre, arrowprops=_ARROW | {"linestyle": style})
    if drawn:
        legend(axes, axes.get_lines(), [words[one] for one in drawn], title="word")
