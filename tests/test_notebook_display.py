"""As a cell's last line, a result shows as a short summary."""

import io
import json
from fractions import Fraction
from types import SimpleNamespace

import mpmath
import numpy as np
import torch
from matplotlib.image import imread

import liegroup
import seprank
from liegroup.discovery.automaton.machine import Machine
from rnnscope import models
from rnnscope.models.training import Epoch
from rnnscope.report.figures import new_figure


def shown(result):
    """Return the text of IPython's printer, which passes over a method that is only inherited."""
    if "_repr_pretty_" not in vars(type(result)):
        return repr(result)
    parts = []
    printer = SimpleNamespace(text=parts.append, break_=lambda: parts.append("\n"))
    vars(type(result))["_repr_pretty_"](result, printer, False)
    return "".join(parts)


class Sum(torch.nn.Module):
    def forward(self, vectors):
        return vectors.sum((1, 2))


def test_ranks_and_context_show_what_they_print():
    def repeats(ids):
        return np.log(np.where(np.diff(ids) == 0, 0.7, 0.1)).sum(axis=1)

    sentences = np.random.default_rng(0).integers(4, size=(64, 12)).tolist()
    context = seprank.context_use(repeats, sentences, gaps=(0, 1), size=8)
    for result in (
        context,
        context[0],
        context.minus(context)[0],
        *seprank.measure_cuts(repeats, sentences, size=8, length=4, cuts=[2]),
        seprank.certify(width=2, depth=1, length=4, dim=2),
        seprank.certify_module(Sum(), length=2, dim=1, inputs="continuous"),
    ):
        assert shown(result) == str(result) == repr(result)
        assert result._repr_html_().startswith("<div><p>") and json.loads(result.to_json())


def test_tensor_results_are_short_at_any_size():
    matrix = np.diag(np.arange(300.0, 0, -1))
    for result in (seprank.spectrum(matrix, rows=(0,)), seprank.schmidt(matrix, rows=(0,))):
        assert "300.0 299.0" in shown(result) and "(300 in all)" in shown(result)
        assert len(shown(result)) < 200 and repr(result) == str(result)
    bounds = seprank.mixture_bounds([[Fraction(1, 4), 0], [0, Fraction(3, 4)]], rows=(0,))
    assert shown(bounds) == "components of the least mixture: 2; separation rank: 2"
    assert "weights 0.75 0.25;" in shown(bounds.mixture)
    assert json.loads(bounds.to_json())["mixture"]["weights"] == ["3/4", "1/4"]


def test_a_spectrum_past_the_range_of_floats_keeps_its_size():
    values = np.array([mpmath.mpf(1), mpmath.mpf("1e-400")])
    assert "1.0e-400" in shown(seprank.Spectrum(values, 2, 0.0))
    assert "units of 10^-900" in shown(seprank.Spectrum(np.ones(1), 1, 0.0, log10_scale=-900.0))


def test_a_long_history_shows_its_ends_and_its_best_epoch():
    history = models.History(tuple(Epoch(1 / n, abs(n - 700)) for n in range(1, 5001)))
    for view in (shown(history), history._repr_html_()):
        assert "from epoch 700" in view and "0.3333" in view and "4300" in view and "…" in view
        assert len(view) < 5000 and "None" not in view
    assert "finished: 0" in shown(models.History())


def test_a_large_machine_and_many_solutions_are_cut_short():
    machine = Machine(np.add.outer(np.arange(500), np.arange(90)) % 500, np.arange(500) % 2)
    assert shown(machine).splitlines()[-1].split() == ["499", "1", "499", *"0123456"]
    assert "8 of 90 words" in shown(machine)
    status = (liegroup.Status.SOLVED,) + (liegroup.Status.STALLED,) * 999
    solution = liegroup.Solution(
        torch.ones(1000, 3), torch.ones(1000), torch.zeros(1000), status, 0
    )
    assert "1 of 1,000" in shown(solution)
    assert [one._repr_html_().count("<tr>") for one in (machine, solution)] == [22, 22]


def test_one_axiom_shows_beside_its_controls_and_text_stays_text():
    words = np.random.default_rng(0).normal(size=(5, 2))
    report = liegroup.check_axioms(
        torch.add,
        words,
        [[0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 0]],
        initial_state=[1.0, 1.0],
        tests=["inverse"],
        problems=4,
        vocabulary=["<b>$"] * 5,
    )
    result = report["inverse"]
    assert result.controls
    assert all(name in shown(result) for name in ("inverse", "the model", *result.controls))
    assert "&lt;b&gt;<span>$</span>" in report._repr_html_() and "<b>" not in report._repr_html_()
    assert shown(report) == str(report) == repr(report)


def test_a_figure_draws_itself_without_pyplot():
    assert imread(io.BytesIO(new_figure(2, 1)._repr_png_())).shape[:2] == (120, 240)
