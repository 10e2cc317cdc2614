import shutil
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, print_json
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.chip import L1_FREE_BYTES


class Backend(StrEnum):
    DECKPILOT = "deckpilot"
    DORY = "dory"


def build(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    l1_limit: Annotated[
        int, typer.Option(help="Bytes of L1 that the network may use.")
    ] = L1_FREE_BYTES,
    backend: Annotated[
        Backend, typer.Option(help="`dory` gives a project for the GAP SDK instead.")
    ] = Backend.DECKPILOT,
    dory: Annotated[Path | None, typer.Option(help="Your checkout of DORY.")] = None,
    dory_python: Annotated[
        Path | None, typer.Option(help="The interpreter for DORY, which needs numpy below 2.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compile an int8 model to C sources, a test program and the AI-deck's flash image."""
    from deckpilot.codegen.build import BuildOptions
    from deckpilot.evaluate.models import load_network
    from deckpilot.firmware.build import IMAGE_FILE, build

    if backend == Backend.DORY:
        if dory is None or l1_limit != L1_FREE_BYTES:
            raise DeckpilotError("--backend dory needs --dory PATH, and takes no --l1-limit")
        _build_with_dory(model, output, dory, dory_python, as_json)
        return
    if dory or dory_python:
        raise DeckpilotError("--dory and --dory-python are for DORY; add --backend dory")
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


def _build_with_dory(
    model: Path, output: Path, home: Path, python: Path | None, as_json: bool
) -> None:
    from deckpilot.codegen.dory.generate import Dory
    from deckpilot.evaluate.models import load_network
    from deckpilot.firmware.dory import build_with_dory

    interpreter = Path(shutil.which(python) or python) if python else Path(sys.executable)
    reason = build_with_dory(load_network(model), output, Dory(home, interpreter))
    if reason:
        print(f"note: there is only the library, and no application: {reason}", file=sys.stderr)
    if as_json:
        print_json({"output": str(output), "backend": Backend.DORY, "application": not reason})
    else:
        print(f"Wrote {output}, a project for the GAP SDK.")
