"""What is told of a flight as it goes, to its log and to the live view alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.firmware.messages import Prediction
from deckpilot.graph.tensor import Floats
from deckpilot.host.results.parts import Map

MAX_LISTED_OUTPUTS, STRONGEST = 16, 3


class Row(NamedTuple):
    """`values` are the kind's columns in order, with angles in radians. `text` may be a name."""

    time: float
    kind: str
    values: tuple[float, ...] = ()
    text: str = ""


class Picture(NamedTuple):
    time: float
    frame: int
    pixels: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Result:
    """What the model made of a frame."""

    time: float
    frame: int
    pitch: float
    roll: float
    crop_row: int
    pose: Sequence[float] | None  # x, y, z, phi and presence
    listed: dict[str, float]  # few outputs, the strongest of many, or none of a dense model's
    # Of the first dense map: its values, or for several channels the number of the strongest.
    shades: NDArray[Any] | None = None
    view: tuple[float, float] = (1.0, 1.0)  # the middle share of rows and columns that it covers

    @classmethod
    def of(
        cls,
        time: float,
        prediction: Prediction,
        names: Sequence[str],
        maps: Sequence[Map],
        is_pose: bool,
        view: tuple[float, float] = (1.0, 1.0),
    ) -> "Result":
        outputs = prediction.outputs
        pose = [*outputs.tolist(), 1.0][:5] if is_pose and len(outputs) in (4, 5) else None
        chosen = [] if pose or maps else _chosen(outputs)
        listed = {name_at(names, index): float(outputs[index]) for index in chosen}
        seen = prediction.frame, prediction.pitch, prediction.roll, prediction.crop_row
        return cls(time, *seen, pose, listed, _shades(maps[0].values) if maps else None, view)

    @property
    def pose_or_nan(self) -> Sequence[float]:
        return self.pose or [math.nan] * 5


Entry = Row | Picture | Result
Tap = Callable[[Entry], None]  # it must not wait


def name_at(names: Sequence[str], index: int) -> str:
    return names[index] if index < len(names) else f"output_{index}"


def _chosen(outputs: Floats) -> list[int]:
    if len(outputs) <= MAX_LISTED_OUTPUTS:
        return list(range(len(outputs)))
    return list(np.argpartition(outputs, -STRONGEST)[-STRONGEST:].tolist())


def _shades(values: Floats) -> NDArray[Any]:
    return np.asarray(values[0] if len(values) == 1 else values.argmax(axis=0).astype(np.uint16))
