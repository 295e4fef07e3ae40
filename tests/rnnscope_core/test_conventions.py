"""One network, written in every usual way, gets one answer from every entry point."""

import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import liegroup
import rnnscope
import seprank
from rnnscope.corpora import load_text

WORDS = 3
SENTENCES = np.random.default_rng(0).integers(WORDS, size=(40, 6))
# A batch as large as its length, or as its vocabulary, would hide a wrong layout from shapes alone.
IDS = torch.tensor(SENTENCES[:WORDS, :WORDS])
START = torch.tensor([0.0, 0.25], dtype=torch.float64)


class TimeFirst(nn.Module):
    """Unit 0 keeps the last word that was not 0, and decides the class. Unit 1 forgets slowly."""

    def __init__(self):
        super().__init__()
        self.words, self.rnn, self.head = nn.Embedding(WORDS, 2), nn.RNN(2, 2), nn.Linear(2, WORDS)
        weights = {
            "words.weight": [[0, 0.25], [2, -0.5], [-2, 0.375]],
            "rnn.weight_ih_l0": [[4, 0], [0.125, 1]],
            "rnn.weight_hh_l0": [[4, 0], [0.25, 0.75]],
            "rnn.bias_ih_l0": [0, 0.125],
            "rnn.bias_hh_l0": [0, 0],
            "head.weight": [[0, 0.25], [2, -0.25], [-2, 0.125]],
            "head.bias": [1, 0, 0],
        }
        self.double().load_state_dict({name: torch.tensor(one) for name, one in weights.items()})

    def start(self, batch):
        return START.repeat(1, batch, 1)

    def run(self, ids, state=None):
        state = self.start(ids.shape[1]) if state is None else state
        states, state = self.rnn(self.words(ids), state)
        return self.head(states), state

    def forward(self, ids, hidden=None):
        return self.run(ids, hidden)


class Stateless(TimeFirst):
    def forward(self, ids):
        return self.run(ids.T)[0].transpose(0, 1)


class Flattened(TimeFirst):
    init_hidden = TimeFirst.start

    def forward(self, ids, hidden):
        logits, hidden = self.run(ids, hidden)
        return logits.view(-1, WORDS), hidden


class TakesBatchFirst(TimeFirst):
    def forward(self, ids, state):
        return self.run(ids.T, state)


class Packed(TimeFirst):
    def forward(self, ids, *, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(self.words(ids), lengths, True, False)
        states = self.rnn(packed, self.start(len(ids)))[0]
        return SimpleNamespace(logits=self.head(nn.utils.rnn.pad_packed_sequence(states, True)[0]))


class Keyed(TimeFirst):
    def forward(self, ids, attention_mask, state=None):
        logits, state = self.run(ids.T, state)
        return {"logits": logits.transpose(0, 1) * attention_mask[..., None], "state": state}


class Forgetful(TimeFirst):
    def forward(self, ids, state=None):
        return self.run(ids)


class ClassesBeforeTime(TimeFirst):
    def forward(self, ids, h=None):
        logits, h = self.run(ids.T, None if h is None else h[None])
        return logits.permute(1, 2, 0).squeeze(), h[0]


class LastOnly(TimeFirst):
    def forward(self, ids, targets=None):
        return self.run(ids.T)[0][-1, :, None], None


class LossFirst(Stateless):
    def forward(self, ids, labels=None):
        return self.head.bias.sum(), super().forward(ids)


class OneAtATime(TimeFirst):
    def forward(self, ids):
        return self.run(ids, self.start(1))[0]


class Looped(TimeFirst):
    def __init__(self):
        super().__init__()
        cell = nn.RNNCell(2, 2).double()
        cell.load_state_dict({name[:-3]: one for name, one in self.rnn.state_dict().items()})
        self.rnn, self.dropout = cell, nn.Dropout()

    def forward(self, ids):
        states = [self.start(len(ids))[0]]
        for word in self.dropout(self.words(ids)).unbind(1):
            states.append(self.rnn(word, states[-1]))
        return self.head(torch.stack(states[1:], 1))


class Hooked(TimeFirst):
    def __init__(self):
        super().__init__()
        self.register_forward_hook(lambda _, given, result: (2 * result[0], result[1]))

    def forward(self, ids, state=None):
        logits, state = self.run(ids, state)
        return logits / 2, state


class FromZero(TimeFirst):
    def start(self, batch):
        return torch.zeros(1, batch, 2, dtype=torch.float64)


def stated():
    return rnnscope.open_model(
        FromZero(), layout="time_first", outputs="logits", initial_state=START
    )


def compiled():
    return torch.compile(Flattened())


def parallel():
    return nn.DataParallel(Stateless())


def method():
    return Forgetful().run


def hugging_face():
    transformers = pytest.importorskip("transformers")

    class Own(transformers.PreTrainedModel):
        def __init__(self):
            super().__init__(transformers.PretrainedConfig(vocab_size=WORDS))
            self.inner = Stateless()

        def forward(self, input_ids, attention_mask=None, **options):
            return transformers.modeling_outputs.CausalLMOutput(logits=self.inner(input_ids))

    return Own()


def traced():
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(Stateless(), IDS)


def function():
    model = Stateless().requires_grad_(False)
    return lambda ids: model(ids)


def numpy_function():
    """The network again, with no torch in it."""
    weights = {name: one.numpy() for name, one in TimeFirst().state_dict().items()}
    words, into, across, bias, _, head, offset = weights.values()

    def logits(ids):
        states = [START.numpy()]
        for word in ids.astype(int).T:
            states.append(np.tanh(words[word] @ into.T + states[-1] @ across.T + bias))
        return np.stack(states[1:], 1) @ head.T + offset

    return logits


RESUMING = [TimeFirst, Flattened, TakesBatchFirst, Keyed, ClassesBeforeTime, Hooked]
RESUMING += [stated, compiled, method]
MODULES = [*RESUMING, Stateless, Packed, Forgetful, LastOnly, LossFirst, OneAtATime, Looped]
MODULES += [parallel, hugging_face]
EVERY_WAY = [*MODULES, traced, function, numpy_function]


def automaton(model):
    report = liegroup.discover_automaton(model, WORDS, max_length=8)
    return [report.states, report.order, report.aperiodic]


def representation(model):
    report = liegroup.discover_representation(model, WORDS, length=4, max_dimension=4)
    return report.singular_values


def context(model):
    found = seprank.context_use(model, SENTENCES, gaps=(0, 1), prefix=2, suffix=2, size=16)
    return [found[0].information, found[1].information, found.perplexity]


def probabilities(model):
    return seprank.measure(model, SENTENCES[:6, :3], SENTENCES[6:12, 3:]).scores


def logits(model):
    return seprank.measure(model, SENTENCES[:6, :3], SENTENCES[6:12, 3:], kind="logit").scores


def certificate(model):
    found = seprank.certify_module(model, length=2, dim=WORDS, output=1, weights="given")
    return [found.lower, found.upper]


def axioms(model, *inputs, sentences=SENTENCES, **start):
    options = {"tests": ["identity"], "controls": [], "problems": 2, "states": 4, "max_steps": 3}
    return liegroup.check_axioms(model, *inputs, sentences, **options, **start)["identity"].losses


@cache
def expected(entry):
    """Each answer, from the NumPy network or from the parts, and never from a way under test."""
    network = numpy_function()

    def log_probability(ids):
        logs = torch.tensor(network(ids)[:, :-1]).log_softmax(-1)
        return logs.gather(2, torch.tensor(ids)[:, 1:, None]).sum((1, 2)).numpy()

    if entry is automaton:
        return [3, 3, True]
    if entry is certificate:
        pairs = np.stack(np.meshgrid(*[range(WORDS)] * 2), -1).reshape(-1, 2)
        return [np.linalg.matrix_rank(network(pairs)[:, -1, 1].reshape(WORDS, WORDS))] * 2
    if entry is axioms:
        return axioms(TimeFirst().rnn, TimeFirst().words, initial_state=START)
    if entry is logits:
        return logits(lambda ids: network(ids)[:, -1] @ [1, -0.5, -0.5])
    return entry(network if entry is representation else log_probability)


# Only torch code has a graph to prove, and only a module has a cell inside it.
APPLIES = {certificate: [*MODULES, traced, function], axioms: MODULES}
ENTRIES = [automaton, representation, context, probabilities, logits, certificate, axioms]


@pytest.mark.parametrize("build", EVERY_WAY)
@pytest.mark.parametrize("entry", ENTRIES)
def test_every_entry_point_gives_one_answer(entry, build):
    if build in APPLIES.get(entry, EVERY_WAY):
        np.testing.assert_allclose(entry(build()), expected(entry), rtol=1e-6, atol=1e-9)
    else:
        with pytest.raises((seprank.SeprankError, liegroup.LiegroupError)):
            entry(build())


@pytest.mark.parametrize("build", EVERY_WAY)
def test_the_outputs_are_the_networks_own_in_one_pass_or_in_chunks(build):
    model, ids = rnnscope.open_model(build()), SENTENCES[:WORDS]
    wanted = torch.tensor(numpy_function()(ids))
    kept = slice(None) if build is not LastOnly else slice(1, None, 2)
    torch.testing.assert_close(model(IDS)[:, -1], wanted[:, WORDS - 1])
    torch.testing.assert_close(torch.cat(list(model.chunks(ids, 2)), 1), wanted[:, kept])
    assert model.resumes == (build in RESUMING)


@pytest.mark.parametrize("name", ["Flattened", "Packed", "Looped", "stated", "state dict"])
def test_the_commands_give_the_answers_of_python(name, cli, tmp_path):
    (vocabulary := tmp_path / "tokens.txt").write_text("a\nb\nc")
    lines = [" ".join("abc"[word] for word in row) for row in SENTENCES]
    (data := tmp_path / "text.txt").write_text("\n".join(lines))
    model = (f"{__file__}:{name}",)
    if name == "state dict":
        torch.save(TimeFirst().state_dict() | {"h0": START}, tmp_path / "lm.pt")
        model = (tmp_path / "lm.pt", "--initial-state", "h0", "--nonlinearity", "tanh")
        model += ("--embedding", "words")
    text = ("--vocabulary", vocabulary, "--data", data, "--json")

    found = cli("discover", *model, "--max-length", 8, "--json").json
    assert [found["report"][key] for key in ("states", "order", "aperiodic")] == expected(automaton)
    proof = cli("certify", *model, "--length", 2, "--output", 1, "--weights", "given")
    assert f"rank = {expected(certificate)[0]} " in proof.out
    sample = ("--gaps", 0, "--prefix", 2, "--suffix", 2, "--block-size", 40, "--no-baselines")
    measured = cli("measure", *model, *text, *sample, "--size", 4, "--length", 6, "--cut", 3).json
    curve = measured["context"]["curves"][0]
    wanted = seprank.context_use(Stateless(), SENTENCES, gaps=[0], prefix=2, suffix=2, size=40)
    assert curve["gaps"][0]["information"] == pytest.approx(wanted[0].information)
    search = ("--test", "identity", "--control", "none", "--problems", 2, "--states", 4)
    probed = cli("axioms", *model, *text, *search, "--max-steps", 3, "--reading", "all_states").json
    report = probed["axioms"]["all_states"]
    drawn = [SENTENCES[lines.index(one)] for one in load_text(data).sample(3000, seed=0).texts]
    losses = axioms(Stateless(), sentences=drawn)
    np.testing.assert_allclose(report["tests"]["identity"]["losses"], losses, rtol=1e-6)

    verdicts = found["verdict"], proof.out.replace("\n", " "), curve["name"], report["verdict"]
    rebuilt = ["the network rebuilt from lm.pt" in verdict for verdict in verdicts]
    assert rebuilt == [name == "state dict"] * 4
