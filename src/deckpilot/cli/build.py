from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, print_json
from deckpilot.gap8.chip import L1_FREE_BYTES


def build(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    l1_limit: Annotated[
        int, typer.Option(help="Bytes of L1 that the network may use.")
    ] = L1_FREE_BYTES,
    as_json: AsJson = False,
) -> None:
    """Compile an int8 model to C sources and a GAP8 program."""
    from deckpilot.codegen.build import BuildOptions, build
    from deckpilot.evaluate.models import load_network

    manifest = build(load_network(model), output, BuildOptions(l1_limit))
    if as_json:
        print_json(asdict(manifest))
    else:
        print(
            f"Built {output}: {manifest.macs:,} MACs, {manifest.l1_bytes:,} bytes of L1, "
            f"{manifest.l2_bytes:,} bytes of L2 ({manifest.loaded_bytes:,} loaded)."
        )
