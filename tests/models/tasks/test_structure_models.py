"""The parser, the sense classifier and the coreference resolver."""

import json
from functools import cache
from itertools import combinations, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rnnscope import models
from rnnscope.models import CoreferenceResolver, ModelError, Parser, SenseClassifier
from rnnscope.models.tasks.coreference import _entities, _products

TAGS = ("DT", "NN", "VB")
TREES = [
    (("the", noun, "ran"), (TAGS, ((0, 3, "S"), (0, 2, "NP"), (2, 3, "VP")))) for noun in "abc"
] + [(("feed", "the", "a"), (("VB", "DT", "NN"), ((0, 3, "S"), (0, 3, "VP"), (1, 3, "NP"))))]
SENSES = [
    ((("river", "bank"), 1, "bank-n"), ("shore",)),
    ((("banks", "lend"), 0, "bank-n"), ("firm",)),
    ((("rich", "bank"), 1, "bank-n"), ("firm",)),
    ((("hard", "rock"), 0, "hard-a"), ("solid", "loud")),
]


def story(first, second, pronoun):
    sentences = (("old", first, "met", second, "."), (pronoun, "left"))
    spans = [(0, 2), (3, 4), (5, 6)]
    one, other, last = spans
    is_first = (first == "Ann") == (pronoun == "she")
    return (sentences, spans), ((one, last), (other,)) if is_first else ((one,), (other, last))


STORIES = [
    story(*names, pronoun)
    for names, pronoun in product([("Ann", "Bo"), ("Bo", "Ann")], ["she", "he"])
]
EXAMPLES = {Parser: TREES, SenseClassifier: SENSES, CoreferenceResolver: STORIES}
SMALL = {"width": 8, "embedding_size": 8, "character_size": 0, "min_count": 1}


@cache
def trained(kind):
    model = kind.build(EXAMPLES[kind], **SMALL, dropout=0, word_dropout=0)
    model.fit(EXAMPLES[kind], epochs=40, batch_size=4, learning_rate=0.03, patience=None)
    return model


@pytest.mark.parametrize("kind", EXAMPLES)
def test_it_learns_what_the_baseline_cannot_and_is_saved(kind, tmp_path):
    inputs, gold = zip(*EXAMPLES[kind], strict=True)
    trained(kind).save(tmp_path)
    model = models.TaskModel.load(tmp_path)
    assert model.predict(inputs) == trained(kind).predict(inputs)
    assert model.evaluate(EXAMPLES[kind])[kind.metric] == 1
    assert kind.compare(gold, kind.baseline(EXAMPLES[kind], inputs))[kind.metric] < 0.8


@pytest.mark.parametrize("kind", EXAMPLES)
@pytest.mark.parametrize("encoder", ["bilstm", "adaptive-bilstm"])
def test_a_batchs_loss_is_the_sum_of_its_examples_in_any_dtype(kind, encoder):
    short = {Parser: [(("a",), (("NN",), ()))], SenseClassifier: [((("bank",), 0), ("firm",))]}
    examples = EXAMPLES[kind] + short.get(kind, [(([["no", "one"]], []), ())])
    model = kind.build(EXAMPLES[kind], **SMALL, depth=2, encoder=encoder).double().eval()
    mean, count = model.loss(examples)
    alone = [model.loss([example]) for example in examples]
    assert mean.dtype == torch.float64
    assert (mean * count).item() == pytest.approx(sum(one.item() * size for one, size in alone))
    mean.backward()
    assert all(w.grad.isfinite().all() for w in model.parameters() if w.grad is not None)


@given(st.lists(st.sampled_from(["the", "a", "ran", "feed", "new"]), min_size=1, max_size=12))
def test_every_parse_is_a_tree_over_the_whole_sentence(words):
    ((tags, brackets),) = trained(Parser).predict([words])
    assert (len(tags), brackets[0][:2]) == (len(words), (0, len(words)))
    for (a, b, _), (c, d, _) in combinations(brackets, 2):
        assert a <= c < d <= b or b <= c


@pytest.mark.parametrize(("silent", "reached"), [("behind", [2, 3]), ("ahead", [0, 1])])
def test_a_gap_reads_forward_up_to_it_and_backward_down_to_it(silent, reached):
    model = Parser.build(TREES, **SMALL).double().eval()
    for weight in getattr(model.encoder.layers[0], silent).parameters():
        weight.detach().zero_()
    # Layer normalisation spills the other direction into the silent half.
    model.gaps.weight.detach().chunk(2, dim=1)[silent == "behind"].zero_()
    one, other = model._encode([["the", "a", "ran"], ["the", "b", "ran"]])[0][1]
    assert [gap for gap in range(4) if not torch.allclose(one[gap], other[gap])] == reached


def test_a_chain_of_labels_over_one_span_keeps_its_order():
    assert trained(Parser).predict([TREES[3][0]]) == [TREES[3][1]]


def test_the_baselines_on_worked_cases():
    (tree,) = Parser.baseline(TREES, [["w", "x", "y", "z"]])
    assert tree.brackets == ((0, 4, "S"), (1, 4, "NP"), (2, 4, "NP"))
    inputs = [(["Banks"], 0), (["x"], 0, "hard-a"), (["x"], 0, "new-v")]
    assert SenseClassifier.baseline(SENSES, inputs) == [("firm",), ("loud",), ()]
    document = [["The", "cat", "saw", "it"], ["the", "cat"]], [(4, 6), (3, 4), (0, 2)]
    assert CoreferenceResolver.baseline([], [document]) == [(((0, 2), (4, 6)), ((3, 4),))]


def test_senses_come_from_the_item_or_else_from_the_form():
    inputs = [(["river", "Bank"], 1), (["river", "bank"], 1, "hard-a"), (["river"], 0)]
    by_form, by_item, unknown = trained(SenseClassifier).predict(inputs)
    assert (by_form, unknown) == (("shore",), ())
    assert by_item in [("solid",), ("loud",)]


def test_words_outside_the_window_are_not_read():
    far = ((("far", "x", "bank", "y", "off"), 2, "bank-n"), ("firm",))
    model = SenseClassifier.build([*SENSES, far], **SMALL, window=1).eval()
    assert "far" not in model.encoder.vocabulary

    def loss(*words):
        return model.loss([((words, 2, "bank-n"), ("firm",))])[0].item()

    assert loss("rich", "x", "bank", "y", "rock") == loss(*far[0][0]) != loss("far", "y", "bank")


def test_mentions_are_found_where_none_are_given():
    model = trained(CoreferenceResolver)
    (sentences, _), entities = STORIES[1]
    assert model.predict([(sentences,), (sentences, [])]) == [entities, ()]
    untrained = CoreferenceResolver.build(STORIES, **SMALL)
    (found,) = untrained.evaluate_further(STORIES).values()
    assert untrained.evaluate(STORIES)["mention F1"] == 1 > found["mention F1"]


def test_found_mentions_cross_neither_each_other_nor_a_sentence():
    model = CoreferenceResolver.build(STORIES, **SMALL, longest_mention=4, antecedents=3)
    torch.nn.init.constant_(model.is_mention.bias, 9)
    (entities,) = model.predict([([["Ann", "met"] * 35, ["Bo", "left"]],)])
    spans = sorted(span for entity in entities for span in entity)
    assert max(end - start for start, end in spans) == 4
    assert not any(start < 70 < end for start, end in spans)
    assert not any(a < c < b < d for (a, b), (c, d) in combinations(spans, 2))


def test_an_entitys_mentions_pool_their_chances():
    assert _entities([[1, 0, 0], [0.1, 0.9, 0], [0.4, 0.3, 0.3], [0.6, 0.2, 0.2]]) == [0, 0, 0, 3]


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_products_in_blocks_are_the_plain_ones(count, reach, block):
    query, key = torch.arange(count * 4.0).view(2, count, 2)
    earlier = (torch.arange(count)[:, None] - torch.arange(reach)).clamp(min=0)
    assert torch.equal(_products(query, key, earlier, block), (query @ key.T).gather(1, earlier))


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (Parser, ["a"] * 401, "1 to 400 words"),
        (Parser, "a cat", "must be a list of words; got 'a cat'"),
        (Parser, [], "1 to 400 words"),
        (Parser, [["a", "cat"]], "must be a list of words; got"),
        (Parser, None, "must be a list of words; got None"),
        (SenseClassifier, [], "must be an Occurrence"),
        (SenseClassifier, (["bank"],), "must be an Occurrence"),
        (CoreferenceResolver, ([[1, 2]],), "must be a Document"),
        (SenseClassifier, (["bank"], 1), "target must be a place"),
        (SenseClassifier, ["a", "bank"], "must be an Occurrence"),
        (CoreferenceResolver, ([["a"] * 50_001],), "1 to 50,000 words"),
        (CoreferenceResolver, (["a cat"],), "lists of words"),
        (CoreferenceResolver, ([["a"]], [0, 1]), r"mentions must be a list of \(start, stop\)"),
        (CoreferenceResolver, ([["a"]], [(0, 2)]), r"got \(0, 2\)"),
    ],
)
def test_bad_inputs_are_named(kind, given, message):
    with pytest.raises(ModelError, match=message):
        trained(kind).predict([given])


@pytest.mark.parametrize(
    ("kind", "example", "message"),
    [
        (Parser, (["a"], (["DT"], [])), "no phrase"),
        (Parser, (["a"], (["DT"], [(0, 2, "S")])), "must lie within"),
        (Parser, (["a", "b"], (["DT"], [(0, 2, "S")])), "a tag for each word"),
        (SenseClassifier, ((["a"], 0, "a"), "sense"), "list of senses"),
        (CoreferenceResolver, (([["a"]], []), ()), "no mentions"),
    ],
)
def test_bad_training_data_is_named(kind, example, message):
    with pytest.raises(ModelError, match=message):
        kind.build([example])


@pytest.mark.cuda
@pytest.mark.parametrize("kind", EXAMPLES)
def test_it_trains_on_a_gpu(kind):
    model = kind.build(EXAMPLES[kind], **SMALL)
    model.fit(EXAMPLES[kind], epochs=1, device="cuda")
    inputs = [given for given, _ in EXAMPLES[kind]]
    assert model.predict(inputs) == model.cpu().predict(inputs)


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (Parser, "(S (DT the) (NN a) (VB ran))"),
        (SenseClassifier, [0]),
        (CoreferenceResolver, [(0, 2), (5, 6)]),
    ],
)
def test_an_answer_in_another_form_is_refused_and_not_scored(kind, answer):
    with pytest.raises(ModelError, match=r"each answer must be|all names or all numbers"):
        trained(kind).evaluate([(EXAMPLES[kind][0][0], answer)])


@pytest.mark.parametrize("kind", EXAMPLES)
def test_examples_from_json_serve_as_tuples_do(kind):
    examples = json.loads(json.dumps(EXAMPLES[kind]))
    assert trained(kind).evaluate(examples) == trained(kind).evaluate(EXAMPLES[kind])
    assert trained(kind).loss(examples)[1] == trained(kind).loss(EXAMPLES[kind])[1]
