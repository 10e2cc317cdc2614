from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, print_json


class Format(StrEnum):
    ONNX = "onnx"
    DORY = "dory"


def export(
    model: Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write; for DORY, a folder.")
    ],
    file_format: Annotated[Format, typer.Option("--format")] = Format.ONNX,
    as_json: AsJson = False,
) -> None:
    """Write a model for another tool."""
    from deckpilot.codegen.dory.export import export_dory
    from deckpilot.evaluate.models import export, load_network

    if file_format == Format.DORY:
        export_dory(load_network(model), output)
    else:
        export(model, output)
    if as_json:
        print_json({"output": str(output), "format": file_format})
    else:
        print(f"Wrote {output}.")
