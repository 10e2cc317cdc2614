import sys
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
    """Compile an int8 model to C sources, a test program and the AI-deck's flash image."""
    from deckpilot.codegen.build import BuildOptions
    from deckpilot.evaluate.models import load_network
    from deckpilot.firmware.build import IMAGE_FILE, build

    manifest, reason = build(load_network(model), output, BuildOptions(l1_limit))
    if reason:
        print(f"note: there is no {IMAGE_FILE}: {reason}", file=sys.stderr)
    if as_json:
        print_json(asdict(manifest) | {"image": None if reason else str(output / IMAGE_FILE)})
    else:
        print(
            f"Built {output if reason else output / IMAGE_FILE}: {manifest.macs:,} MACs, "
            f"{manifest.l1_bytes:,} bytes of L1, {manifest.l2_bytes:,} bytes of L2."
        )
