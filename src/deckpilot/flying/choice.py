"""A user's model, controller and settings, checked against each other."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Protocol, runtime_checkable

from onnx import ModelProto

from deckpilot.choices import View
from deckpilot.controllers import Controller
from deckpilot.controllers.built_in import controller_of
from deckpilot.controllers.examples import Avoid
from deckpilot.controllers.follow import Follow
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_model
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.graph.onnx.file import is_integer_model
from deckpilot.host.flight.model import Expected, expected_of
from deckpilot.host.flight.plan import FlightPlan, Settings, plan_of
from deckpilot.live import FRAME_RATE

LOGGED_FRAME_RATE = 1.0
_PERFECT_OUTPUTS = 5  # a pose, and presence


@runtime_checkable
class Loaded(Protocol):
    @property
    def onnx(self) -> ModelProto: ...


@runtime_checkable
class Built(Protocol):
    @property
    def bench(self) -> Bench: ...


AnyModel = str | PathLike[str] | Loaded | Built


@dataclass(frozen=True)
class Choice:
    onnx: ModelProto | None  # which takes raw pixels; None is perfect perception, or unknown
    folder: Path | None  # of a build
    expected: Expected | None
    controller: Controller | None  # None is the follower
    plan: FlightPlan
    is_live: bool

    @property
    def scenario(self) -> str:
        return "bend" if isinstance(self.controller, Avoid) else "stand"


def open_model(
    model: AnyModel, view: View | None = None, scaling: InputScaling = UNSTATED
) -> tuple[ModelProto, Path | None, Expected]:
    source = model.bench.folder if isinstance(model, Built) else model
    if isinstance(source, Loaded):
        onnx, path = source.onnx, None
    elif isinstance(source, str | PathLike):
        onnx = load_model(path := Path(source), view, scaling=scaling)
    else:
        raise DeckpilotError(
            "the model must be a file, a build folder or what `deckpilot.load` gives"
        )
    with naming(path or "the model"):
        onnx = onnx if is_integer_model(onnx) else scaling.on_pixels(onnx)
        expected = expected_of(onnx)
    return (
        (onnx, path, expected.built_in(path)) if path and path.is_dir() else (onnx, None, expected)
    )


def choose(
    model: AnyModel | None,
    controller: Controller | str,
    settings: Settings,
    *,
    live: bool,
    view: View | None = None,
    scaling: InputScaling = UNSTATED,
) -> Choice:
    if settings.get("frames") is None:
        settings = settings | {"frames": FRAME_RATE if live else LOGGED_FRAME_RATE}
    plan = plan_of(**settings)
    onnx, folder, expected = (
        (None, None, None) if model is None else open_model(model, view, scaling)
    )
    chosen = controller_of(controller, len(expected.names) if expected else _PERFECT_OUTPUTS)
    if expected and (chosen is None or isinstance(chosen, Follow)):
        expected.require_pose()
    return Choice(onnx, folder, expected, chosen, plan, live)
