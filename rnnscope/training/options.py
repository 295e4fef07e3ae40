"""What an option is, and the options that several families share."""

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


TEXT = Option("text", str, "COLUMN", "The column of texts, by name or number from 1.")
LABEL = Option("label", str, "COLUMN", "The column of labels, likewise.")
FORMAT = Option(
    "format",
    str,
    "FORMAT",
    "How the file is laid out, where that cannot be told: csv, semicolon, tsv, pipe, space, jsonl, "
    "lines, label-last, fasttext or trees. A table takes modifiers, as in tsv,unquoted,no-header. "
    "sheet=NAME chooses among the sheets of a workbook.",
)
ENCODING = Option("encoding", str, "NAME", "The file's encoding, such as cp1251.")
LAYOUT = (TEXT, FORMAT, ENCODING)
WORD_COLUMN = Option("word_column", int, "N", "In a file of entities, the column of words, from 1.")
TAG_COLUMN = Option("tag_column", int, "N", "The column of tags there, or in CoNLL-U (5 is XPOS).")
COLUMNS = (WORD_COLUMN, TAG_COLUMN)
VALIDATION = Option("validation", float, "SHARE", "Held out to pick the best epoch (0.1).")
TEST = Option("test", float, "SHARE", "Held out for the reported result (0.1).")
HELD_OUT = (VALIDATION, TEST)
LABELLED = (TEXT, LABEL, FORMAT, ENCODING, *HELD_OUT)

EMBEDDING_SIZE = Option("embedding_size", int, "M", "The size of a word vector.")
HIDDEN_SIZE = Option("hidden_size", int, "N", "Units in each direction.", aliases=("--width",))
DEPTH = Option("depth", int, "L", "Layers, or an adaptive model's maximum.")
ORDER = Option("order", int, "N", "The order of a transport network.")
SIZES = (EMBEDDING_SIZE, HIDDEN_SIZE, DEPTH)
EMBEDDINGS = Option("embeddings", str, "SOURCE", "GloVe or word2vec file, or Hugging Face model.")
WORD_DROPOUT = Option("word_dropout", float, "P", "Dropout on whole words.")
DROPOUT = Option("dropout", float, "P", "Dropout before the output layer.")

KEEP_CASE = Option("keep_case", bool, "", "Do not fold case.")
MIN_COUNT = Option("min_count", int, "N", "Rarer words count as unknown.")
MAX_LENGTH = Option("max_length", int, "N", "Read only a text's first N tokens; by default, all.")
VOCABULARY_SIZE = Option("vocabulary_size", int, "N", "The most words that the model knows.")
VOCABULARY = (MIN_COUNT, VOCABULARY_SIZE)

EPOCHS = Option("epochs", int, "N", "The most passes over the data.")
BATCH_SIZE = Option("batch_size", int, "N", "Examples in a batch.")
LEARNING_RATE = Option("learning_rate", float, "X", "Adam's first rate.")
PATIENCE = Option("patience", int, "N", "Epochs without gain before stopping.")
TRAINING = (EPOCHS, BATCH_SIZE, LEARNING_RATE, PATIENCE)
