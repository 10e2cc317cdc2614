"""Everything that stands between a model and a flash image, without images or a compiler."""

import math
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from deckpilot.choices import Camera, View
from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.codegen.layout import WORD
from deckpilot.codegen.plan import MemoryPlan
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model
from deckpilot.firmware.config import frame_fits_scratch, frame_of, unsuitabilities
from deckpilot.frontends import ObstaclesError
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.quantised import refuse_foreign_integers
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.gap8 import chip
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import is_integer_model, signature_of
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.quantize.calibration import sketched

# Measured on builds: the application's code and variables.
_APP_LOADED_BYTES, _APP_VARIABLE_BYTES = 22_000, 7_500


@dataclass(frozen=True)
class CheckResult:
    """The figures are estimates, and None where a problem hides them."""

    problems: list[str]
    macs: int | None = None
    cycles: int | None = None
    l1_bytes: int | None = None
    l2_bytes: int | None = None  # the least that the flash image takes
    takes_colour: bool = False

    @property
    def ok(self) -> bool:
        return not self.problems


def check(
    path: Path,
    options: BuildOptions = BuildOptions(),
    view: View | None = None,
    scaling: InputScaling = UNSTATED,
) -> CheckResult:
    """A file that is no model at all is an error. Any other obstacle is one of the `problems`."""
    try:
        model = load_model(path, view, scaling=scaling)
    except DeckpilotError as error:
        if not (problems := _listed(error)):
            raise
        return CheckResult(problems)
    signature = signature_of(model)
    problems = unsuitabilities(signature, Camera.GREY)
    try:
        network = _network(model, scaling)
    except DeckpilotError as error:
        return CheckResult([*(_listed(error) or [str(error)]), *problems])
    try:
        draft = Draft.of(network, options, is_hasty=True)
        plan = draft.plan(options)
    except DeckpilotError as error:
        return CheckResult([str(error), *problems], network.macs)
    loaded, l2_bytes = _image_sizes(draft, plan)
    for what, needed, room in (
        ("weights and code", loaded, chip.BOOTLOADER_L2_LIMIT - chip.L2_BASE),
        ("weights, code, maps and camera frame", l2_bytes, chip.L2_BYTES),
    ):
        if needed > room:
            problems.append(
                f"the flash image's {what} take about {needed:,} bytes, and {room:,} fit; "
                "use fewer channels or a smaller input"
            )
    return CheckResult(
        problems, network.macs, plan.cycles, plan.l1_bytes, l2_bytes, signature.image_shape[0] == 3
    )


def _network(model: ModelProto, scaling: InputScaling) -> Network:
    if is_integer_model(model):
        return network_from_onnx(model)
    refuse_foreign_integers(model, scaling)
    return sketched(read_graph(model))


def _image_sizes(draft: Draft, plan: MemoryPlan) -> tuple[int, int]:
    """The bytes that the bootloader loads, and all that the program takes of L2."""
    network, l2 = draft.network, plan.l2
    loaded = _APP_LOADED_BYTES + draft.code_bytes + l2.kept_bytes * l2.are_loaded
    signature, scratch = network.signature, l2.scratch_bytes
    frame = 0 if frame_fits_scratch(network, scratch) else math.prod(frame_of(signature) or (0,))
    floats = 0 if network.is_dense else WORD * len(signature.outputs)
    variables = _APP_VARIABLE_BYTES + math.prod(signature.image_shape) + floats
    return loaded, loaded + variables + scratch + frame + l2.kept_bytes * (not l2.are_loaded)


def _listed(error: BaseException | None) -> list[str]:
    """The obstacles that a front end found, however their error was renamed since."""
    while error and not isinstance(error, ObstaclesError):
        error = error.__cause__
    return error.problems if isinstance(error, ObstaclesError) else []
