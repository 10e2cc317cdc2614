"""Everything that stands between a model and a flash image, without images or a compiler."""

from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from deckpilot.choices import Camera, View
from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model
from deckpilot.firmware.budget import Budget
from deckpilot.firmware.config import unsuitabilities
from deckpilot.frontends import ObstaclesError
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.quantised import refuse_foreign_integers
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import is_integer_model, signature_of
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.quantize.calibration import sketched


@dataclass(frozen=True)
class CheckResult:
    """The figures are estimates, and None where a problem hides them."""

    problems: list[str]
    macs: int | None = None
    cycles: int | None = None
    l1_bytes: int | None = None
    l2_bytes: int | None = None  # what the flash image takes, for the grey camera
    takes_colour: bool = False
    streamed_bytes: int | None = None  # to and from the external memory, in each run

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
        if problems:
            plan, l2_bytes = Draft.of(network, options, is_hasty=True).plan(options), None
        else:
            share = Budget.of(network, Camera.GREY, options, is_hasty=True).share()
            plan, l2_bytes = share.plan, share.l2_bytes
    except DeckpilotError as error:
        return CheckResult([str(error), *problems], network.macs)
    streamed = sum(map(plan.streamed_bytes, range(len(plan.stages))))
    takes_colour = signature.image_shape[0] == 3
    return CheckResult(
        problems, network.macs, plan.cycles, plan.l1_bytes, l2_bytes, takes_colour, streamed
    )


def _network(model: ModelProto, scaling: InputScaling) -> Network:
    if is_integer_model(model):
        return network_from_onnx(model)
    refuse_foreign_integers(model, scaling)
    return sketched(read_graph(model))


def _listed(error: BaseException | None) -> list[str]:
    """The obstacles that a front end found, however their error was renamed since."""
    while error and not isinstance(error, ObstaclesError):
        error = error.__cause__
    return error.problems if isinstance(error, ObstaclesError) else []
