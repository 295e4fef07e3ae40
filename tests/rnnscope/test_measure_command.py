import json

import numpy as np
import pytest

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import load_model
from rnnscope.loading.scoring import scorer_of
from rnnscope.report.measurements import write_measurements

SMALL = ("--size", 10, "--length", 4)


@pytest.fixture(scope="module")
def texts():
    words = np.random.default_rng(0).integers(20, size=(80, 6))
    return [" ".join(f"w{word}" for word in sentence) for sentence in words]


@pytest.fixture
def data(texts, tmp_path):
    (path := tmp_path / "text.txt").write_text("\n".join(texts))
    return path


@pytest.fixture(scope="module")
def markov(texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "$a_{"
    models.train_language_model(texts, "stochastic-tslm", width=3, epochs=1).save(folder)
    return folder


def test_a_model_from_train_is_measured_at_each_cut(cli, data, tmp_path):
    out = tmp_path / "model"
    training = "--model", "lstm-lm", "--epochs", 1, "--test", 0.3
    assert cli("train", data, *training, "--out", out).status == 0
    report = cli("measure", out, "--data", data, *SMALL, "--json").json
    assert [cut["cut"] for cut in report["cuts"]] == [1, 2, 3]
    middle = report["cuts"][1]
    assert (middle["rank"], middle["saturated"]) == (middle["limit"], True)
    assert middle["interval"][0] <= middle["effective_rank"] <= middle["interval"][1]
    assert [part["prefixes"] for part in middle["growth"]] == [2, 5, 10]


def test_the_table_and_the_plot_show_a_planted_width(cli, markov, data, tmp_path):
    plot = tmp_path / "rank.svg"
    outcome = cli("measure", markov, "--data", data, *SMALL, "--cut", 2, "--plot", plot)
    assert ["2", "3", "10", "clear", "gap"] in [
        line.split()[:5] for line in outcome.out.split("\n")
    ]
    assert "$a_{ on text.txt" in plot.read_text()


@pytest.mark.parametrize("architecture", ["gru", "bilstm"])
def test_a_classifier_is_measured_on_its_log_odds(cli, architecture, texts, data, tmp_path):
    fitted = models.TextClassifier(architecture, hidden_size=4, epochs=1, min_count=1)
    fitted.fit(texts, ["no", "yes"] * 40).save(tmp_path / "model")
    report = cli("measure", tmp_path / "model", "--data", data, *SMALL, "--cut", 2, "--json").json
    assert report["kind"] == "logit"
    assert report["context"] is None and "predicts no words" in report["context_notes"][0]
    assert report["cuts"][0]["rank"] > 1

    scorer, _ = scorer_of(
        load_model(tmp_path / "model"), label="yes", precision=None, device="cpu", memory=2**24
    )
    ids = np.array(fitted.encode(texts[:1]))
    found = seprank.measure(scorer, ids[:, :3], ids[:, 3:], kind="logit")
    no, yes = fitted.predict_proba(texts[:1])[0]
    assert found.scores[0, 0] == pytest.approx(np.log(yes / no), abs=1e-5)
    assert "no, yes" in cli("measure", tmp_path / "model", "--data", data, "--class", "x").err


def test_a_hugging_face_folder(cli, data, tmp_path, save_tiny_gpt):
    save_tiny_gpt(tmp_path / "m", data.read_text())
    report = cli("measure", tmp_path / "m", "--data", data, *SMALL, "--cut", 2, "--json").json
    assert report["architecture"] == "GPT2LMHeadModel"
    assert report["cuts"][0]["saturated"]


def test_text_that_the_model_cannot_read_draws_a_note(cli, markov, texts, tmp_path):
    path = tmp_path / "half.txt"
    path.write_text("\n".join(text.replace(" ", " foreign ") for text in texts))
    assert "50% of the sample's tokens" in cli("measure", markov, "--data", path, *SMALL).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--length", 30), "needs 20 sentences of 30 or more tokens"),
        (("--length", 1), "--length"),
        (("--size", 0), "size"),
        (("--cut", 4), "from 1 to 3"),
        (("--cut", "half"), "--cut"),
        (("--kind", "odds"), "kind"),
        (("--class", "yes"), "is a language model"),
        (("--plot", "rank.doc"), ".png"),
        (("--precision", "int8"), "--precision"),
    ],
)
def test_mistakes_exit_with_2(cli, markov, data, arguments, cause):
    outcome = cli("measure", markov, "--data", data, *SMALL, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_a_missing_checkpoint(cli, data, tmp_path):
    outcome = cli("measure", tmp_path / "absent", "--data", data)
    assert outcome.status == 2
    assert "no checkpoint" in outcome.err


def test_a_measurement_made_in_python_gets_the_page(tmp_path):
    topics = np.log(np.random.default_rng(0).dirichlet(np.ones(20), size=3))
    sample = np.random.default_rng(1).integers(20, size=(2, 16, 4))
    found = seprank.measure(lambda ids: np.logaddexp.reduce(topics[:, ids].sum(axis=-1)), *sample)
    write_measurements(tmp_path / "rank", found, title="<script>")
    (cut,) = json.loads((tmp_path / "rank" / "report.json").read_text())["cuts"]
    assert (cut["rank"], cut["limited_by"]) == (3, "model")
    assert cut["singular_values"] == found.singular_values.tolist()
    assert "&lt;script&gt;" in (tmp_path / "rank" / "report.html").read_text()
    with pytest.raises(UserError, match="measure_cuts returned"):
        write_measurements(tmp_path, [])
