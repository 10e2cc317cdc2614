"""A tracked body's samples as the file gives them, and its track in deckpilot's axes."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles

MAX_SECONDS = 24 * 3600
MAX_GAP_SECONDS = 0.11  # a little more than a 10 Hz file needs
# Further than this in one step is a jump to other markers, and no movement.
_JUMP_METRES, _JUMP_METRES_A_SECOND = 0.1, 10.0

Up = Literal["z", "y"]  # with y up, x is still forward and z is to the right
Flags = NDArray[np.bool_]


class PoseFault(IntEnum):
    """Why a sample is of no use."""

    NONE = 0
    LOST = 1
    FROZEN = 2
    FLIPPED = 3


@dataclass(frozen=True)
class Track:
    """Samples in order of time. `angles` is yaw, and pitch and roll too where they are known."""

    times: Doubles
    position: Doubles
    angles: Doubles

    def at(self, times: Doubles) -> tuple[Doubles, Doubles]:
        """Position and angles, interpolated. They are NaN outside the track and in its gaps."""
        values = np.full((len(times), 3 + self.angles.shape[1]), np.nan)
        if len(self.times) > 1:
            after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
            span = self.times[after] - self.times[after - 1]
            known = (self.times[0] <= times) & (times <= self.times[-1]) & (span <= MAX_GAP_SECONDS)
            known &= ~is_jump(self.position[after] - self.position[after - 1], span)
            columns = (*self.position.T, *np.unwrap(self.angles, axis=0).T)
            for index, column in enumerate(columns):
                values[known, index] = np.interp(times[known], self.times, column)
        return values[:, :3], values[:, 3:]


def is_jump(steps: Doubles, spans: Doubles) -> Flags:
    return np.asarray(np.linalg.norm(steps, axis=1) > _JUMP_METRES + _JUMP_METRES_A_SECOND * spans)


@dataclass(frozen=True)
class Body:
    """In order of time, in seconds and metres. `turn` is a yaw in radians, or a quaternion."""

    name: str
    times: Doubles
    position: Doubles
    turn: Doubles
    fault: NDArray[np.int8]

    @classmethod
    def of(cls, name: str, rows: NDArray[np.int_], values: Doubles) -> Self:
        """From rows of time, position and turn, in any order, with NaN for what is missing."""
        rows, values = _in_order(rows, values)
        position, turn = values[:, 1:4], values[:, 4:]
        lost = np.isnan(values).any(axis=1)
        if turn.shape[1] > 1:
            lost |= ~turn.any(axis=1)
            for row in rows[~lost & (np.abs(np.hypot.reduce(turn, axis=1) - 1) > 0.05)]:
                raise DeckpilotError(
                    f"row {row}: the {name}'s quaternion is not of length 1; correct it"
                )
        return cls(name, values[:, 0], position, turn, np.asarray(lost * PoseFault.LOST, np.int8))

    @property
    def sound(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.fault == PoseFault.NONE)

    @property
    def has_tilt(self) -> bool:
        return bool(self.turn.shape[1] > 1)

    def rotations(self, samples: NDArray[np.intp]) -> Rotation:
        turn = self.turn[samples]
        return Rotation.from_quat(turn) if self.has_tilt else Rotation.from_rotvec(turn * [0, 0, 1])

    def without(self, samples: NDArray[np.intp], fault: PoseFault) -> Self:
        faults = self.fault.copy()
        faults[samples] = fault
        return replace(self, fault=faults)

    def faults_at(self, times: Doubles) -> NDArray[np.int8]:
        """The worse of the faults of the samples on either side."""
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        return np.asarray(np.maximum(self.fault[after - 1], self.fault[after]))

    def track(self, up: Up, own_yaw: float = 0.0) -> Track:
        """The sound samples. `own_yaw` is how far the body's x lies to the left of its front."""
        sound = self.sound
        to_z_up = Rotation.from_rotvec([math.pi / 2 * (up == "y"), 0, 0])
        position = self.position[sound] @ to_z_up.as_matrix().round().T
        if not self.has_tilt:
            return Track(self.times[sound], position, self.turn[sound] - own_yaw)
        to_body = to_z_up.inv() * Rotation.from_rotvec([0, 0, -own_yaw])
        # Composing with fixed rotations is linear in the quaternion, and far faster so.
        linear = (to_z_up * Rotation.from_quat(np.eye(4)) * to_body).as_quat()
        quaternions = self.rotations(sound).as_quat() @ linear
        return Track(self.times[sound], position, _yaw_pitch_roll(quaternions))


def _in_order(rows: NDArray[np.int_], values: Doubles) -> tuple[NDArray[np.int_], Doubles]:
    for row in rows[np.isnan(values[:, 0])]:
        raise DeckpilotError(f"row {row}: the time is empty; correct it or delete the row")
    order = values[:, 0].argsort(kind="stable")
    rows, values = rows[order], values[order]
    if values[-1, 0] - values[0, 0] > MAX_SECONDS:
        raise DeckpilotError(
            f"rows {rows[0]} and {rows[-1]} are more than a day apart; check the time's unit"
        )
    repeated = np.diff(values[:, 0]) == 0
    for index in np.flatnonzero(repeated & np.diff(np.nan_to_num(values), axis=0).any(axis=1)):
        raise DeckpilotError(
            f"rows {rows[index]} and {rows[index + 1]} have the same time and different poses; "
            "save the times with more digits"
        )
    kept = np.append(True, ~repeated)
    return rows[kept], values[kept]


def _yaw_pitch_roll(quaternions: Doubles) -> Doubles:
    """SciPy's own conversion warns near the vertical, where wrong axes put a body."""
    x, y, z, w = quaternions.T
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    return np.column_stack([yaw, np.arcsin(np.clip(2 * (w * y - x * z), -1, 1)), roll])
