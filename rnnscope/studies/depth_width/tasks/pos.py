"""Universal part-of-speech tags on English LinES."""

from ..setup import Recipe, Setup, as_published, first

SETUP = Setup(
    task="pos",
    title="POS tagging",
    data="ud_lines",
    aim=0.93,
    split=as_published,
    quick=Recipe(
        cut=first(1500, 400),
        model={"embedding_size": 48, "character_size": 48, "dropout": 0.05, "word_dropout": 0.05},
        training={"epochs": 12, "batch_size": 24, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 15, "batch_size": 32, "learning_rate": 8e-3},
        seconds=65,
    ),
)
