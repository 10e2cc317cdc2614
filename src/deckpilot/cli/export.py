from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, print_json
from deckpilot.cli.model_options import OutputBias, OutputScale


class Format(StrEnum):
    ONNX = "onnx"
    DORY = "dory"


def export(
    model: Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write; for DORY, a folder.")
    ],
    file_format: Annotated[Format, typer.Option("--format")] = Format.ONNX,
    output_scale: OutputScale = None,
    output_bias: OutputBias = None,
    as_json: AsJson = False,
) -> None:
    """Write a model for another tool."""
    from deckpilot.codegen.dory.export import export_dory
    from deckpilot.evaluate.models import export, load_network, output_scaling

    outputs = output_scaling(output_scale, output_bias)
    if file_format == Format.DORY:
        export_dory(load_network(model, outputs=outputs), output)
    else:
        export(model, output, outputs)
    if as_json:
        print_json({"output": str(output), "format": file_format})
    else:
        print(f"Wrote {output}.")
