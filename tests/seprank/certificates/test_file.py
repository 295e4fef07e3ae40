"""Saving and rechecking certificates."""

import hashlib
import json
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest

import seprank
from seprank import CertificateError

FIXTURES = Path(__file__).parents[2] / "fixtures"
WEIGHTS = seprank.RAC(
    recurrent=[[[0.1, 1e-300], [2.5, -3.0]], [[1, Fraction(-2, 3)], [0.5, 10**30]]],
    input=[[[1, 2, 3], [5, 7, 11]], [[1, 1], [2, -1]]],
    initial=[[1, 2], [3, 4]],
    output=[1.5, -0.25],
)
CASES = {
    "vocabulary": {"width": 3, "depth": 3, "length": 8, "dim": 4, "budget": 30},
    "whole-vocabulary": {"width": 3, "depth": 4, "length": 4, "dim": 4},
    "continuous": {
        "width": 2,
        "depth": 3,
        "length": 6,
        "dim": 2,
        "inputs": "continuous",
        "seed": 7,
    },
    "weights": {"weights": WEIGHTS, "length": 5, "cut": 3},
}
CHANGES = {
    "width": 4,
    "depth": 3,
    "length": 5,
    "dim": 3,
    "cut": 1,
    "inputs": "continuous",
    "lower": 13,
    "upper": "15",
    "exact": False,
    "prime": 8388592,
    "seed": 1,
    "rows": 11,
    "stems": 3,
    "entries_sha256": "0" * 64,
    "weights": {"recurrent": 1},
    "remark": "added",
}


def forged(document):
    """Give a changed document the checksum that a careful forger would."""
    content = {name: value for name, value in document.items() if name != "sha256"}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return content | {"sha256": digest}


@pytest.fixture
def recheck(tmp_path):
    def run(document):
        (tmp_path / "proof.json").write_text(json.dumps(document))
        return seprank.recheck(tmp_path / "proof.json")

    return run


@pytest.fixture(scope="module")
def document():
    return seprank.certify(**CASES["whole-vocabulary"]).to_dict()


@pytest.mark.parametrize("case", CASES)
def test_round_trip(case, tmp_path):
    proof = seprank.certify(**CASES[case])
    proof.save(tmp_path / "proof.json")
    assert (tmp_path / "proof.json").stat().st_size < 1000
    assert seprank.recheck(tmp_path / "proof.json").to_dict() == proof.to_dict()


@pytest.mark.parametrize(
    ("case", "lower"),
    [("vocabulary", 30), ("whole-vocabulary", 12), ("continuous", 52), ("weights", 6)],
)
def test_files_of_version_1_still_hold(case, lower):
    assert seprank.recheck(FIXTURES / f"certificate-1-{case}.json").lower == lower


@pytest.mark.parametrize("name", CHANGES)
def test_any_change_fails_even_with_a_forged_checksum(name, document, recheck):
    changed = document | {name: CHANGES[name]}
    with pytest.raises(CertificateError, match="checksum"):
        recheck(changed)
    with pytest.raises(CertificateError):
        recheck(forged(changed))


def test_one_word_after_the_cut_has_only_one_stem(document, recheck):
    with pytest.raises(CertificateError, match="stems must be at most 1; got 4"):
        recheck(forged(document | {"cut": 3}))


def test_a_consistent_lie_fails_on_the_rank_itself(recheck):
    honest = seprank.certify(**CASES["continuous"]).to_dict()
    with pytest.raises(CertificateError, match="claims rank 56 or more, but its block has rank 52"):
        recheck(forged(honest | {"lower": 56, "exact": True}))


def test_a_weight_past_pythons_digit_limit_is_saved(recheck):
    weights = seprank.RAC([[[Fraction(10**5000, 3)]]], [[[1]]], [[1]], [1])
    assert recheck(seprank.certify(weights=weights, length=2).to_dict()).rank == 1


def test_a_changed_weight_fails(recheck):
    document = seprank.certify(**CASES["weights"]).to_dict()
    document["weights"]["output"][0] = 1.25
    with pytest.raises(CertificateError, match="entries_sha256"):
        recheck(forged(document))


def test_a_missing_field_and_a_newer_version_are_named(document, recheck):
    with pytest.raises(CertificateError, match="lacks the field 'seed'"):
        recheck(forged({name: one for name, one in document.items() if name != "seed"}))
    with pytest.raises(CertificateError, match="version 2"):
        recheck(document | {"version": 2})


def test_a_file_cannot_ask_for_unlimited_memory(document, recheck):
    with pytest.raises(seprank.TooLargeError):
        recheck(forged(document | {"rows": 10**12}))


@pytest.mark.parametrize(
    "content", [b"", b'{"format": "rnnsc', b"[1]", b"\xff\xfe\x00", b"[" * 10**5], ids=len
)
def test_other_files_are_refused(content, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(CertificateError, match="other"):
        seprank.recheck(tmp_path / "other")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "proof.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"proof\.json"):
        seprank.certify(**CASES["whole-vocabulary"]).save(tmp_path / "proof.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("case", "upper", "exact"), [("continuous", 52, True), ("vocabulary", 31, False)]
)
def test_an_old_file_holds_after_the_upper_bound_is_tightened(
    case, upper, exact, monkeypatch, recheck
):
    tighter = SimpleNamespace(exact=lambda name: upper)
    monkeypatch.setattr("seprank.certificates.certificate.upper_terms", lambda *_: tighter)
    old = json.loads((FIXTURES / f"certificate-1-{case}.json").read_text())
    proof = recheck(old)
    assert int(old["upper"]) > upper
    assert (proof.lower, proof.upper, proof.exact) == (old["lower"], upper, exact)
    assert recheck(proof.to_dict()).upper == upper


@pytest.mark.parametrize("upper", ["11", 56, "056", "5e1", None])
def test_an_upper_bound_that_is_unproved_or_misspelt_fails(upper, recheck):
    honest = seprank.certify(**CASES["continuous"], budget=10).to_dict()
    with pytest.raises(CertificateError, match="upper"):
        recheck(forged(honest | {"upper": upper}))
