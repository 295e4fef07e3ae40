"""Each example runs as a script, offline, and shows what it says that it shows.

With ``--quick``, some train too little to show their finding. Their tests check what must hold at
any size, such as the controls and the sizes that the manual quotes.
"""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Run the example that the test is named after. Give its variables, and its output as out."""
    script = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr("sys.argv", [script.name, *arguments])
        variables = runpy.run_path(str(script), run_name="__main__")
        return SimpleNamespace(**variables | {"out": capsys.readouterr().out})

    return call


def numbers(text, start):
    """Read the numbers that follow the start of a line."""
    rest = re.search(rf"^ *{re.escape(start)}(.*)", text, flags=re.MULTILINE)[1]
    return [float(one) for one in re.findall(r"-?\d+\.?\d*", rest.replace(",", ""))]


def test_each_example_has_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= globals().keys()


def test_check_counterexample(run):
    shown = run()
    assert (shown.claimed, shown.certificate.rank) == (15, 12)
    assert "whole tensor has rank 12" in shown.out
    assert "Eq. 23 is false here" in shown.out
    assert numbers(shown.out, "On continuous inputs")[0] >= shown.claimed


def test_classify_texts(run):
    shown = run()
    assert numbers(shown.out, "Accuracy on 28")[0] > 90  # Counting words gives 50.
    shares = [numbers(shown.out, f"Depth {depth}:")[0] for depth in (1, 2, 3)]
    assert sum(shares) == pytest.approx(100, abs=0.2)
    assert Path("depths.png").exists()


def test_compute_bounds(run):
    out = run().out
    rows = [numbers(out, f"{depth} ") for depth in range(1, 5)]
    assert rows[:2] == [[8, 8, 8], [1716, 1716, 13728]]  # 1,716 is C(13, 6).
    assert all(lower <= upper for _, lower, upper in rows)
    assert numbers(out, "at least 10^") < numbers(out, "at most  10^")
    assert "Min(m**3, binomial(R + 5, 6))" in out
    assert "width=2, depth=4, parameters=58" in out


def test_geonn_sentences(run):
    shown = run("--quick")
    (weights, perplexity, *_), gru = numbers(shown.out, "geonn"), numbers(shown.out, "gru-lm")
    assert weights == pytest.approx(gru[0], rel=0.01)
    assert perplexity < len(shown.geonn.vocabulary)  # That is what guessing scores.
    samples = shown.out.partition("continues the prompt:")[2].strip().splitlines()
    assert [sample.split()[0] for sample in samples] == ["the"] * 4
    assert Path("out/geonn/geonn.png").exists()


def test_probe_a_transport_network(run):
    rotations, gru = run().out.splitlines()
    assert rotations.startswith("linear-transport, 100% right")
    assert "pass identity, inverse and closure" in rotations
    assert gru.startswith("transport, 100% right: The group axioms fail")


def test_probe_your_lstm(run):
    shown = run("--quick")
    assert shown.accuracy > 1.3 / shown.PLACES
    assert shown.inverse.outcome in ("fails", "unreachable")
    assert shown.inverse.controls["true_group"].loss < 0.01
    assert "Strongest structure: none" in shown.out


def test_proved_gap(run):
    out = run().out
    rows = [numbers(line, line.partition(":")[0]) for line in out.splitlines()[1:]]
    assert len(rows) == 7
    assert all(short <= high and long <= highest for short, high, long, highest in rows)
    assert numbers(out, "vocabulary, depth  1") == [3.0] * 4  # One layer's rank is its width.
    assert Path("proved-gap.png").exists()


def test_rank_of_a_tensor(run):
    shown = run()
    assert "rank 12 in fractions\n  and 11 in float64" in shown.out
    assert "rank 3 needs 4 to 4 components" in shown.out
    assert "ranks (4, 16, 16, 16, 16, 16, 4)" in shown.out
    assert shown.middle.rank == 6


def test_ranks_of_cells(run):
    ranks = dict(re.findall(r"\| (.*) \| 1 \| \*\*(\d+)\*\*", run("--quick").out))
    linear = {"Linear attention": "2", "Selective SSM": "3", "DeltaNet": "2", "minGRU": "2"}
    assert ranks == linear | {"GRU": "4", "LSTM": "4"}
    assert Path("out/cell-ranks.png").exists()


def test_read_your_file(run):
    shown = run()
    texts = list(shown.comments.texts)
    assert texts[:3] == ["Lovely café", "Cold room;\nno towels", 'The "sea view" was a wall']
    assert "(7 texts, 2 classes)" in shown.out
    assert "note: the text was read as cp1252" in shown.out
    parts = shown.parts.train, shown.parts.validation, shown.parts.test
    assert sorted(part.texts.count("Friendly staff") for part in parts) == [0, 0, 2]


def test_rebuild_table_2(run):
    out = run("--quick").out
    assert numbers(out, "1  14") == [14, 14, 14, 14]
    assert numbers(out, "2  14") == [455, 105, 196, 300, 1470]
    printed, *_, upper = numbers(out, "3  14")
    assert (printed, upper) == (8008, 7840)


def test_transport_on_permutations(run):
    shown = run("--quick")
    for (first, second), (_, product) in shown.sequences(20, 2, [0]):
        before, after = shown.PERMUTATIONS[first], shown.PERMUTATIONS[second]
        assert shown.PERMUTATIONS[product] == tuple(after[place] for place in before)
    weights = [numbers(shown.out, name)[0] for name in shown.NETWORKS]
    assert weights == [904, 912, 920, 1008, 1016, 1024, 1008, 62208]
    assert Path("out/permutations/quick/permutations.png").exists()


def test_transport_on_text(run):
    out = run("--quick").out
    gru = numbers(out, "32, 8   gru")
    assert gru[0] == 1008
    for network, expected in {"transport 2": 1016, "linear-transport 2": 912}.items():
        weights, accuracy, _, _, gain, *_ = numbers(out, f"32, 8   {network}")
        assert (weights, gain) == (expected, accuracy - gru[1])


def test_tslm_perplexity(run):
    shown = run("--quick")
    unigram, bigram = (numbers(shown.out, f"{order}-gram, Kneser-Ney")[0] for order in (1, 2))
    assert bigram < 0.75 * unigram
    for architecture, depth in shown.NETWORKS:
        perplexity = numbers(shown.out, f"{architecture}, depth {depth}")[1]
        assert 1 < perplexity < 0.5 * len(shown.reader.vocabulary)


def test_words_as_rotations(run):
    shown = run()
    assert {word for word, _ in shown.model.nearest("rules", 2)} == {"reigns", "decrees"}
    assert "by addition: queen" in shown.out
    assert "{'decrees': 'court', 'skips': 'school'}" in shown.out
