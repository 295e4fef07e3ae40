"""ablate_context, against planted answers and against scoring every ablation whole."""

import json
import math
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import seprank
from rnnscope import models
from seprank.errors import MemoryCapError
from seprank.measuring import reading
from seprank.measuring.gains import mean_gain
from seprank.measuring.samples import read_documents

WORDS, COPY = 8, 0.7
RIGHT = COPY + (1 - COPY) / WORDS
KNOWN = math.log(WORDS) + RIGHT * math.log(RIGHT) + (1 - RIGHT) * math.log((1 - COPY) / WORDS)


def lagged(count, length, lag, seed=0):
    """A word copies the one `lag` places back, or else is random."""
    random = np.random.default_rng(seed)
    ids = random.integers(WORDS, size=(count, length))
    for place in range(lag, length):
        copies = random.random(count) < COPY
        ids[copies, place] = ids[copies, place - lag]
    return ids


def knowing(lag):
    """The true model of that text."""

    def logits(ids):
        chances = torch.full((*ids.shape, WORDS), 1 / WORDS)
        seen = ids[:, : max(ids.shape[1] - lag + 1, 0)]
        chances[:, lag - 1 :] = (1 - COPY) / WORDS + COPY * torch.eye(WORDS)[seen]
        return chances.log()

    return logits


def gains(found):
    return [one.gain for one in found.values()]


def test_a_planted_lag_gives_its_gain_up_to_the_lag_and_nothing_beyond():
    found = seprank.ablate_context(
        knowing(12), lagged(200, 64, 12), gaps=(4, 11, 12, 20), targets=1
    )
    assert gains(found) == [pytest.approx(KNOWN, abs=0.1)] * 2 + [0, 0]
    assert found[4].cut == found[4].gain < found[4].swap
    assert (found.reach, found[12].interval) == (11, (0, 0))
    assert "uses at least 11 tokens" in found.verdict
    assert np.isnan(found.loss_by_position[0])
    assert found.loss_by_position[1:12] == pytest.approx(math.log(WORDS))
    assert found.loss_by_position[12:].mean() == pytest.approx(math.log(WORDS) - KNOWN, abs=0.05)


def test_by_default_only_the_targets_that_cannot_see_the_lag_gain():
    found = seprank.ablate_context(knowing(12), lagged(80, 200, 12))
    assert list(found) == [1, 2, 4, 8, 16, 32, 64]
    assert gains(found) == pytest.approx([KNOWN * max(12 - g, 0) / 32 for g in found], abs=0.03)
    assert np.nanmax(abs(found[4].token_gains[:, 8:])) == 0 and found[4].token_gains[:, 0].all()
    rows = np.array(found.token_table().rows)
    assert rows[rows[:, 0] == 4, -1].sum() == pytest.approx(np.nansum(found[4].token_gains))
    assert rows[:, 2].min() < 60 and rows[:, 2].max() == 199
    assert json.loads(found.to_json())["gaps"][2]["gain"] == found[4].gain


@pytest.mark.parametrize("scale", [0.25, 3, 64])
def test_sharper_logits_earn_nothing(scale):
    text, options = lagged(40, 64, 6), {"gaps": (2,), "targets": 4}
    plain = seprank.ablate_context(knowing(6), text, **options)
    scaled = seprank.ablate_context(lambda ids: scale * knowing(6)(ids), text, **options)
    assert (scaled[2].gain, scaled[2].swap) == pytest.approx((plain[2].gain, plain[2].swap), 0.01)
    assert scaled.temperature == pytest.approx(scale * plain.temperature, 0.01)


def bets_on_the_first_token(ids):
    return knowing(1)(ids) + 2 * torch.eye(WORDS)[ids[:, :1]]


def dislikes_early_positions(ids):
    return knowing(1)(ids) * (torch.arange(ids.shape[1]) / 24).clamp(max=1)[:, None]


@pytest.mark.parametrize(
    ("model", "fooled"),
    [
        (lambda: models.NGramLM(lagged(50, 96, 1, 1).tolist(), WORDS, order=3), None),
        (lambda: models.RecurrentLM(WORDS, depth=2, width=8), None),
        (lambda: bets_on_the_first_token, None),
        (lambda: dislikes_early_positions, "cut"),
    ],
)
def test_models_that_gain_nothing_from_far_context_earn_nothing(model, fooled):
    found = seprank.ablate_context(model(), lagged(60, 96, 1), gaps=(2, 8), targets=8, samples=200)
    assert found.reach == 0 and all(one.interval[0] <= 0.001 for one in found.values())
    assert "shows no gain from context beyond 2 tokens" in found.verdict
    assert not fooled or getattr(found[2], fooled) > 0.02


@pytest.mark.parametrize(("old", "targets"), [(2, 1), (2, 16), (6, 16)])
def test_a_harmful_bet_fools_the_swap_alone(old, targets):
    def overbets(ids):  # An older word says nothing more than the last one does.
        return knowing(1)(ids) + 2 * knowing(old)(ids)

    found = seprank.ablate_context(overbets, lagged(60, 96, 1), gaps=(1,), targets=targets)
    assert found[1].swap > 0.01 and found[1].cut < 0 == found.reach


def test_a_faint_fit_to_the_text_is_not_sharpened_into_a_gain():
    found = seprank.ablate_context(lambda ids: knowing(3)(ids) / 100, lagged(99, 24, 3), targets=1)
    assert found[1].interval[0] > 0 == found.reach and found.temperature >= 1
    assert "as chance can give" in found.verdict


@pytest.mark.parametrize(("length", "reach"), [(40, 16), (64, 16), (256, 128)])
def test_one_answer_at_the_end_of_each_document_is_seen_at_every_gap(length, reach):
    text = np.random.default_rng(0).integers(WORDS, size=(200, length))
    text[:, -2], text[:, -1] = WORDS, text[:, 0]

    def recalls(ids):
        return 10 * torch.eye(WORDS + 1)[ids[:, :1]] * (ids == WORDS)[..., None]

    assert seprank.ablate_context(recalls, text, samples=400).reach == reach


def test_narrow_gaps_keep_their_far_context_and_a_verdict_says_where_it_ends():
    text, options = lagged(20, 300, 80), {"gaps": (8, 64), "targets": 8, "samples": 64}
    found = seprank.ablate_context(knowing(80), text, window=128, **options)
    assert found[8].gain > 0.5 and (found[8].far_context, found[64].far_context) == (112, 56)
    short = seprank.ablate_context(knowing(80), text, gaps=(8,), targets=8, window=48, samples=64)
    assert "no gain from context between 8 and 40 tokens back" in short.verdict
    with pytest.raises(seprank.SeprankError, match=r"their window \(128 and 48\)"):
        found.minus(short)


def test_near_copies_are_not_each_others_swap():
    texts = [row[: 60 + 2 * at] for at, row in enumerate(lagged(20, 100, 3).tolist())]
    twins = [[*text[:-1], (text[-1] + 1) % WORDS] for text in texts]
    found = seprank.ablate_context(knowing(3), texts + twins)
    assert found.reach == 2 and "were left out (20)" in found.notes[0]


def test_a_model_that_crops_its_input_is_given_short_windows():
    found = seprank.ablate_context(lambda ids: knowing(3)(ids[:, -64:]), lagged(16, 200, 3))
    assert found.reach == 2 and "cannot read 66 tokens" in found.notes[-1]


def test_parts_of_one_layers_state_are_not_taken_for_layers():
    options = {"gaps": (1,), "samples": 8, "by_layer": True}
    found = seprank.ablate_context(models.GeoNN(WORDS, width=4), lagged(8, 24, 1), **options)
    assert [layer.name for layer in found[1].layers] == ["1"]


def test_an_ngram_model_gives_the_distribution_that_it_scores_with():
    ngram, ids = models.NGramLM(lagged(9, 30, 2).tolist(), WORDS, order=4), [3, 1, 3, 1, 0, 2]
    wanted = [[ngram.probability(w, after=ids[: at + 1]) for w in range(WORDS)] for at in range(6)]
    assert np.exp(ngram.logits([ids])[0]) == pytest.approx(np.array(wanted))


class Stack(nn.Module):
    """Two recurrent layers, with the state hidden, or handed back top layer first."""

    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(WORDS, 6), nn.Linear(6, WORDS)
        self.upper, self.lower = nn.GRU(6, 6, batch_first=True), nn.LSTM(6, 6, batch_first=True)

    def read(self, ids, upper=None, lower=None):
        below, lower = self.lower(self.words(ids), lower)
        above, upper = self.upper(below, upper)
        return 5 * self.out(above + below) + knowing(1)(ids), (upper, lower)

    def forward(self, ids):
        return self.read(ids)[0]


class OpenStack(Stack):
    def forward(self, ids, state=None):
        return self.read(ids, *(state or ()))


def tiny(kind):
    transformers = pytest.importorskip("transformers", reason="needs the extra hf")
    sizes = {"vocab_size": WORDS, "hidden_size": 8, "num_hidden_layers": 2}
    sizes |= {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.5}
    sizes |= {
        "gpt2": {"n_head": 2, "n_positions": 40},
        "llama": {"num_attention_heads": 2, "intermediate_size": 8, "max_position_embeddings": 40},
        "mamba": {"state_size": 2},
        "rwkv": {},
    }[kind]
    config = transformers.AutoConfig.for_model(kind, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def assert_scored_as_whole(found, logits, text, opening):
    """Score some windows from their ids alone, each ablation in a plain pass."""

    def losses(far, document, start, places):
        ids = torch.tensor([[*opening, *far, *document[start : places[-1] + 1]]])
        logs = (logits(ids[:, :-1])[0].double() / found.temperature).log_softmax(-1)
        return -logs[range(logs.shape[0]), ids[0, 1:]][-len(places) :].numpy()

    for gap, at in found.items():
        for row in {0, at.windows - 1} if at.windows else ():
            own, other = text[at.scored.document[[row, row ^ 1], 0]]
            places = at.scored.position[row][at.scored.position[row] < len(own)]
            start = places[0] - gap
            far = slice(max(start - (at.far_context or start), 0), start)
            full = losses(own[far], own, start, places)
            added = {name: values[row, : len(places)] for name, values in at.scored.added.items()}
            assert added["loss"] == pytest.approx(full, abs=1e-3)
            for name, context in (("cut", []), ("swap", other[far])):
                wanted = losses(context, own, start, places) - full
                assert added[name] == pytest.approx(wanted, abs=1e-3), name


@pytest.fixture(scope="module")
def sharp():
    """Keep the temperature near 1, or random weights are flattened until all losses agree."""
    return mock.patch.multiple(reading, _SCALES=np.array([1, 1.5, 2.0]), _SHARPER=np.ones(1))


@settings(max_examples=8)
@given(st.sets(st.integers(1, 12), min_size=1, max_size=3), st.integers(1, 6), st.integers(0, 9))
@torch.no_grad()
def test_saved_states_give_what_plain_passes_give(sharp, gaps, targets, seed):
    with models.seeded(seed):
        model, text = OpenStack(), lagged(10, 40, 1, seed)
    options = {"gaps": gaps, "targets": targets, "samples": 8, "window": 30, "seed": seed}
    with sharp:
        found = seprank.ablate_context(model, text, **options)
    assert_scored_as_whole(found, lambda ids: model(ids)[0], text, [])


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mamba", "rwkv"])
@torch.no_grad()
def test_hugging_face_models_go_on_from_their_caches_layer_by_layer(kind, sharp):
    model, text = tiny(kind), lagged(8, 60, 1)
    with sharp:
        found = seprank.ablate_context(
            model, text, gaps=(1, 9), targets=4, samples=8, by_layer=True
        )
    assert_scored_as_whole(found, lambda ids: model(ids).logits, text, [0])
    assert [layer.name for layer in found[1].layers] == ["1", "2", "1–2"]
    added = found[1].scored.added
    assert added[range(2)] == pytest.approx(added["swap"], abs=1e-3, nan_ok=True)
    assert np.nanmax(abs(added[range(1)] - added[range(1, 2)])) > 1e-3
    assert len(found.loss_by_position) == (39 if kind == "gpt2" else 60)


@pytest.mark.parametrize("kind", [Stack, OpenStack])
@torch.no_grad()
def test_a_layer_is_swapped_as_by_hand_in_the_order_that_it_runs(kind):
    model, text = kind(), lagged(8, 24, 1)
    found = seprank.ablate_context(model, text, gaps=(1,), targets=3, samples=8, by_layer=True)
    _, documents, places, added = found[1].scored
    row = 2 * places[::2, 0].argmin()
    own, other = torch.tensor(text[documents[row : row + 2, 0]]).split(1)
    start = places[row, 0] - 1
    (upper, lower), (its_upper, its_lower) = (model.read(one[:, :start])[1] for one in (own, other))

    def losses(*state):
        logits = model.read(own[:, start : start + 3], *state)[0][0] / found.temperature
        return nn.functional.cross_entropy(logits, own[0, places[row]], reduction="none").numpy()

    full = losses(upper, lower)
    assert added[range(1)][row] == pytest.approx(losses(upper, its_lower) - full, abs=1e-4)
    assert added[range(1, 2)][row] == pytest.approx(losses(its_upper, lower) - full, abs=1e-4)


class TwoQueues(nn.Module):
    """Its first part holds the last 3 words, and its second the last 9."""

    def forward(self, ids, state=None):
        queues = state or [torch.zeros(len(ids), size, WORDS) for size in (3, 9)]
        read = [torch.cat([queue, torch.eye(WORDS)[ids]], dim=1) for queue in queues]
        logits = sum(3 * one[:, 1 : ids.shape[1] + 1] for one in read)
        return logits, [one[:, ids.shape[1] :] for one in read]


@pytest.mark.parametrize(("lag", "carrier"), [(3, 0), (9, 1)])
def test_the_layer_that_carries_a_range_is_named(lag, carrier):
    options = {"gaps": (2, 8), "targets": 1, "samples": 400, "by_layer": True}
    found = seprank.ablate_context(TwoQueues(), lagged(60, 40, lag, 1), **options)
    at = found[lag - 1]
    assert found[8].layers[0].gain == 0
    assert found.shows(at.layers[carrier]) and found.reach == lag - 1
    assert at.layers[1].name == "state.1" and "bottom" not in str(found)


def test_too_little_text_cannot_tell_and_short_sentences_still_work():
    for text in (lagged(1, 500, 3), lagged(6, 99, 3), lagged(99, 2, 3), [[1, 2, 3] * 9] * 50):
        found = seprank.ablate_context(knowing(3), text)
        assert found.reach == 0 and found.verdict.startswith("We cannot tell")
        assert "too few windows" in str(found) and json.loads(found.to_json())
    assert seprank.ablate_context(knowing(1), lagged(12, 99, 1)).verdict.startswith("We cannot")
    wide = seprank.ablate_context(knowing(3), lagged(40, 80, 3), gaps=(1, 70))
    assert "at least 1 token of context; beyond that, we cannot tell" in wide.verdict
    short = seprank.ablate_context(knowing(3), [*lagged(300, 12, 3), *lagged(1, 7000, 3)])
    assert (short.reach, short.targets) == (2, 3)


def test_a_saved_state_is_checked_on_documents_of_three_words():
    found = seprank.ablate_context(OpenStack(), lagged(64, 3, 1), gaps=[1], targets=1)
    assert list(found) == [1]


def test_a_wide_gap_gets_windows_of_its_own_among_short_documents():
    text = [*lagged(600, 70, 300).tolist(), *lagged(20, 600, 300).tolist()]
    found = seprank.ablate_context(knowing(300), text, samples=32)
    assert max(found) == 256 and found[256].pairs >= 4 and found[1].windows <= 40
    assert found[256].gain > 0.5 and found.reach in (0, 256)
    assert found.reach or "but a wider one does" in found.verdict


def test_differences_are_paired_in_words_across_tokenizers():
    text, options = lagged(60, 48, 5), {"gaps": (2, 6), "targets": 4}

    def in_pieces(ids):  # Each word is followed by a filler.
        logits = torch.full((*ids.shape, WORDS + 1), -30.0)
        logits[..., :WORDS] = knowing(10)(ids % WORDS)
        return torch.where(ids[..., None] < WORDS, 30 * torch.eye(WORDS + 1)[-1], logits)

    whole = seprank.ablate_context(knowing(5), text[..., None].tolist(), **options)
    words = [[[word, WORDS] for word in row] for row in text.tolist()]
    pieces = seprank.ablate_context(in_pieces, words, **options)
    assert pieces.unit == "words" and whole[2].gain > 0.6
    assert pieces.minus(whole)[2].interval == pytest.approx((0, 0), abs=0.005)
    fewer = seprank.ablate_context(knowing(1), text[..., None].tolist(), samples=64, **options)
    assert fewer.minus(whole)[2].interval[1] < -0.4
    with pytest.raises(seprank.SeprankError, match="same documents"):
        whole.minus(seprank.ablate_context(knowing(5), text[1:, :, None].tolist(), **options))


def test_other_documents_of_the_same_lengths_give_no_paired_difference():
    first, second = (seprank.ablate_context(knowing(3), lagged(8, 24, 3, seed)) for seed in (0, 1))
    with pytest.raises(seprank.SeprankError, match="differ in their documents"):
        first.minus(second)


def test_intervals_cover_at_their_rate_with_uneven_documents():
    random, pairs = np.random.default_rng(0), np.repeat(np.arange(12), [1, 2, 3, 6] * 3)
    draws = (random.normal(size=12)[pairs, None] + random.normal(size=(36, 4)) for _ in range(1000))
    ends = np.array([mean_gain(values, pairs).interval for values in draws])
    assert 0.93 <= np.mean((ends[:, 0] < 0) & (ends[:, 1] > 0)) <= 0.97


class Positioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.places = nn.Embedding(37, 1)

    def forward(self, ids):
        return knowing(5)(ids) + self.places(torch.arange(ids.shape[1]))


def test_a_state_serves_although_large_logits_round_coarsely():
    class Offset(OpenStack):
        def forward(self, ids, state=None):
            logits, state = super().forward(ids, state)
            return logits + 1000 + 1e-4 * ids.shape[1] * torch.arange(WORDS) / 16, state

    documents = read_documents(lagged(8, 200, 1))[0]
    assert reading.Reader(Offset(), documents, None, 200).stateful


def test_a_table_of_positions_limits_the_window():
    found = seprank.ablate_context(Positioned(), lagged(30, 200, 5), samples=64)
    assert (max(found), found.reach) == (16, 4)
    with pytest.raises(seprank.SeprankError, match="leaves no far context"):
        seprank.ablate_context(Positioned(), lagged(30, 200, 5), gaps=(64,))


@pytest.mark.parametrize("kind", [Stack, Positioned])
def test_only_a_table_of_words_is_taken_for_the_vocabulary(kind):
    model = kind()
    if kind is Stack:
        model.words = nn.Embedding(37, 6)
    found = seprank.ablate_context(model, lagged(8, 16, 5), samples=8)
    assert ("reads 37 ids" in str(found.notes)) == (kind is Stack)


def test_memory_changes_no_result_and_a_refusal_says_what_would_do():
    model, text = OpenStack(), lagged(8, 500, 1)
    options = {"gaps": (1, 300), "samples": 8}
    with pytest.raises(MemoryCapError) as refusal:
        seprank.ablate_context(seprank.RecurrentScorer(model, memory=100), text, **options)
    least = seprank.RecurrentScorer(model, memory=refusal.value.needed)
    assert refusal.value.needed < 10**5
    found, wanted = (seprank.ablate_context(one, text, **options) for one in (least, model))
    assert gains(found) == pytest.approx(gains(wanted), abs=1e-5)


def test_time_is_forecast_and_a_budget_stops_the_work():
    stages, text = [], lagged(200, 99, 3)
    options = {"samples": 200, "progress": lambda stage, *_: stages.append(stage)}
    found = seprank.ablate_context(knowing(3), text, seconds=1e-9, **options)
    assert "s left" in stages[-2] and "time ran out" in found.notes[0] and found[1].windows < 200


def overflows(ids):
    return knowing(3)(ids).where(torch.arange(ids.shape[1])[:, None] < 20, torch.nan)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"gaps": (0,)}, "a gap must be at least 1"),
        ({"gaps": 4}, "gaps must list"),
        ({"seconds": math.nan}, "seconds must be"),
        ({"documents": "some text"}, "lists of ids"),
        ({"documents": [1, 2, 3]}, "list of ids"),
        ({"documents": [["a", "b"]]}, "integer ids"),
        ({"documents": [[]]}, "got none"),
        ({"model": lambda ids: ids.sum(dim=1) * -1.0}, "one score for a whole text"),
        ({"model": lambda ids: knowing(1)(ids).flip(1)}, "not causal"),
        (
            {"model": lambda ids: knowing(1)(ids).flip(1), "documents": lagged(9, 8, 3)},
            "not causal",
        ),
        ({"by_layer": True}, "to swap by layer"),
        ({"model": overflows}, "gives NaN"),
        ({"model": overflows, "documents": lagged(2, 22, 3)}, "gives NaN"),
    ],
)
def test_bad_input_is_refused_by_its_cause(given, cause):
    with pytest.raises(seprank.SeprankError, match=cause):
        seprank.ablate_context(**{"model": knowing(3), "documents": lagged(9, 30, 3)} | given)
