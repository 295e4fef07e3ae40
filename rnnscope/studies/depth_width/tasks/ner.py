"""Named entities on CoNLL-2003."""

from ..setup import Recipe, Setup, as_published, first

SETUP = Setup(
    task="ner",
    title="Named entities",
    data="conll2003",
    aim=0.80,
    split=as_published,
    quick=Recipe(
        cut=first(1500, 600),
        model={"embedding_size": 48, "character_size": 48, "dropout": 0.05, "word_dropout": 0.05},
        training={"epochs": 12, "batch_size": 24, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 12, "batch_size": 32, "learning_rate": 6e-3},
        seconds=200,
    ),
)
