"""Figures of where a network keeps its state."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from liegroup.localization import Localization, SiteReport

from .figures import subplots, write_cells
from .machines import colours, short
from .page import Picture

_MAX_SITES, _MAX_IRREPS, _MAX_ARROWED, _MAX_WORDS = 16, 14, 24, 3
_SWAPS = {"swap_now": ("present", "control_now"), "swap_later": ("later", "swap_control")}
_ARROW = {"arrowstyle": "->", "color": "0.2", "connectionstyle": "arc3,rad=0.15"}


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
    caption = (
        f"Left: values at {best.name}, coloured by state. An arrow shows where a word takes a "
        "state's mean. Right: how often the answer becomes that of the state swapped in, with 95% "
        "intervals, beside a random shift of the same size."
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
    axes.set_xticks(places, list(map(short, checkpoints)), rotation=30, ha="right")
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
    states, groups = np.unique(best.point_states, return_inverse=True)
    x, y = best.points.T[:2]
    axes.scatter(x, y, s=12, c=colours(len(states))[groups], alpha=0.6, linewidths=0)
    title = f"The plane of {best.irreps[0].label}" if best.irreps else "The leading plane"
    axes.set(title=title, xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    if moves is None or found.states is None or len(found.states) > _MAX_ARROWED:
        return
    centres = dict(zip(found.states.tolist(), best.centres, strict=True))
    moving = np.flatnonzero((moves[found.states] != found.states[:, None]).any(axis=0)).tolist()
    for word, style in zip(moving[:_MAX_WORDS], ("-", "--", ":"), strict=False):
        axes.plot([], [], style, color="0.2", label=short(words[word]))
        for state, centre in centres.items():
            if (target := centres.get(int(moves[state, word]))) is not None:
                axes.annotate("", target, centre, arrowprops=_ARROW | {"linestyle": style})
    if moving:
        axes.legend(title="word", fontsize="small")
