"""A Hugging Face model reads the ids that its own tokenizer gives."""

import numpy as np
import pytest
import torch

import seprank
from rnnscope import open_model
from rnnscope.loading import load_model
from rnnscope_core.errors import UnusableModelError

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 8, "vocab_size": 7, "initializer_range": 0.5}


def saved(folder, template, **special):
    """Save a word-level model whose configuration wrongly says that texts begin with id 0."""
    words = {word: at for at, word in enumerate(["x", "<s>", "<unk>", "</s>", "b", "c", "d"])}
    reader = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="<unk>"))
    reader.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    reader.post_processor = tokenizers.processors.TemplateProcessing(
        template, special_tokens=[("<s>", 1), ("</s>", 3)]
    )
    options = {"tokenizer_object": reader, "unk_token": "<unk>", **special}
    transformers.PreTrainedTokenizerFast(**options).save_pretrained(folder)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(bos_token_id=0, **SIZES))
    model.save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize(
    ("template", "special", "opening"),
    [
        ("<s> $A", {"bos_token": "<s>"}, [1]),
        ("<s> $A </s>", {}, [1]),
        ("</s> <s> $A", {}, [3, 1]),
        ("$A", {"eos_token": "</s>"}, [3]),
        ("$A", {}, []),
    ],
)
def test_a_text_is_scored_after_the_tokenizers_start(tmp_path, template, special, opening):
    model, ids = saved(tmp_path, template, **special), [4, 2, 5, 6]
    scorer, loaded = seprank.CausalScorer(tmp_path), load_model(tmp_path)
    assert scorer.encode("b <unk> c d") == loaded.encode(loaded.tokenize("b <unk> c d")) == ids
    whole = torch.tensor([*opening, *ids])
    logs = model(whole[None]).logits[0, :-1].log_softmax(-1).gather(1, whole[1:, None])
    wanted = logs[-len(ids) :].sum().item()
    assert scorer([ids])[0] == pytest.approx(wanted, rel=1e-5)
    bare = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    found = seprank.measure(bare, [ids[:2], [5, 5]], [ids[2:], [4, 4]]).scores
    assert found[0, 0] == pytest.approx(wanted, rel=1e-5)


def test_positions_count_from_the_first_word_after_the_start(tmp_path):
    net, model = saved(tmp_path, "<s> $A"), open_model(tmp_path)
    whole = torch.tensor([[1, 4, 5, 6]])
    torch.testing.assert_close(model(whole[:, 1:]), net(whole).logits[:, 1:])
    words = net.get_input_embeddings()(whole[:, 1:])
    torch.testing.assert_close(model.read(whole[:, 1:], "model.embed_tokens"), words)


def test_robertas_limit_leaves_out_its_padding_rows():
    config = transformers.RobertaConfig(max_position_embeddings=514, **SIZES)
    scorer = seprank.ClassifierScorer(transformers.RobertaForSequenceClassification(config))
    assert np.isfinite(scorer(np.full((1, 512), 4))).all()
    with pytest.raises(UnusableModelError, match="512 tokens at most; got 513"):
        scorer(np.full((1, 513), 4))


def test_a_classifier_without_a_padding_token_reads_one_text_at_a_time():
    config = transformers.LlamaConfig(pad_token_id=None, **SIZES)
    net, ids = transformers.LlamaForSequenceClassification(config), torch.randint(7, (3, 4))
    wanted = torch.stack([net(row[None]).logits for row in ids])
    torch.testing.assert_close(open_model(net)(ids), wanted)


def test_a_classifier_that_needs_its_last_token_is_tried_with_it(tmp_path):
    saved(tmp_path, "<s> $A </s>")
    sizes = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": 7}
    sizes |= {"encoder_attention_heads": 1, "decoder_attention_heads": 1, "eos_token_id": 3}
    net = transformers.BartForSequenceClassification(transformers.BartConfig(**sizes)).eval()
    model = open_model(net, tokenizer=transformers.AutoTokenizer.from_pretrained(tmp_path))
    whole = torch.tensor([[1, 4, 5, 3], [1, 6, 5, 3]] * 2)
    torch.testing.assert_close(model(whole[:, 1:-1])[:, 0], net(whole).logits)
