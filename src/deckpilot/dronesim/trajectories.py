"""The high-level commander's trajectories: polynomials of time for x, y, z and yaw."""

import cmath
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from deckpilot.geometry import Doubles

Point = tuple[float, float, float, float]  # x, y, z and yaw
_TERMS = 8
_PLAIN_PIECE = struct.Struct(f"<{4 * _TERMS + 1}f")
_BEZIER_POINTS = (0, 1, 3, 7)  # after the first, by a compressed axis's two bits
_COMPRESSED_UNITS = np.array([0.001, 0.001, 0.001, math.radians(0.1)])
# From the value and three derivatives at 0, and the same at 1, to the coefficients.
_HERMITE = np.linalg.inv(
    [
        [math.perm(power, order) * at ** max(power - order, 0) for power in range(_TERMS)]
        for at in (0, 1)
        for order in range(4)
    ]
)


class Piece(NamedTuple):
    seconds: float
    coefficients: Doubles  # a row for each power of the time, and a column for each axis


@dataclass(frozen=True)
class Course:
    pieces: Sequence[Piece]
    time_scale: float = 1.0
    is_reversed: bool = False
    shift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    turn: float = 0.0  # about the origin, before the shift

    @property
    def seconds(self) -> float:
        return self.time_scale * sum(piece.seconds for piece in self.pieces)

    def point(self, time: float) -> Point:
        piece, within = self._piece_at(time)
        x, y, z, yaw = (within ** np.arange(_TERMS) @ piece.coefficients).tolist()
        place, shift = complex(x, y) * cmath.rect(1, self.turn), self.shift
        return place.real + shift[0], place.imag + shift[1], z + shift[2], yaw + self.turn

    def motion(self, time: float) -> Doubles:
        """Rows of the point, its velocity and its acceleration. Once it has ended, it rests."""
        rows = np.array([self.point(time), (0,) * 4, (0,) * 4])
        piece, within = self._piece_at(time)
        for order in (1, 2) if time < self.seconds else ():
            rate = np.float64(-1 if self.is_reversed else 1) / self.time_scale
            derivative = polynomial.polyder(piece.coefficients, order, float(rate))
            x, y, z, yaw = within ** np.arange(len(derivative)) @ derivative
            turned = complex(x, y) * cmath.rect(1, self.turn)
            rows[order] = turned.real, turned.imag, z, yaw
        return rows

    def _piece_at(self, time: float) -> tuple[Piece, float]:
        left = min(time, self.seconds) / self.time_scale
        pieces = self.pieces[::-1] if self.is_reversed else self.pieces
        for piece in pieces:
            if left <= piece.seconds or piece is pieces[-1]:
                break
            left -= piece.seconds
        return piece, piece.seconds - left if self.is_reversed else left


def joining(start: ArrayLike, end: ArrayLike, seconds: float) -> Course:
    """From one `motion` to another, with no jerk at either end. In no time, it jumps."""
    ends = np.zeros((2, 4, 4))
    ends[0, :3], ends[1, :3] = np.asarray(start), np.asarray(end)
    if seconds <= 0:
        return Course([Piece(0.0, np.vstack([ends[1, :1], np.zeros((_TERMS - 1, 4))]))])
    stretch = (seconds ** np.arange(_TERMS))[:, None]
    return Course([Piece(seconds, _HERMITE @ (ends * stretch[:4]).reshape(-1, 4) / stretch)])


def at_rest(point: ArrayLike) -> Doubles:
    return np.array([point, (0,) * 4, (0,) * 4], np.float64)


def spiral(
    start: Point,
    angle: float,
    radii: tuple[float, float],
    climb: float,
    seconds: float,
    *,
    sideways: bool,
    clockwise: bool,
) -> Course:
    """One polynomial that has a spiral's motion at both ends, as in the firmware."""
    sense = 1 if clockwise else -1
    turn, (first, last) = -sense * min(max(angle, -math.tau), math.tau), np.maximum(radii, 0)
    turning, widening, rising = np.array([turn, last - first, climb]) / seconds
    outwards = (-sense if sideways else 1j * sense) * cmath.rect(1, start[3])
    centre, ends = complex(*start[:2]) - first * outwards, []
    for share, radius in (0, first), (1, last):
        ray = outwards * cmath.rect(1, share * turn)
        place, velocity = centre + radius * ray, ray * complex(widening, radius * turning)
        acceleration = ray * complex(-radius * turning * turning, 2 * widening * turning)
        ends.append(
            [
                (place.real, place.imag, start[2] + share * climb, start[3] + share * turn),
                (velocity.real, velocity.imag, rising, turning),
                (acceleration.real, acceleration.imag, 0, 0),
            ]
        )
    return joining(ends[0], ends[1], seconds)


def plain_pieces(memory: bytes, number: int) -> list[Piece]:
    """Raises struct.error if they reach past the memory's end."""
    rows = (_PLAIN_PIECE.unpack_from(memory, index * _PLAIN_PIECE.size) for index in range(number))
    return [Piece(row[-1], np.reshape(row[:-1], (4, _TERMS)).T) for row in rows]


def compressed_pieces(memory: bytes) -> list[Piece]:
    """Bézier curves, each from the end of the one before. Raises struct.error like the above."""
    last, at, pieces = np.array(struct.unpack_from("<4h", memory), np.float64), 8, list[Piece]()
    while True:
        kinds, milliseconds = struct.unpack_from("<BH", memory, at)
        if not milliseconds:
            break
        at, coefficients = at + 3, np.zeros((_TERMS, 4))
        for axis in range(4):
            degree = _BEZIER_POINTS[kinds >> 2 * axis & 3]
            points = [last[axis], *struct.unpack_from(f"<{degree}h", memory, at)]
            at, last[axis] = at + 2 * degree, points[-1]
            for power in range(degree + 1):
                difference = math.comb(degree, power) * np.diff(points, power)[0]
                coefficients[power, axis] = difference / (milliseconds / 1000) ** power
        pieces.append(Piece(milliseconds / 1000, coefficients * _COMPRESSED_UNITS))
    return pieces
