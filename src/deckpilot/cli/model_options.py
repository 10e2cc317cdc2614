"""The options that say what a model sees, and what its outputs mean."""

import sys
from typing import Annotated

import typer

from deckpilot.choices import View
from deckpilot.graph.signature import Signature

InputScale = Annotated[
    str | None,
    typer.Option(
        help="The model was trained on (pixel * scale - mean) / std. Such as 1/255, or 1 for raw "
        "pixels. Another tool's float model needs it."
    ),
]
L1Limit = Annotated[int, typer.Option(help="Bytes of L1 that the network may use.")]
ViewOption = Annotated[
    View | None,
    typer.Option(
        help="The whole picture, resized, or a crop. Default: what the file says; else the whole."
    ),
]
OutputScale = Annotated[
    str | None,
    typer.Option(help="For NEMO's files: the real value of 1 in the last layer, or one for each."),
]
OutputBias = Annotated[str | None, typer.Option(help="Added after --output-scale.")]


def note_raw_outputs(signature: Signature) -> None:
    from deckpilot.evaluate.notices import raw_outputs_note

    if note := raw_outputs_note(signature):
        print(f"note: {note}", file=sys.stderr)
