"""Word senses of hard, interest, line and serve."""

from ..setup import Recipe, Setup, first

SETUP = Setup(
    task="word-sense",
    title="Word sense",
    data="senseval_4words",
    quick=Recipe(
        cut=first(1500, 400),
        model={"embedding_size": 48, "window": 12, "dropout": 0.15, "word_dropout": 0.1},
        training={"epochs": 15, "batch_size": 32, "learning_rate": 8e-3},
        seconds=30,
    ),
    full=Recipe(
        model={"depth": 1, "width": 96},
        training={"epochs": 8, "batch_size": 32, "learning_rate": 5e-3},
        seconds=130,
    ),
)
