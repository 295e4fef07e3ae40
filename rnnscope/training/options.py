"""What an option is, and the options that several families share."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """An option of the command line. One of kind ``bool`` is a flag without a value."""

    name: str
    kind: Any
    metavar: str
    help: str
    aliases: tuple[str, ...] = ()
    min: int | None = None
    max: int | None = None
    default: Any = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def table(*options: Option) -> Callable[[str], tuple[Option, ...]]:
    """Return a function that picks from these options, given their names with spaces between."""
    by_name = {option.name: option for option in options}
    return lambda names: tuple(by_name[name] for name in names.split())


_FORMAT = (
    "How the file is laid out, where that cannot be told: csv, semicolon, tsv, pipe, space, jsonl, "
    "lines, label-last, fasttext or trees. A table takes modifiers, as in tsv,unquoted,no-header. "
    "sheet=NAME chooses among the sheets of a workbook."
)
shared = table(
    Option("text", str, "COLUMN", "The column of texts, by name or number from 1."),
    Option("label", str, "COLUMN", "The column of labels, likewise."),
    Option("format", str, "FORMAT", _FORMAT),
    Option("encoding", str, "NAME", "The file's encoding, such as cp1251."),
    Option("word_column", int, "N", "In a file of entities, the column of words, from 1."),
    Option("tag_column", int, "N", "The column of tags there, or in CoNLL-U (5 is XPOS)."),
    Option("validation", float, "SHARE", "Held out to pick the best epoch (0.1)."),
    Option("test", float, "SHARE", "Held out for the reported result (0.1)."),
    Option("embedding_size", int, "M", "The size of a word vector."),
    Option("hidden_size", int, "N", "Units in each direction.", aliases=("--width",)),
    Option("depth", int, "L", "Layers, or an adaptive model's maximum."),
    Option("word_dropout", float, "P", "Dropout on whole words."),
    Option("dropout", float, "P", "Dropout before the output layer."),
    Option("keep_case", bool, "", "Do not fold case."),
    Option("min_count", int, "N", "Rarer words count as unknown."),
    Option("max_length", int, "N", "Read only a text's first N tokens; by default, all."),
    Option("vocabulary_size", int, "N", "The most words that the model knows."),
    Option("epochs", int, "N", "The most passes over the data."),
    Option("batch_size", int, "N", "Examples in a batch."),
    Option("learning_rate", float, "X", "Adam's first rate."),
    Option("patience", int, "N", "Epochs without gain before stopping."),
)
