"""Tagging, entities and sentiment: their metrics, baselines, learning and checkpoints."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from rnnscope import models
from rnnscope.models import EntityTagger, POSTagger, SentimentClassifier

# In each, one word's answer depends on its neighbours, so the baseline cannot get all right.
EXAMPLES = {
    POSTagger: [(("we", "fish"), ("PRON", "VERB")), (("a", "fish"), ("DET", "NOUN"))],
    EntityTagger: [
        (("in", "Paris"), ((1, 2, "LOC"),)),
        (("Ms", "Paris", "W", "Hilton", "left"), ((1, 4, "PER"),)),
        (("ask", "Paris"), ((1, 2, "PER"),)),
    ],
    SentimentClassifier: [(("not", "bad"), "pos"), (("so", "very", "bad"), "neg"), ((), "neg")],
}
SMALL = {"width": 8, "embedding_size": 8, "min_count": 1, "dropout": 0, "word_dropout": 0}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_it_learns_what_the_baseline_cannot_and_is_saved(kind, tmp_path):
    examples = EXAMPLES[kind]
    inputs, gold = zip(*examples, strict=True)
    model = kind.build(examples, **SMALL)
    model.fit(examples, epochs=25, learning_rate=0.05)
    assert model.predict(inputs) == list(gold)
    assert kind.compare(gold, kind.baseline(examples, inputs))[kind.metric] < 1
    model.save(tmp_path)
    assert models.TaskModel.load(tmp_path).evaluate(examples)[kind.metric] == 1


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_seed_fixes_the_weights_and_torch_is_left_alone(kind):
    before = torch.get_rng_state()
    first, again = (kind.build(EXAMPLES[kind], width=4, seed=3).double() for _ in range(2))
    for model in (first, again):
        model.fit(EXAMPLES[kind], validation=EXAMPLES[kind], epochs=1)
    torch.testing.assert_close(first.state_dict(), again.state_dict(), rtol=0, atol=0)
    assert torch.equal(before, torch.get_rng_state())
    assert torch.tensor(1e-30) * 1e-10 > 0, "denormal numbers are still being flushed"


@given(st.lists(st.lists(st.tuples(*[st.sampled_from("NVD")] * 2), min_size=1), min_size=1))
def test_accuracy_is_over_words_as_scikit_learn_has_it(sentences):
    gold, predicted = ([[pair[side] for pair in one] for one in sentences] for side in range(2))
    flat = [[tag for tags in side for tag in tags] for side in (gold, predicted)]
    expected = {"accuracy": pytest.approx(accuracy_score(*flat))}
    assert POSTagger.compare(gold, predicted) == SentimentClassifier.compare(*flat) == expected


SPANS = [(0, 1, "PER"), (0, 2, "PER"), (0, 2, "LOC"), (2, 3, "LOC")]


@given(st.lists(st.tuples(*[st.sets(st.sampled_from(SPANS))] * 2), min_size=1))
def test_span_f1_is_scikit_learns_over_all_possible_spans(sentences):
    marks = [[span in one[side] for one in sentences for span in SPANS] for side in range(2)]
    expected = precision_recall_fscore_support(*marks, average="binary", zero_division=0)[:3]
    found = EntityTagger.compare(*zip(*sentences, strict=True))
    assert list(found.values()) == pytest.approx(expected)


def test_the_baselines_on_worked_cases():
    tagged = [(("a", "run", "run", "run"), ("D", "N", "V", "N"))]
    assert POSTagger.baseline(tagged, [("run", "a", "new")]) == [("N", "D", "N")]
    named = [
        (("New", "York", "Times"), ((0, 3, "ORG"),)),
        (("New", "York", "York"), ((0, 2, "LOC"), (2, 3, "PER"))),
    ]
    text = ("New", "York", "Times", "in", "New", "York", "or", "York")
    assert EntityTagger.baseline(named, [text]) == [((0, 3, "ORG"), (4, 6, "LOC"), (7, 8, "PER"))]
    assert SentimentClassifier.baseline(EXAMPLES[SentimentClassifier], [(), ()]) == ["neg"] * 2


def test_a_label_that_training_never_met_is_a_miss():
    tagger = POSTagger.build(EXAMPLES[POSTagger], **SMALL)
    strange = [(("we", "fish"), ("X", "VERB"))]
    assert tagger.loss(strange)[1] == 1
    assert tagger.evaluate(strange)["accuracy"] <= 0.5
    finder = EntityTagger.build(EXAMPLES[EntityTagger], **SMALL)
    strange = [(("in", "May"), ((1, 2, "DATE"),))]
    assert finder.loss(strange)[0] < 100
    assert finder.evaluate(strange)["recall"] == 0


def test_language_model_features_are_read_frozen_and_saved(tmp_path):
    examples = EXAMPLES[EntityTagger]
    texts = [" ".join(words) for words, _ in examples] * 2
    source = models.train_language_model(texts, "bilstm-lm", width=4, epochs=1)
    model = EntityTagger.build(examples, language_model=source, **SMALL)
    model.fit(examples, epochs=2)
    model.save(tmp_path)
    loaded, sentence = EntityTagger.load(tmp_path), [("in", "Paris")]
    states = source.model.states(*models.pad([source.encode("in Paris")]))[-1]
    torch.testing.assert_close(loaded.train().features(sentence), states)
    torch.testing.assert_close(loaded.eval()(sentence), model(sentence))
    for weight in loaded.features.parameters():
        weight.zero_()
    assert not torch.allclose(loaded(sentence)[0], model(sentence)[0])


def test_padding_does_not_reach_a_documents_maximum():
    model = SentimentClassifier.build(EXAMPLES[SentimentClassifier], **SMALL)
    torch.testing.assert_close(model([("bad",), ("so", "very")])[:1], model([("bad",)]))


def test_an_entity_ends_with_the_type_that_it_began_with():
    model = EntityTagger.build(EXAMPLES[EntityTagger], **SMALL)
    begin, same, other = map(model._ids.get, [("B", "PER"), ("E", "PER"), ("E", "LOC")])
    emissions = torch.zeros(1, 2, len(model._ids))
    emissions[0, 0, begin], emissions[0, 1, other] = 2, 1
    assert model.crf.decode(emissions, torch.tensor([2])) == [[begin, same]]


def test_a_document_is_read_up_to_its_limit():
    model = SentimentClassifier.build(EXAMPLES[SentimentClassifier], max_length=2, **SMALL)
    cut, whole = model([("not", "bad", "so"), ("not", "bad")])
    torch.testing.assert_close(cut, whole)


@pytest.mark.parametrize(
    ("kind", "examples", "options", "message"),
    [
        (POSTagger, [], {}, "no training examples"),
        (POSTagger, [(("a", "b"), ("N",))], {}, "got 1 for 2 words"),
        (POSTagger, [(("a",), ("N",))], {"widht": 3}, "no option widht"),
        (POSTagger, [(("a",), ("N",))], {"encoder": "gru"}, "encoder must be one of"),
        (POSTagger, [([["a"]], ("N",))], {}, "must be a list of words"),
        (POSTagger, [("a", "b", "c")], {}, "an input and its answer"),
        (POSTagger, [(("a", "b"), "NV")], {}, "must be a list of tags"),
        (EntityTagger, [(("a",), ("B-PER",))], {}, r"each \(start, stop, type\)"),
        (EntityTagger, [(("a",), ())], {}, "no entity"),
        (EntityTagger, [(("a",), ((0, 1, str(n)),)) for n in range(101)], {}, "at most 100"),
        (EntityTagger, [(("a",), ((0, 2, "X"),))], {}, "within their sentence"),
        (EntityTagger, [(("a", "b"), ((0, 2, "X"), (1, 2, "X")))], {}, "not overlap"),
        (SentimentClassifier, [(("a",), "pos")], {}, "two labels"),
        (SentimentClassifier, [("a b", "pos"), ("c", "neg")], {}, "must be a list"),
    ],
)
def test_mistakes_are_named(kind, examples, options, message):
    with pytest.raises(models.ModelError, match=message):
        kind.build(examples, **options).fit(examples, epochs=1)


def test_tags_are_not_scored_as_entities():
    with pytest.raises(models.ModelError, match="must be a list of entities"):
        EntityTagger.compare([("B-PER", "O")], [("O", "B-PER")])


def test_numbered_labels_serve_but_are_not_scored_against_names():
    named, numbered = ([(("a",), labels[0]), (("b",), labels[1])] for labels in ("xy", (0, 1)))
    model = SentimentClassifier.build(numbered, **SMALL)
    model.fit(numbered, epochs=1)
    assert set(model.predict([("a",), ("b",)])) <= {0, 1}
    with pytest.raises(models.ModelError, match="all names or all numbers"):
        model.evaluate(named)


def test_the_rows_of_an_array_serve_as_examples():
    rows = np.array([(["a"], "x"), (["b", "c"], "y")], dtype=object)
    model = SentimentClassifier.build(rows, **SMALL)
    model.fit(rows, validation=rows, epochs=1)
    assert model.evaluate(rows) == model.evaluate(rows.tolist())


@pytest.mark.parametrize(
    ("kind", "gold", "predicted"),
    [
        (POSTagger, ["0", "1"], [0, 1]),
        (SentimentClassifier, "0", 0),
        (SentimentClassifier, "a", ["a"]),
    ],
)
def test_another_systems_answers_are_not_scored_in_another_form(kind, gold, predicted):
    with pytest.raises(models.ModelError, match=r"must be (one label|all names or all numbers)"):
        kind.compare([gold], [predicted])
