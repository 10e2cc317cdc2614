from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, print_json


class Format(StrEnum):
    ONNX = "onnx"


def export(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    file_format: Annotated[Format, typer.Option("--format")] = Format.ONNX,
    as_json: AsJson = False,
) -> None:
    """Write a model for another tool."""
    from deckpilot.evaluate.models import export

    export(model, output)
    if as_json:
        print_json({"output": str(output), "format": file_format})
    else:
        print(f"Wrote {output}.")
