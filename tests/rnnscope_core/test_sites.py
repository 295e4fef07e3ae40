"""Reading and editing a model's layers and states, against the same steps done by hand."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from rnnscope import models, open_model
from rnnscope_core.errors import UnusableModelError

IDS = torch.randint(7, (4, 6), generator=torch.Generator().manual_seed(0))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.rnn = nn.Embedding(7, 3), nn.LSTM(3, 4, 2)
        self.head = nn.Linear(4, 7)
        self.double()

    def forward(self, ids):
        return self.head(self.rnn(self.words(ids))[0])

    def by_hand(self, ids, change):
        """Return the outputs and each c, with ``change`` made to c after each word."""
        outputs, cells, state = [], [], None
        for position, word in enumerate(self.words(ids.T)):
            output, (h, c) = self.rnn(word[None], state)
            cells.append(change(c.transpose(0, 1).flatten(1), position))
            state = h, cells[-1].view(-1, 2, 4).transpose(0, 1).contiguous()
            outputs.append(self.head(output[0]))
        return torch.stack(outputs, 1), torch.stack(cells, 1)


class Packed(Layer):
    def forward(self, ids, lengths):
        packed = pack_padded_sequence(self.words(ids), lengths, True, enforce_sorted=False)
        return self.head(pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0])


@pytest.mark.parametrize("build", [Layer, Packed])
@settings(max_examples=10)
@given(position=st.integers(0, 5), shift=st.floats(-2, 2))
def test_a_state_inside_a_layer_is_read_and_edited(build, position, shift):
    def change(values, at):
        return values.roll(1, 0) + shift if at == position else values

    model = open_model(net := build())
    assert list(model.sites) == ["words", "rnn", "head", "rnn:state.0", "rnn:state.1"]
    edited, (outputs, cells) = model.edited({"rnn:state.1": change}), net.by_hand(IDS, change)
    torch.testing.assert_close(edited(IDS), outputs)
    torch.testing.assert_close(edited.read(IDS, "rnn:state.1"), cells)
    torch.testing.assert_close(model(IDS), net.by_hand(IDS, lambda values, _: values)[0])


@pytest.mark.parametrize("build", [Layer, Packed])
def test_a_layers_output_is_edited_at_one_position_alone(build):
    model = open_model(net := build())
    torch.testing.assert_close(model.read(IDS, "words"), net.words(IDS))
    torch.testing.assert_close(net.head(model.read(IDS, "rnn")), model(IDS))
    wanted = model(IDS).clone()
    wanted[:, 2] = net.head.bias
    found = model.edited({"rnn": lambda values, at: values * (at != 2)})(IDS)
    torch.testing.assert_close(found, wanted)


def test_a_cell_in_a_loop_and_a_pooled_layer():
    class Looped(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.cell, self.head = (
                nn.Embedding(7, 3),
                nn.LSTMCell(3, 4),
                nn.Linear(4, 2),
            )

        def forward(self, ids):
            state = None
            for word in self.words(ids).unbind(1):
                state = self.cell(word, state)
            return self.head(state[0])

    model = open_model(Looped())
    kinds = {name: (site.kind, site.every_position) for name, site in model.sites.items()}
    assert (kinds["cell"], kinds["head"]) == (("state", True), ("output", False))
    forget = dict.fromkeys(["cell", "cell:state.1"], lambda values, at: values * (at != 2))
    torch.testing.assert_close(model.edited(forget)(IDS), model(IDS[:, 3:]))
    torch.testing.assert_close(model.read(IDS, "head"), model(IDS))
    with pytest.raises(UnusableModelError, match="no site of the model: words, cell"):
        model.read(IDS, "rnn")


def tiny(family):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 7, "hidden_size": 8, "num_hidden_layers": 2, "initializer_range": 0.5}
    sizes |= {"num_attention_heads": 2} if family == "gpt2" else {}
    config = transformers.AutoConfig.for_model(family, bos_token_id=0, eos_token_id=0, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():  # RWKV starts with zeros that would hide its state.
        weight.data += 0.3 * torch.randn_like(weight)
    return model


@pytest.mark.parametrize("family", ["mamba", "rwkv"])
def test_the_states_of_mamba_and_rwkv_carry_the_whole_past(family):
    model = open_model(tiny(family))
    states = [name for name, site in model.sites.items() if site.kind == "state"]
    swap = dict.fromkeys(states, lambda values, at: values.roll(1, 0) if at == 2 else values)
    swapped = torch.cat([IDS[:, :3].roll(1, 0), IDS[:, 3:]], 1)
    assert (model(swapped) - model(IDS))[:, 3:].abs().max() > 0.01
    found = model.edited(swap)(IDS)
    torch.testing.assert_close(found[:, 3:], model(swapped)[:, 3:], rtol=1e-3, atol=1e-4)
    assert model.read(IDS, states[0]).shape[:2] == IDS.shape


@pytest.mark.parametrize("family", ["mamba", "rwkv", "gpt2"])
def test_a_cache_reads_a_long_input_in_chunks(family):
    model, ids = open_model(net := tiny(family)), IDS.repeat(1, 4)
    found = torch.cat(list(model.chunks(ids, 5)), 1)
    assert model.resumes
    torch.testing.assert_close(found, net.eval()(ids).logits, rtol=1e-3, atol=1e-4)
    state = model.run(ids[:, :4])[1]
    torch.testing.assert_close(*(model.run(ids[:, 4:6], state)[0] for _ in range(2)))


def test_a_transformers_layers_are_sites_and_its_cache_is_none():
    model = open_model(net := tiny("gpt2"))
    hidden = net.eval()(IDS, output_hidden_states=True).hidden_states
    torch.testing.assert_close(model.read(IDS, "transformer.h.0"), hidden[1])
    assert {site.kind for site in model.sites.values()} == {"output"}


def test_a_state_that_fails_only_on_long_input_is_not_used():
    class Late(Layer):
        def forward(self, ids, state=None):
            states, state = self.rnn(self.words(ids), state)
            return self.head(states) * (1 + (torch.arange(len(ids)) > 9))[:, None, None], state

    model, ids = open_model(Late()), IDS.repeat(1, 4)
    assert model.resumes
    torch.testing.assert_close(torch.cat(list(model.chunks(ids, 8)), 1), model(ids))


def test_a_state_that_is_reset_between_documents_is_no_site():
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.rnn = nn.Embedding(99, 3), models.MinGRU(3, 4, batch_first=True)

        def forward(self, ids):
            return self.rnn(self.words(ids), None, resets=ids == 98)[0]

    assert {site.kind for site in open_model(Packed()).sites.values()} == {"output"}
