"""The commands bounds, certify, design and verify."""

import json
import subprocess
import sys

import pytest

WITNESS = ("--width", 3, "--depth", 4, "--length", 4, "--dim", 4)


def test_bounds_takes_lists_and_ranges(cli):
    rows = cli(
        "bounds", "--width", "14,15", "--depth", "2-4", "--length", 4, "--dim", 49, "--json"
    ).json
    assert [(row["width"], row["depth"]) for row in rows] == [
        (w, d) for w in (14, 15) for d in (2, 3, 4)
    ]
    assert [row["paper_bound"] for row in rows[:3]] == ["105", "560", "2380"]


def test_bounds_marks_where_the_paper_is_false(cli):
    outcome = cli("bounds", *WITNESS, "--cut", "1-2")
    assert [line.split()[4:] for line in outcome.out.splitlines()[2:]] == [
        ["1", "-", "3", "4"],
        ["2", "*", "15", "6", "12"],
    ]
    assert "Eq. 23 is false here" in outcome.err


def test_bounds_writes_every_digit_or_else_the_logarithm(cli):
    (row,) = cli(
        "bounds", "--width", 1024, "--depth", 4, "--length", 4000, "--dim", 300, "--json"
    ).json
    assert row["paper_bound"] == str(3**2000) + "0" * 4000
    vast = (
        "--width",
        4096,
        "--depth",
        24,
        "--length",
        2048,
        "--dim",
        "5e4",
        "--inputs",
        "continuous",
    )
    (row,) = cli("bounds", *vast, "--json").json
    assert row["upper_bound"] is None
    assert f"10^{row['upper_bound_log10']:.12g}" in cli("bounds", *vast).out


def test_certify_saves_and_rechecks(cli, tmp_path):
    path = tmp_path / "proof.json"
    assert cli("certify", *WITNESS, "--out", path, "--json").json == json.loads(path.read_text())
    assert cli("certify", "--check", path).out.startswith(f"Rechecked {path}: rank = 12 ")
    assert cli("certify", "--check", path, "--check", path).out.count("Rechecked") == 2
    forged = tmp_path / "forged.json"
    forged.write_text(path.read_text().replace('"lower": 12', '"lower": 15'))
    for files in ([forged], [forged, path], [path, forged]):
        outcome = cli("certify", *(word for file in files for word in ("--check", file)))
        assert (outcome.status, outcome.out, "forged.json" in outcome.err) == (2, "", True)


def test_certify_says_when_the_budget_ran_out(cli):
    out = cli("certify", *WITNESS, "--budget", 5).out
    assert "5 ≤ rank ≤ 12" in out
    assert "budget" in out
    assert "rank ≥ 6" in out
    assert "rank ≥ 18" in cli("certify", *WITNESS, "--budget", 5, "--inputs", "continuous").out


def test_design(cli):
    size = ("--length", 4, "--dim", 4)
    cheapest = cli("design", "--rank", 12, *size, "--json").json[0]
    assert cheapest == {"width": 3, "depth": 2, "parameters": 48, "standing": "certified"}
    assert "certified" in cli("design", "--rank", 12, *size).out
    assert "rules out rank 17" in cli("design", "--rank", 17, *size).out


def test_bounds_uses_the_theorems_for_its_inputs(cli):
    assert (
        cli("bounds", *WITNESS, "--inputs", "continuous", "--json").json[0]["lower_bound"] == "18"
    )


@pytest.mark.parametrize("rank", ["2^10000", "10^5000", "1e400", "7" * 5000], ids=lambda x: x[:9])
def test_design_takes_a_vast_rank(cli, rank):
    size = ("--length", 4000, "--dim", 10**6, "--max-depth", 2)
    assert "proved" in {
        row["standing"] for row in cli("design", "--rank", rank, *size, "--json").json
    }


@pytest.mark.parametrize(
    "rank", ["2^400000", "2e100000", "9^" + "9" * 5000, "7" * 100_001], ids=lambda x: x[:9]
)
def test_design_names_its_limit(cli, rank):
    outcome = cli("design", "--rank", rank, "--length", 4, "--dim", 4)
    assert (outcome.status, "--rank must be at most 10^100000" in outcome.err) == (2, True)


def test_verify_prints_and_saves_the_chosen_claims(cli, tmp_path):
    document = cli("verify", "--only", "table-2,equal-cut", "--out", tmp_path, "--json").json
    assert document == json.loads((tmp_path / "claims.json").read_text())
    assert [(row["id"], row["verdict"]) for row in document["claims"]] == [
        ("equal-cut", "misprint"),
        ("table-2", "refuted"),
    ]
    assert all(row["statement"] and row["evidence"] for row in document["claims"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bounds", *WITNESS, "--width", 0), "width must be at least 1"),
        (("bounds", *WITNESS, "--width", "2.5"), "--width takes a whole number"),
        (("bounds", *WITNESS, "--width", "2.55e1"), "--width takes a whole number"),
        (("bounds", *WITNESS, "--width", "1e19"), f"--width must be at most {10**18:,}"),
        (("bounds", *WITNESS, "--dim", "50,000"), "write 50000"),
        (("bounds", *WITNESS, "--depth", "5-2"), "must rise"),
        (("bounds", *WITNESS, "--depth", "1-99999999999999999999"), "at most 10,000"),
        (("bounds", *WITNESS, "--depth", "1-999", "--width", "1-999"), "at most 10,000 rows"),
        (("certify", "--width", 3), "give --depth, --length, --dim"),
        (("certify", "--check", "absent.json"), "absent.json: No such file"),
        (("certify", "--check", "absent.json", "--seed", 1), "leave out --seed"),
        (("certify", "--check", "a", "--check", "b", "--json"), "take one certificate"),
        (("bounds", *WITNESS, "--format", "latex", "--out", "x.md"), "ending says markdown"),
        (("certify", *WITNESS, "--memory", "nan"), "--memory"),
        (("certify", *WITNESS, "--length", 40), "memory limit"),
        (("design", "--rank", 0, "--length", 4, "--dim", 4), "rank must be at least 1"),
        (("verify", "--only", "depth-bond"), "did you mean depth-bound?"),
        (("verify", "--only", "\x1b[2J"), r"\x1b[2J"),
        (("verify", "--studies", "absent"), "--studies"),
        (("verify", "--data", "absent.csv"), "absent.csv"),
    ],
)
def test_mistakes_exit_with_2_and_name_the_cause(cli, arguments, message):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_light_uses_load_no_slow_library(tmp_path):
    program = f"""
import sys, rnnscope, seprank
from rnnscope.cli import main
try:
    main(["bounds", *map(str, {WITNESS})])
except SystemExit as stop:
    assert not stop.code
print([name for name in "torch matplotlib sympy tensorly sklearn".split() if name in sys.modules])
"""
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True
    )
    assert run.stdout.splitlines()[-1] == b"[]"
