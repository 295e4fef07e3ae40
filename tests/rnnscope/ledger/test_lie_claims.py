"""Each of the Lie paper's checks, on planted evidence for either verdict and on a real training."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import liegroup
from liegroup.axioms.check import rotations
from liegroup.statistics import mean_interval
from rnnscope import models
from rnnscope.claims import Context, Finding, Verdict, level
from rnnscope.corpora import Labelled
from rnnscope.errors import UserError
from rnnscope.ledger import lie_axioms as axioms
from rnnscope.ledger import lie_gru
from rnnscope.ledger.lie_axioms import judge_group, judge_transport, residual
from rnnscope.ledger.lie_gru import judge_cone, judge_distance, judge_starts
from rnnscope.ledger.verify import verify
from rnnscope.studies.gru_grid.plan import ScoredGRU
from rnnscope_core.results import strict_json

CONFIRMED, NOT_REPRODUCED, INCONCLUSIVE = (
    Verdict.CONFIRMED,
    Verdict.NOT_REPRODUCED,
    Verdict.INCONCLUSIVE,
)
CLAIMS = (*axioms.CLAIMS, *lie_gru.CLAIMS)
CHECKS = {claim.id: claim.check for claim in CLAIMS}
SENTENCES = np.random.default_rng(0).integers(30, size=(80, 6)).tolist()


@pytest.fixture(autouse=True)
def quick_discovery(monkeypatch):
    monkeypatch.setattr(axioms, "_TRACKERS", {"flip-flop": {"length": 8}})
    monkeypatch.setattr(axioms, "_MAX_STATES", 8)
    monkeypatch.setattr(axioms, "_WORDS", 3)
    short = partial(liegroup.discover_automaton, max_length=32)
    monkeypatch.setattr(liegroup, "discover_automaton", short)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def verdicts(finding):
    return {name: one.verdict for name, one in finding.readings.items()}


def judge_test(found, test, passes):
    return axioms.judge_test(found, test, passes, "does it")


def assert_no_test_is_confirmed_with_its_negation(found):
    for test in found["all_states"]:
        both = {judge_test(found, test, passes).verdict for passes in (True, False)}
        assert both in ({CONFIRMED, NOT_REPRODUCED}, {INCONCLUSIVE})


def probe(cell, untrained, controls=("untrained",)):
    options = {"problems": 6, "states": 6, "restarts": 0, "controls": controls}
    return {
        reading: liegroup.check_axioms(
            cell,
            noise(30, 3) / 2,
            SENTENCES,
            reading=reading,
            initial_state=[0.6, 0.0, 0.8],
            untrained=untrained,
            tests=["identity", "inverse", "closure", "bracket"],
            **options,
        )
        for reading in ("per_state", "all_states")
    }


def shrinking(x, h):
    """Any one state can be sent anywhere, but no word stops two states from drawing together."""
    return h / 2 + x


@pytest.fixture(scope="module")
def learned_group():
    return probe(rotations(3), untrained=shrinking)


@pytest.fixture(scope="module")
def born_group():
    return probe(torch.add, untrained=torch.add)


@pytest.fixture(scope="module")
def no_group():
    return probe(shrinking, untrained=shrinking)


def test_the_ids_are_the_papers_claims_and_listing_them_loads_no_torch():
    assert sorted(CHECKS) == sorted(
        [
            *(test.replace("_", "-") for test in liegroup.TESTS),
            "lie-group",
            "parallel-transport",
            "initial-state",
            "cone-geometry",
            "distance-predicts-action",
        ]
    )
    code = "import sys, rnnscope.ledger.lie_axioms; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_word_for_each_state_is_evidence_and_confirms_nothing(no_group):
    finding = judge_test(no_group, "inverse", passes=True)
    assert (finding.verdict, finding.untrained_too) == (NOT_REPRODUCED, False)
    assert verdicts(finding) == {"per_state": CONFIRMED, "all_states": NOT_REPRODUCED}
    assert finding.summary.startswith("No word does it: the best found misses by ")
    assert finding.details.endswith("the paper's result, and it does so without training too.")


def test_a_confirmed_failure_says_that_no_word_was_found(no_group):
    finding = judge_test(no_group, "closure", passes=False)
    assert (finding.verdict, finding.untrained_too) == (CONFIRMED, True)
    assert finding.summary.startswith("No word does it, as the paper says")


def test_a_confirmed_test_says_whether_it_needs_training(learned_group, born_group):
    learned, born = (judge_test(found, "inverse", True) for found in (learned_group, born_group))
    assert learned.verdict == born.verdict == CONFIRMED
    assert (learned.untrained_too, born.untrained_too) == (False, True)


OUTCOMES = st.sampled_from(["holds", "fails", "unreachable", "borderline", "not_measured"])


@given(axiom=OUTCOMES, weaker=OUTCOMES)
def test_no_outcomes_confirm_a_test_with_its_negation(no_group, axiom, weaker):
    found = {
        reading: {"inverse": replace(no_group[reading]["inverse"], outcome=outcome)}
        for reading, outcome in {"all_states": axiom, "per_state": weaker}.items()
    }
    assert_no_test_is_confirmed_with_its_negation(found)
    assert (judge_test(found, "inverse", True).verdict == CONFIRMED) == (axiom == "holds")


def test_an_untrained_network_confirms_nothing_about_training(monkeypatch):
    """Every judge is given the paper's GRU with fresh weights, as if it had learned its task."""
    random = np.random.default_rng(0)
    sentences, labels = random.integers(200, size=(400, 12)).tolist(), ("a", "b") * 200
    corpus = Labelled(tuple(map(str, sentences)), labels)

    def fresh(split, settings, initial_state, **options):
        with models.seeded(0):
            model = models.GRUClassifier(200, 2, initial_state=initial_state)
        return ScoredGRU(model, "ab", sentences, labels)

    monkeypatch.setattr(lie_gru, "train_gru", fresh)
    monkeypatch.setattr(lie_gru, "load_labelled", lambda *_, **__: corpus)
    monkeypatch.setattr(ScoredGRU, "scores", lambda self: {"accuracy": 0.5, "learned": True})
    monkeypatch.setattr(axioms, "_PROBLEMS", {"per_state": 8, "all_states": 8})
    monkeypatch.setattr(
        liegroup, "check_axioms", partial(liegroup.check_axioms, controls=["untrained"], states=8)
    )
    context = Context()
    found = {name: check(context) for name, check in CHECKS.items()}
    confirmed = {name for name, finding in found.items() if finding.verdict == CONFIRMED}
    assert confirmed == {name for name, finding in found.items() if finding.untrained_too}
    assert {"identity", "closure", "bracket", "distance-predicts-action"} == confirmed - {
        "initial-state"
    }
    assert found["lie-group"].verdict == found["parallel-transport"].verdict == NOT_REPRODUCED
    assert found["inverse"].readings["per_state"].verdict == CONFIRMED
    assert_no_test_is_confirmed_with_its_negation(context.shared(axioms.reports))


@pytest.mark.parametrize(
    ("task", "found", "verdict"),
    [("S3", "the group S3", INCONCLUSIVE), ("flip-flop", "not a group", NOT_REPRODUCED)],
)
def test_a_group_in_the_outputs_keeps_failed_axioms_from_settling(
    monkeypatch, task, found, verdict
):
    planted = ScoredGRU(models.tracking_task(task), "ab", [[0, 1, 2]], "a")
    monkeypatch.setattr(axioms, "trained", lambda context: planted)
    monkeypatch.setattr(axioms, "untrained", lambda context: planted)
    monkeypatch.setattr(axioms, "_TRACKERS", {})
    outputs = axioms.discovered(Context())
    finding = axioms.with_outputs(Finding(NOT_REPRODUCED, "The axioms fail."), outputs)
    assert finding.verdict == verdict and found in finding.table.rows[0][1]


def test_a_test_comes_out_against_the_paper_for_a_true_group(learned_group):
    assert judge_test(learned_group, "closure", passes=False).verdict == NOT_REPRODUCED
    assert judge_test(learned_group, "bracket", passes=True).verdict == NOT_REPRODUCED
    assert judge_test(learned_group, "bracket", passes=False).verdict == CONFIRMED


@pytest.mark.parametrize("passes", [True, False])
def test_a_test_without_a_measurement_is_inconclusive(born_group, passes):
    finding = judge_test(born_group, "bracket", passes)  # Translations commute.
    assert finding.verdict == INCONCLUSIVE
    assert "too near zero to measure" in finding.evidence


def test_the_group_needs_all_states_and_a_margin_over_the_twin(learned_group, born_group, no_group):
    assert judge_group(learned_group).verdict == CONFIRMED
    assert judge_group(born_group).verdict == NOT_REPRODUCED
    assert judge_group(no_group).verdict == NOT_REPRODUCED


def test_words_that_barely_move_the_state_do_not_confirm_the_group():
    found = probe(lambda x, h: h + x / 1e4, shrinking, controls=["untrained", "do_nothing"])
    inverse = found["all_states"]["inverse"]
    assert (inverse.outcome, inverse.controls["untrained"].as_well) == ("holds", False)
    finding = judge_group(found)
    assert finding.verdict == judge_transport(1e-7, 1e-7, inverse).verdict == NOT_REPRODUCED
    assert "doing nothing passes" in finding.summary


def test_the_group_is_open_while_an_axiom_is_borderline(learned_group):
    report = learned_group["all_states"]
    tests = {**report, "closure": replace(report["closure"], outcome="borderline")}
    found = learned_group | {"all_states": replace(report, tests=tests)}
    assert judge_group(found).verdict == INCONCLUSIVE


def test_a_near_miss_that_settles_one_test_does_not_settle_three(learned_group):
    inverse = learned_group["all_states"]["inverse"]
    losses = tuple(0.01 + 0.001 * np.array([-0.2, 0.3, 0.8, 1.6, 2.1, 2.6]))
    assert mean_interval(losses, level(3))[0] < 0.01 < mean_interval(losses)[0]
    missed = replace(inverse, outcome="fails", losses=losses)
    assert axioms.learned([missed]) == NOT_REPRODUCED
    assert axioms.learned([missed, inverse, inverse]) == INCONCLUSIVE


def test_a_narrow_lead_over_the_twin_confirms_one_test_and_not_three(learned_group):
    inverse = learned_group["all_states"]["inverse"]
    twin = replace(inverse.controls["untrained"], margin=0.1, margin_interval=(0.01, 0.19))
    ahead = replace(inverse, controls={"untrained": twin})
    assert (axioms.learned([ahead]), axioms.learned([ahead] * 3)) == (CONFIRMED, INCONCLUSIVE)


def test_the_equation_alone_does_not_make_a_transport(learned_group, no_group):
    reversible, lossy = (found["all_states"]["inverse"] for found in (learned_group, no_group))
    assert judge_transport(1e-7, 1e-7, reversible).verdict == CONFIRMED
    assert judge_transport(0.3, 1e-7, reversible).verdict == NOT_REPRODUCED
    finding = judge_transport(1e-7, 1e-7, lossy)
    assert finding.verdict == NOT_REPRODUCED
    assert verdicts(finding) == {"equation": CONFIRMED, "learned_transport": NOT_REPRODUCED}


def test_the_equation_fails_for_a_network_that_is_not_first_order():
    model = models.GRUClassifier(30, 2, embedding_size=3, hidden_size=4)
    assert residual(model, SENTENCES[:3]) < 1e-6
    model.gru.register_forward_hook(lambda gru, inputs, out: (out[0].cumsum(0), out[1]))
    assert residual(model, SENTENCES[:3]) > 0.01


@pytest.mark.parametrize(
    ("lost", "verdict"), [(2, CONFIRMED), (24, INCONCLUSIVE), (100, NOT_REPRODUCED)]
)
def test_the_initial_state_is_judged_by_the_accuracy_lost(lost, verdict):
    right = [True] * 1000
    starts = {"zero": [False] * lost + right[lost:], "same": right}
    finding = judge_starts(right, retrained=starts, swapped=starts)
    assert finding.verdict == verdict
    assert finding.readings["retrained"].figures["zero"]["change"] == -lost / 1000
    assert f"up to {lost / 10:.1f} points" in finding.summary


def test_a_second_start_widens_each_interval():
    right = [True] * 1000
    start = {"zero": [False] * 36 + right[36:]}
    assert judge_starts(right, swapped=start).verdict == NOT_REPRODUCED
    assert judge_starts(right, swapped=start | {"same": right}).verdict == INCONCLUSIVE


def test_readings_of_the_initial_state_that_disagree_settle_nothing():
    right, ruined = [True] * 1000, [False, True] * 500
    finding = judge_starts(right, retrained={"zero": right}, swapped={"zero": ruined})
    assert verdicts(finding) == {"retrained": CONFIRMED, "swapped": NOT_REPRODUCED}
    assert finding.verdict == INCONCLUSIVE


def by_topic(strength):
    """Ten topics of 50 words that share a direction, and sentences that keep to one topic."""
    table = noise(500, 100) + strength * np.repeat(noise(10, 100, seed=1), 50, axis=0)
    words = np.random.default_rng(2).integers(50, size=(200, 8))
    return table, words + 50 * (np.arange(200) % 10)[:, None]


def test_a_cone_must_be_wide_and_beyond_the_shuffled_sentences():
    none, wide, narrow = (liegroup.word_geometry(*by_topic(strength)) for strength in (0, 0.4, 3))
    assert judge_cone(wide, none).verdict == CONFIRMED
    assert judge_cone(wide, wide).untrained_too and not judge_cone(wide, none).untrained_too
    assert judge_cone(narrow, none).verdict == NOT_REPRODUCED
    table, sentences = by_topic(2)
    one_of_each = (sentences + 50 * np.arange(8)) % 500
    assert judge_cone(liegroup.word_geometry(table, one_of_each), none).verdict == NOT_REPRODUCED


def test_the_papers_signs_alone_confirm_no_cone():
    geometry = liegroup.word_geometry(*by_topic(0))
    assert geometry.cosines["word_to_sentence"].mean > 0.3
    assert judge_cone(geometry, geometry).verdict != CONFIRMED


def test_distance_loses_where_the_cell_reads_only_a_words_direction():
    by_vector, by_direction = (
        liegroup.action_similarity(
            cell, noise(30, 3), SENTENCES, initial_state=[1e4, 0, 0], pairs=200
        )
        for cell in (torch.add, lambda x, h: h + x / x.norm(dim=-1, keepdim=True))
    )
    assert judge_distance(by_vector, by_direction).verdict == CONFIRMED
    assert judge_distance(by_direction, by_vector).verdict == NOT_REPRODUCED
    assert not judge_distance(by_vector, by_direction).untrained_too


def write_corpus(path, telling):
    random = np.random.default_rng(0)
    rows = ["text,label"]
    for row in range(400):
        words = random.integers(12, size=5) + (12 * (row % 2) if telling else 0)
        rows.append(f"{' '.join(f'w{word}x' for word in words)},{'ab'[row % 2]}")
    path.write_text("\n".join(rows))
    return str(path)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(lie_gru, "_SIZES", {"m": 8, "n": 4})
    monkeypatch.setitem(lie_gru._TRAINING, "epochs", 2)
    monkeypatch.setattr(axioms, "_PROBLEMS", {"per_state": 4, "all_states": 4})


def test_the_claims_share_one_training_and_name_the_corpus(tmp_path, small, monkeypatch):
    fits, stages, fit = [], set(), models.TextClassifier.fit
    monkeypatch.setattr(
        models.TextClassifier,
        "fit",
        lambda self, *given, **named: fits.append(self.initial_state) or fit(self, *given, **named),
    )
    data = write_corpus(tmp_path / "mine.csv", telling=True)
    context = Context(data=data, progress=lambda stage, done, total: stages.add(stage))
    found = {name: check(context) for name, check in CHECKS.items()}
    assert fits == ["uniform", "zero"]
    assert any("GRU" in stage for stage in stages) and any("axioms" in stage for stage in stages)
    for claim in CLAIMS:
        finding = found[claim.id]
        assert "_state" not in f"{finding.evidence} {finding.table.headers} {finding.table.rows}"
        assert ". " not in finding.summary and len(finding.summary) < 160
        assert finding.verdict.value in strict_json(finding.to_dict())
        picture = claim.figure(context, finding)
        assert picture.figure.axes[0].has_data() and picture.caption
    assert_no_test_is_confirmed_with_its_negation(context.shared(axioms.reports))
    assert found["identity"].verdict == CONFIRMED
    assert found["lie-group"].verdict == NOT_REPRODUCED
    control = found["lie-group"].notes["Control"]
    assert "a monoid that is not a group in a GRU trained on flip-flop" in control
    assert found["inverse"].figures["model"]["accuracy"] > 0.9
    ledger = verify(["identity", "cone-geometry"], context, verbose=True)
    ledger.save(tmp_path, "")
    written = [(tmp_path / name).read_text("utf-8") for name in ("claims.md", "report.html")]
    for text in (*written, str(ledger).replace("\n", " ")):
        assert text.count("trained on mine.csv") == 1


def test_a_network_that_learned_nothing_settles_no_claim(tmp_path, small):
    context = Context(data=write_corpus(tmp_path / "noise.csv", telling=False))
    finding = CHECKS["distance-predicts-action"](context)
    assert finding.verdict == INCONCLUSIVE
    assert "guessing" in finding.evidence


def test_a_corpus_too_small_to_train_on_is_refused(tmp_path):
    (tmp_path / "few.csv").write_text("text,label\nfine film,a\ndull film,b\n")
    with pytest.raises(UserError, match="at least 100 labelled texts"):
        CHECKS["identity"](Context(data=str(tmp_path / "few.csv")))
