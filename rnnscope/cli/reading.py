"""The options of every command that reads a user's file of texts."""

from typing import Annotated

import typer

TextFlag = Annotated[
    str | None,
    typer.Option("--text", metavar="COLUMN", help="The column of texts, by name or number from 1."),
]
LabelFlag = Annotated[
    str | None,
    typer.Option("--label", metavar="COLUMN", help="The column of labels, likewise."),
]
FormatFlag = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="How the file is laid out, where that cannot be told: csv, semicolon, tsv, pipe, "
        "jsonl, lines, label-last or fasttext. A table takes modifiers, as in "
        "tsv,unquoted,no-header.",
    ),
]
EncodingFlag = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="The file's encoding, such as cp1251."),
]
