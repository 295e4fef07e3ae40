"""The figure that goes with each claim."""

from collections.abc import Iterator

from rnnscope.claims.claim import Context
from rnnscope.claims.ledger import Entry

from ..figures import new_figure
from ..pages.page import Picture
from . import rank, studies


def pictures(entry: Entry, context: Context) -> Iterator[Picture]:
    """Draw the evidence of a claim that ``context`` has checked."""
    name = entry.claim.id
    if name in rank.DRAWINGS:
        figure = new_figure(5, 3.3)
        axes = figure.subplots()
        caption = rank.DRAWINGS[name](axes, entry.finding)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
        yield Picture(figure, caption)
    elif name in studies.SHOWN:
        yield from studies.pictures(entry, context)
    else:
        from . import lie

        yield lie.DRAWINGS[name](context)
