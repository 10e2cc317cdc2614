"""Arguments and printing that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.graph.signature import Quantity

Model = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A checkpoint, ONNX or TFLite file, build folder or `default`."
    ),
]
PerChannel = Annotated[str, typer.Option(help="One value, or one per channel with commas.")]
Live = Annotated[bool, typer.Option("--live", help="Watch it in a browser. It needs Rerun.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def print_json(value: object) -> None:
    """JSON has no NaN and no infinity, so those become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text and the others are figures. Nothing is wrapped or cut."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(_printable(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def label(quantity: Quantity) -> str:
    return f"{quantity.name} ({quantity.unit})" if quantity.unit else quantity.name


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
