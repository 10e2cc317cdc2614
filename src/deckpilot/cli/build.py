import shutil
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deckpilot.choices import Camera
from deckpilot.cli.common import AsJson, Model, PerChannel, print_json
from deckpilot.cli.model_options import (
    InputScale,
    L1Limit,
    OutputBias,
    OutputScale,
    ViewOption,
    note_raw_outputs,
)
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.chip import L1_FREE_BYTES, L2_BYTES

if TYPE_CHECKING:
    from deckpilot.graph.ir import Network


class Backend(StrEnum):
    DECKPILOT = "deckpilot"
    DORY = "dory"


def build(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    l1_limit: L1Limit = L1_FREE_BYTES,
    l2_limit: Annotated[
        int,
        typer.Option(
            min=1, max=L2_BYTES, help="Bytes of L2 for the network, to leave more to your own code."
        ),
    ] = L2_BYTES,
    view: ViewOption = None,
    camera: Annotated[
        Camera | None,
        typer.Option(help="The deck's sensor: as built before, or grey. A colour model needs it."),
    ] = None,
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    output_scale: OutputScale = None,
    output_bias: OutputBias = None,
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
    from deckpilot.codegen.manifest import camera_of
    from deckpilot.evaluate.models import load_network, output_scaling
    from deckpilot.evaluate.notices import grey_report
    from deckpilot.firmware.config import sees_grey
    from deckpilot.frontends.scaling import InputScaling

    if backend == Backend.DORY and (
        dory is None or (l1_limit, l2_limit) != (L1_FREE_BYTES, L2_BYTES)
    ):
        raise DeckpilotError(
            "--backend dory needs --dory PATH, and takes no --l1-limit or --l2-limit"
        )
    if backend != Backend.DORY and (dory or dory_python):
        raise DeckpilotError("--dory and --dory-python are for DORY; add --backend dory")
    scaling = InputScaling.parsed(input_scale, mean, std)
    network = load_network(model, view, output_scaling(output_scale, output_bias), scaling)
    camera = camera or camera_of(model)
    note_raw_outputs(network.signature)
    grey = grey_report(network) if sees_grey(network.signature, camera) else None
    if dory:
        summary, figures = _build_with_dory(network, output, camera, dory, dory_python)
    else:
        summary, figures = _build(network, output, camera, l1_limit, l2_limit)
    if as_json:
        print_json(figures | {"view": network.signature.view, "grey": grey and asdict(grey)})
    else:
        print(f"{summary}\n{grey}" if grey else summary)


def _build(
    network: "Network", output: Path, camera: Camera | None, l1_limit: int, l2_limit: int
) -> tuple[str, dict[str, object]]:
    from deckpilot.codegen.build import BuildOptions
    from deckpilot.firmware.build import IMAGE_FILE, build

    manifest, reason = build(network, output, BuildOptions(l1_limit, l2_limit=l2_limit), camera)
    if reason:
        print(f"note: there is no {IMAGE_FILE}: {reason}", file=sys.stderr)
    summary = (
        f"Built {output if reason else output / IMAGE_FILE}: {manifest.macs:,} MACs, "
        f"{manifest.l1_bytes:,} bytes of L1, {manifest.l2_bytes:,} bytes of L2."
    )
    if streamed := sum(stage.streamed_bytes for stage in manifest.stages):
        in_ram = sum(stage.output_memory == "RAM" for stage in manifest.stages)
        maps = f", and keeps {in_ram} of its maps in HyperRAM" if in_ram else ""
        summary += f" Each run moves {streamed:,} bytes of external memory{maps}."
    image = None if reason else str(output / IMAGE_FILE)
    return summary, asdict(manifest) | {"image": image, "no_image_because": reason}


def _build_with_dory(
    network: "Network", output: Path, camera: Camera | None, home: Path, python: Path | None
) -> tuple[str, dict[str, object]]:
    from deckpilot.codegen.dory.generate import Dory
    from deckpilot.firmware.dory import build_with_dory

    interpreter = Path(shutil.which(python) or python) if python else Path(sys.executable)
    reason = build_with_dory(network, output, Dory(home, interpreter), camera)
    if reason:
        print(f"note: there is only the library, and no application: {reason}", file=sys.stderr)
    summary = f"Wrote {output}, a project for the GAP SDK."
    return summary, {"output": str(output), "backend": Backend.DORY, "application": not reason}
