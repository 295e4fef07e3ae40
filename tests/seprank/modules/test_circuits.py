"""Circuits and their files, with no torch: exact oracles, and damage to a certificate."""

import itertools
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import flint
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seprank
from seprank.certificates import field
from seprank.certificates.certificate import _checksum
from seprank.modules.block import Balls, Block, precision
from seprank.modules.circuit import Circuit, Node, Problem, upper_bound

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROBLEM = Problem.checked(4, 3, 2, "vocabulary", "given")
RULES = {
    "add": (3, lambda a, b, c: a + b + c),
    "mul": (2, lambda a, b: a * b),
    "max": (2, max),
    "choose": (3, lambda test, a, b: a if test > 0 else b),
}


@st.composite
def circuits(draw):
    nodes = [Node("const", Fraction(n, 3), ()) for n in (-3, 0, 1, 5, 11)]
    nodes += [Node("pick", at, tuple(draw(st.permutations(range(5)))[:3])) for at in range(4)]
    ops = ["add", "mul", "add", "mul", "pick", *draw(st.sampled_from([[], ["max", "choose"]]))]
    for op in draw(st.lists(st.sampled_from(ops), min_size=6, max_size=14)):
        earlier = st.integers(max(4, len(nodes) - 7), len(nodes) - 1)
        operands = tuple(draw(earlier) for _ in range(RULES.get(op, (3,))[0]))
        nodes.append(Node(op, draw(st.integers(0, 3)) if op == "pick" else 0, operands))
    return Circuit(PROBLEM, tuple(nodes))


def by_fractions(circuit, words):
    values = []
    for op, detail, operands in circuit.nodes:
        known = [values[at] for at in operands]
        if op in RULES:
            values.append(RULES[op][1](*known))
        else:
            values.append(detail if op == "const" else known[words[detail]])
    return flint.fmpq(*values[-1].as_integer_ratio())


@settings(max_examples=100, deadline=None, derandomize=True)
@given(circuits())
def test_both_bounds_hold_against_exact_fractions(circuit):
    entries = [by_fractions(circuit, words) for words in itertools.product(range(3), repeat=4)]
    rank = flint.fmpq_mat(9, 9, entries).rank()
    assert rank <= upper_bound(circuit)
    assert Block(circuit, 9, 0, 0, None, 32).rank() <= rank
    assert Block(circuit, 9, 0, 0, None, 4096).rank() == rank
    if circuit.rational:
        assert Block(circuit, 9, 0, 0, next(field.primes()), None).rank() == rank


def test_a_ball_that_may_be_zero_or_undefined_is_no_pivot():
    arb = flint.arb
    balls = [arb(1, 1), arb(0), arb.nan(), arb.pos_inf(), 1 / arb(0), arb(-1).sqrt(), arb(0).log()]
    with precision(64):
        assert Balls(False).rank(np.array([balls] * 2), lambda *_: None) == 0
        assert Balls(False).rank(np.array([[*balls, arb(1, 0.9)]]), lambda *_: None) == 1


def test_accidental_zero_divisors_cost_rows_and_never_add_rank():
    # (x² − y²) / (x − y) has rank 2, and modulo 101 about one entry in 101 divides by zero.
    rows = [["input", 0], ["input", 1], ["const", "-1"], ["mul", 0, 1, 2], ["add", 0, 0, 3]]
    rows += [["inv", 0, 4], ["mul", 0, 0, 0], ["mul", 0, 1, 3], ["add", 0, 6, 7], ["mul", 0, 5, 8]]
    circuit = Circuit.read(Problem.checked(2, 1, 1, "continuous", "given"), rows)
    block = Block(circuit, 50, 0, 0, 101, None)
    assert np.isnan(block.entries(lambda *_: None)).any()
    assert block.rank() == 2


def test_stored_certificates_recheck_without_torch():
    code = (
        "import sys, seprank\n"
        "proofs = [seprank.recheck(path) for path in sys.argv[1:]]\n"
        "print([(one.lower, one.upper) for one in proofs], 'torch' in sys.modules)"
    )
    paths = sorted(FIXTURES.glob("module-certificate-*.json"))
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert done.stdout == "[(4, 4), (4, 6), (2, 2)] False\n", done.stderr


@pytest.mark.parametrize("kind", ["1-balls", "1-modular", "2-orthogonal"])
def test_saving_gives_the_same_file(kind, tmp_path):
    stored = FIXTURES / f"module-certificate-{kind}.json"
    seprank.recheck(stored).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == stored.read_text()


def test_only_version_2_says_what_was_held_and_its_checksum_covers_that(tmp_path):
    old = seprank.recheck(FIXTURES / "module-certificate-1-balls.json")
    assert old.held is None and str(old).endswith("does not record what was held fixed")
    stored = FIXTURES / "module-certificate-2-orthogonal.json"
    assert str(seprank.recheck(stored)) == (
        "rank = 2 for a rotation, with generic weights at length 2, dim 3, cut 1, vocabulary "
        "inputs, holding fixed buffer layer.parametrizations.weight.0.base"
    )
    for change in ({"subject": None}, {"held": []}):
        path = tmp_path / "changed.json"
        path.write_text(json.dumps(json.loads(stored.read_text()) | change))
        with pytest.raises(seprank.CertificateError, match="checksum"):
            seprank.recheck(path)


SQUARES = [["const", "3"], *(["mul", 0, at, at] for at in range(1100))]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lower": 5}, "claims rank 5 or more, but its block proves 4"),
        ({"upper": "4", "exact": True}, "'upper' disagrees"),
        ({"scope": "generic"}, "'scope' disagrees"),
        ({"note": 1}, "disagrees"),
        ({"version": 3}, "newer rnnscope"),
        ({"version": 2}, "lacks the field 'held'"),
        ({"version": 2, "held": "x", "subject": None}, "held must be"),
        ({"version": 2, "held": [], "subject": 1}, "subject must be"),
        ({"subject": "another"}, "disagrees"),
        ({"circuit": [["const", "1"], ["expm", 0, 0, 0]]}, "earlier nodes"),
        ({"circuit": [["const", "1"], ["expm", 1, 0]]}, "does not fit"),
        ({"prime": 1_000_001}, "prime must be"),
        ({"stopped": []}, "wrong value"),
        ({"circuit": []}, "list of nodes"),
        ({"circuit": [["floor", 0]]}, "no known operation"),
        ({"circuit": [["inv", 0, 0]]}, "earlier nodes"),
        ({"circuit": [["const", "1/0"]]}, "fraction"),
        ({"circuit": [["weight", 0]]}, "does not fit"),
        ({"circuit": [["const", "1"], ["exp", 0, 0]]}, "only a rational circuit"),
        ({"length": 100, "cut": 50, "side": 10**9}, "the proof needs"),
        ({"circuit": SQUARES, "prime": None, "bits": 64}, "degree must be"),
        ({"sha256": "0"}, "checksum"),
    ],
)
def test_a_damaged_or_false_certificate_is_refused(change, message, tmp_path):
    document = json.loads((FIXTURES / "module-certificate-1-modular.json").read_text()) | change
    document = document | {"sha256": _checksum(document)} | change
    (path := tmp_path / "changed.json").write_text(json.dumps(document))
    with pytest.raises((seprank.CertificateError, seprank.TooLargeError), match=message):
        seprank.recheck(path)
