"""Work that the application's tests share, or can do without."""

import pytest
from matplotlib.figure import Figure

from rnnscope.claims import Context


@pytest.fixture(scope="session")
def ledger_context():
    """One run of the ledger, so that each claim is checked once however many tests read it."""
    return Context()


@pytest.fixture
def plain_layout(monkeypatch):
    """Draw each figure in full, but skip the spacing of its panels, which takes twice as long."""
    save = Figure.savefig

    def savefig(figure, *arguments, **options):
        figure.set_layout_engine(None)
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", savefig)
