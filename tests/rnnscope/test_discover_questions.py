"""`rnnscope discover` with prompts, phrases, a user's sequences, pairs and several checkpoints."""

import pytest
import torch

START, ASK = 4, 5


def prompted():
    """Counts the words 1 modulo 3, but only between a start and a question."""

    def model(ids):
        asked = (ids[:, 0] == START) & (ids[:, -1] == ASK)
        return torch.eye(5)[(ids == 1).sum(1) % 3 * asked] + torch.tensor([0, 0, 0, 0, 2])

    return model


def parity():
    return lambda ids: torch.eye(6)[ids.cumsum(1) % 2]


def sixths():
    return lambda ids: torch.eye(6)[ids.cumsum(1) % 6]


def pairs():
    return lambda ids: torch.eye(7)[(ids[:, 0] + ids[:, 1]) % 5 * (ids[:, 2] == ASK)]


def test_phrases_between_a_prefix_and_a_suffix_with_chosen_answers(cli, tmp_path):
    words = "--word", "1 0 1", "--word", "2", "--answer", 0, "--answer", 1, "--answer", 2
    model, prompt = f"{__file__}:prompted", ("--prefix", START, "--suffix", ASK)
    options = "--max-length", 16, "--json"
    found = cli("discover", model, *words, *prompt, *options, "--out", tmp_path).json
    assert (found["report"]["name"], found["word_names"]) == ("C3", ["1 0 1", "2"])
    assert cli("discover", model, *words, *options).json["report"]["states"] == 1
    assert "digraph" in (tmp_path / "machine.dot").read_text()
    assert "Group(" in (tmp_path / "generators.g").read_text()


@pytest.mark.parametrize("line", ["0 1 1 0", "0110", "0,1, 1,0"])
def test_a_users_sequences_are_scored(cli, tmp_path, line):
    (data := tmp_path / "mine.txt").write_text(f"{line}\n\n1 1 1\n")
    command = "discover", f"{__file__}:parity", "--words", 2, "--data", data, "--json"
    assert cli(*command).json["report"]["given_agreement"] == 1
    data.write_text(f"{line}\n1 x 1\n")
    assert "line 2: 'x' is none of the words" in cli(*command).err


def test_a_model_of_pairs(cli, tmp_path):
    options = "--outputs", "pairs", "--words", 5, "--suffix", ASK, "--out", tmp_path, "--json"
    report = cli("discover", f"{__file__}:pairs", *options).json["report"]
    assert (report["name"], report["exact"]) == ("C5", True)
    assert (tmp_path / "table.png").exists()


def test_several_checkpoints_in_order(cli, tmp_path):
    models = f"{__file__}:parity", f"{__file__}:sixths"
    found = cli("discover", *models, "--words", 2, "--out", tmp_path, "--json").json
    assert [one["report"]["name"] for one in found["models"]] == ["C2", "C6"]
    assert (tmp_path / "training.png").exists()
    text = " ".join((tmp_path / "report.txt").read_text("utf-8").split())
    assert [text.count(one["verdict"]) for one in found["models"]] == [1, 1]


def test_a_hugging_face_model_is_asked_in_words(cli, tmp_path, save_tiny_gpt):
    save_tiny_gpt(tmp_path, "a coin flip stay heads tails is")
    words = "--word", "a flip", "--word", "stay", "--prefix", "a coin", "--suffix", "is"
    answers = "--answer", "heads", "--answer", "tails", "--max-length", 4
    found = cli("discover", tmp_path, *words, *answers, "--json").json
    assert (found["word_names"], found["output_names"]) == (["a flip", "stay"], ["heads", "tails"])
    assert found["report"]["words"] == [[0, 2], [5]]


class Counter(torch.nn.Module):
    """Shows the count of the words 1, modulo 3, as a corner of a triangle."""

    def __init__(self):
        super().__init__()
        turn = torch.arange(3) * 2 * torch.pi / 3
        self.register_buffer("corners", torch.stack([turn.cos(), turn.sin()], 1))
        self.embedding, self.place = torch.nn.Embedding(2, 2), torch.nn.Identity()

    def forward(self, ids):
        return self.place(self.corners[ids.cumsum(1) % 3]) @ self.corners.T


def counter():
    return Counter()


def test_the_group_is_localized(cli, tmp_path):
    found = cli("discover", f"{__file__}:counter", "--localize", "--out", tmp_path, "--json").json
    site = found["localization"]["sites"]["place"]
    assert (site["role"], site["irreps"][0]["name"]) == ("displays", "frequency 1")
    assert (tmp_path / "irreps.png").exists()
    assert (tmp_path / "swap.png").exists()
    models = [f"{__file__}:counter", f"{__file__}:Counter"]
    cli("discover", *models, "--localize", "--out", tmp_path)
    assert (tmp_path / "shares.png").exists()


def test_a_function_has_no_sites_but_keeps_its_answer(cli):
    found = cli("discover", f"{__file__}:parity", "--words", 2, "--localize", "--json").json
    assert (found["report"]["name"], found["localization"]) == ("C2", None)
    assert "nothing was localized" in found["notes"][-1]
