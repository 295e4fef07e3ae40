"""A model on which no result could rest is refused by every instrument, and left as it was."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

import liegroup
import seprank
from rnnscope import open_model
from rnnscope_core.errors import UnusableModelError

SENTENCES = np.random.default_rng(0).integers(5, size=(32, 6))
SMALL = {"tests": ["identity"], "controls": [], "problems": 2, "states": 2, "max_steps": 2}
INSTRUMENTS = {
    "automaton": lambda model: liegroup.discover_automaton(model, 5, max_states=4),
    "representation": lambda model: liegroup.discover_representation(model, 5, length=4),
    "context": lambda model: seprank.context_use(model, SENTENCES, gaps=[0], prefix=2),
    "measure": lambda model: seprank.measure(model, SENTENCES[:4, :3], SENTENCES[4:8, 3:]),
    "certify": lambda model: seprank.certify_module(model, length=2, dim=2, weights="given"),
    "axioms": lambda model: liegroup.check_axioms(model, SENTENCES, **SMALL),
}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.rnn = nn.Embedding(5, 3), nn.GRU(3, 4, batch_first=True)
        self.head = nn.Linear(4, 5)

    def forward(self, ids):
        return self.head(self.rnn(self.words(ids))[0])


class Stateful(Net):
    hidden = None

    def forward(self, ids):
        fits = self.hidden is not None and self.hidden.shape[1] == len(ids)
        states, self.hidden = self.rnn(self.words(ids), self.hidden if fits else None)
        return self.head(states)


class Counting(Net):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(5))

    def forward(self, ids):
        logits = super().forward(ids) + self.seen
        self.seen += logits.mean((0, 1)).detach()
        return logits


class Noisy(Net):
    def forward(self, ids):
        return super().forward(ids) + 0.01 * torch.randn(*ids.shape, 5)


class Mixing(Net):
    def forward(self, ids):
        logits = super().forward(ids)
        return logits - logits.mean(0)


class Overflowing(Net):
    def forward(self, ids):
        return (1e4 * super().forward(ids).abs()).exp()


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (Stateful, "keeps state between calls.*attribute hidden"),
        (Counting, "keeps state between calls"),
        (Noisy, "is random"),
        (Mixing, "mixes the rows"),
        (Overflowing, "infinite"),
    ],
)
def test_it_is_refused_by_name_and_left_alone(build, cause, instrument):
    model = build()
    before, draws = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with pytest.raises(UnusableModelError, match=cause):
        INSTRUMENTS[instrument](model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.training, getattr(model, "hidden", None)) == (True, None)
    assert torch.equal(torch.get_rng_state(), draws)


@pytest.mark.parametrize("instrument", ["context", "measure"])
def test_a_scorer_that_adds_noise_is_refused(instrument):
    scorer, random = seprank.RecurrentScorer(Net()), np.random.default_rng(0)
    with pytest.raises(UnusableModelError, match="is random"):
        INSTRUMENTS[instrument](lambda ids: scorer(ids) + random.normal(0, 0.05, len(ids)))


def test_an_overflow_on_long_input_is_refused():
    def growing(ids):
        return nn.functional.one_hot(ids.cumsum(1) % 2, 2) + (2.0 * ids.cumsum(1)).exp()[..., None]

    with pytest.raises(UnusableModelError, match="infinite"):
        liegroup.discover_automaton(growing, 2)


def test_a_weight_of_zero_does_not_hide_the_layout():
    model = Net()
    model.rnn.batch_first = False
    nn.init.zeros_(model.head.weight)
    assert open_model(model).layout == "time_first"


def test_what_is_stated_is_checked_too():
    with pytest.raises(UnusableModelError, match="mixes the rows"):
        open_model(Net(), layout="time_first")(SENTENCES)
    with pytest.raises(UnusableModelError, match="does not fit"):
        open_model(Net(), outputs="probabilities")(SENTENCES)
    with pytest.raises(UnusableModelError, match="takes no state"):
        open_model(Net(), initial_state=torch.zeros(4))
    with pytest.raises(UnusableModelError, match="layout must be one of"):
        open_model(Net(), layout="sideways")


def test_stated_probabilities_give_the_answer_of_their_logits():
    net = Net().double()
    softened = open_model(nn.Sequential(net, nn.Softmax(-1)), outputs="probabilities")
    found, wanted = (INSTRUMENTS["measure"](one).scores for one in (softened, net))
    np.testing.assert_allclose(found, wanted)


def test_a_cell_that_is_not_the_models_whole_step_is_refused():
    class Normed(Net):
        def __init__(self):
            super().__init__()
            self.rnn = nn.GRUCell(3, 4)

        def forward(self, ids):
            state = torch.zeros(len(ids), 4)
            for word in self.words(ids).unbind(1):
                state = nn.functional.layer_norm(self.rnn(word, state), [4])
            return self.head(state)

    with pytest.raises(liegroup.LiegroupError, match="change the state between steps"):
        INSTRUMENTS["axioms"](Normed())


def test_a_representation_is_scored_as_far_as_the_model_reads():
    def turns(ids):
        if ids.shape[1] > 32:
            raise ValueError("too long")
        angles = torch.tensor([0.3, -0.7], dtype=torch.float64)[ids].cumsum(1)
        return torch.stack([angles.cos(), angles.sin()], -1)

    report = liegroup.discover_representation(turns, 2, length=12)
    assert (report.dimension, max(report.error)) == (2, 32)
    assert "scored to 32 words" in " ".join(report.notes)


class Lora(nn.Linear):
    """Merges its adapter into its weight in eval(), as loralib's layers do."""

    def __init__(self):
        super().__init__(4, 5)
        self.adapter, self.merged = nn.Parameter(torch.randn(5, 4)), False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -self.adapter.data if mode else self.adapter.data
            self.merged = not mode
        return super().train(mode)

    def forward(self, inputs):
        return super().forward(inputs) + (0 if self.merged else inputs @ self.adapter.T)


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_a_model_that_overrides_train_is_left_exactly_as_it_was(instrument):
    model = Net()
    model.head, model.words.max_norm = Lora(), None if instrument == "certify" else 1.0
    model.rnn.eval()
    before = copy.deepcopy(model.state_dict())
    INSTRUMENTS[instrument](model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.head.merged, model.head.training, model.rnn.training) == (False, True, False)
    model(torch.tensor(SENTENCES)).sum().backward()
    assert model.head.adapter.grad.any()


def test_an_opened_model_follows_later_training():
    opened = open_model(model := Net())
    before = opened(SENTENCES)
    model.head.bias.data += 1
    torch.testing.assert_close(opened(SENTENCES), before + 1)


@pytest.mark.parametrize("kind", ["householder", "cayley", "matrix_exp"])
def test_an_untrained_cell_stays_orthogonal(kind):
    rnn = parametrizations.orthogonal(nn.RNN(3, 6), "weight_hh_l0", kind)
    action = liegroup.as_action(rnn)
    twins = [action.untrained(seed).layers[0].weight_hh for seed in (0, 1)]
    for twin in twins:
        torch.testing.assert_close(torch.linalg.svdvals(twin), torch.ones(6))
    assert min((twins[0] - other).norm() for other in (twins[1], rnn.weight_hh_l0)) > 1


@pytest.mark.parametrize("norm", [parametrizations.spectral_norm, nn.utils.spectral_norm])
def test_an_untrained_copy_keeps_ties_masks_and_norms(norm):
    model = nn.Sequential(nn.Embedding(5, 6), *(nn.Linear(6, size) for size in (6, 6, 5)))
    model[3].weight = model[0].weight
    prune.random_unstructured(model[1], "weight", 0.5)
    norm(model[2])
    twin = open_model(model).untrained()
    layers, _ = twin.module, twin.module(torch.tensor(SENTENCES))
    assert layers[3].weight is layers[0].weight
    assert torch.equal(layers[1].weight == 0, model[1].weight == 0)
    assert torch.linalg.svdvals(layers[2].weight)[0].item() == pytest.approx(1, abs=1e-3)
    assert not any(map(torch.equal, layers.parameters(), model.parameters()))


def test_two_first_states_are_refused_until_one_is_chosen():
    class Learned(Net):
        def init_hidden(self, batch):
            return torch.ones(1, batch, 4)

        def forward(self, ids, hidden=None):
            states, hidden = self.rnn(self.words(ids), hidden)
            return self.head(states), hidden

    model, ids = Learned(), torch.tensor(SENTENCES)
    with pytest.raises(UnusableModelError, match="two first states"):
        open_model(model)(ids)
    for start in (model.init_hidden, lambda batch: None):
        found = open_model(model, initial_state=start)(ids)
        torch.testing.assert_close(found, model(ids, start(len(ids)))[0])


@pytest.mark.parametrize("arrange", [lambda x: x[..., 0], lambda x: x.transpose(1, 2), lambda x: x])
def test_positions_are_told_from_as_many_classes_at_a_fixed_length(arrange):
    def fixed(ids):
        return arrange(net(ids) * torch.ones(5, 1))

    net, ids = Net(), torch.tensor(SENTENCES[:, :5])
    found = open_model(fixed)(ids)
    torch.testing.assert_close(found, net(ids)[..., : found.shape[-1]])
    with pytest.raises(UnusableModelError, match="positions cannot be told from classes"):
        open_model(
            lambda ids: fixed(ids) + net(ids)[:, -1].sum(1).view(-1, *[1] * (fixed(ids).ndim - 1))
        )(ids)


def test_a_squeezed_score_is_not_taken_for_a_loss():
    class Sentiment(Net):
        def forward(self, ids):
            last = self.rnn(self.words(ids))[1]
            return self.head(last)[..., 0].squeeze(), last

    model, ids = open_model(net := Sentiment()), torch.tensor(SENTENCES)
    torch.testing.assert_close(model(ids[:1]).flatten(), net(ids)[0][:1])


def test_the_axioms_refuse_a_reset_on_a_word_of_the_text_and_an_edit():
    class Resetting(Net):
        def __init__(self):
            super().__init__()
            self.rnn = nn.GRUCell(3, 4)

        def forward(self, ids):
            state = torch.zeros(len(ids), 4)
            for column in ids.T:
                state = self.rnn(self.words(column), state) * (column != 0)[:, None]
            return self.head(state)

    with pytest.raises(liegroup.LiegroupError, match="change the state between steps"):
        INSTRUMENTS["axioms"](Resetting())
    assert liegroup.check_axioms(Resetting(), SENTENCES.clip(1), **SMALL).state_size == 4
    with pytest.raises(UnusableModelError, match="without edits"):
        INSTRUMENTS["axioms"](open_model(Net()).edited({"words": lambda values, _: 0 * values}))


def test_a_model_that_looks_ahead_is_not_read_in_chunks():
    model = Net()
    model.rnn = nn.GRU(3, 2, batch_first=True, bidirectional=True)
    with pytest.raises(UnusableModelError, match="looks ahead"):
        list(open_model(model).chunks(SENTENCES, 2))
