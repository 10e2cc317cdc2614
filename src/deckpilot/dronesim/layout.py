"""A rehearsal's room as a user lays it out, in metres and radians.

The drone takes off at the origin, facing along x, with y to its left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from typing import Literal

import numpy as np

from deckpilot.errors import DeckpilotError

MAX_PEOPLE, MAX_THINGS, MAX_METRES = 20, 500, 100.0
WALLS = ("front", "left", "back", "right")
_ROOM_FOR_THE_DRONE = 0.2


@dataclass(frozen=True)
class Obstacle:
    """A box around (x, y), with its `length` along x until it is turned left by `yaw`."""

    x: float
    y: float
    length: float = 0.5
    width: float = 0.5
    height: float = 1.0
    yaw: float = 0.0
    bottom: float = 0.0  # above the floor
    shade: float | None = None  # 0 is black and 1 white; by default the seed draws a surface

    def __post_init__(self) -> None:
        _require(-MAX_METRES, MAX_METRES, x=self.x, y=self.y, yaw=self.yaw, bottom=self.bottom)
        _require(0.001, MAX_METRES, length=self.length, width=self.width, height=self.height)
        _require(0, 1, shade=self.shade or 0)


@dataclass(frozen=True)
class Person:
    """Stands at the first (x, y) of `path`, and `start` seconds after the take-off walks the rest.

    One who only stands faces the take-off point, unless `heading` is given.
    """

    path: Sequence[tuple[float, float]]
    speed: float = 1.0
    start: float = 0.0
    stature: float = 1.75
    heading: float | None = None

    def __post_init__(self) -> None:
        try:
            points = np.array(self.path, float, ndmin=2)
        except (TypeError, ValueError):
            points = np.empty((0, 0))
        if points.shape[1:] != (2,) or not 0 < len(points) <= MAX_THINGS:
            raise DeckpilotError(
                f"a person's path is 1 to {MAX_THINGS} points, such as [(3, 0), (3, 2)]"
            )
        _require(0, MAX_METRES, path=float(abs(points).max()))
        _require(0.05, 5, speed=self.speed)
        _require(0.8, 2.2, stature=self.stature)
        _require(-600, 600, start=self.start, heading=self.heading or 0)
        first, *_ = places = [(x, y) for x, y in points.tolist()]
        object.__setattr__(self, "path", (first, *(b for a, b in pairwise(places) if a != b)))


@dataclass(frozen=True)
class Poster:
    """An image file on a wall. `along` is its centre's y on the front or back wall, or else x."""

    file: str | PathLike[str]
    wall: Literal["front", "left", "back", "right"] = "front"
    width: float = 1.0
    along: float = 0.0
    above_floor: float = 0.8  # of its centre

    def __post_init__(self) -> None:
        if self.wall not in WALLS:
            raise DeckpilotError(f"there is no wall {self.wall!r}; use {', '.join(WALLS)}")
        _require(0.01, MAX_METRES, width=self.width)
        _require(-MAX_METRES, MAX_METRES, along=self.along, above_floor=self.above_floor)


@dataclass(frozen=True, kw_only=True)
class Room:
    """The first four are from the take-off point to the walls. The seed draws surfaces and light.

    Scores that name one person are of the first.
    """

    front: float = 5.0
    left: float = 2.5
    back: float = 2.0
    right: float = 2.5
    obstacles: Sequence[Obstacle] = ()
    people: Sequence[Person] = ()
    posters: Sequence[Poster] = ()
    furnished: bool = False  # with the seed's furniture along the walls

    def __post_init__(self) -> None:
        _require(_ROOM_FOR_THE_DRONE, MAX_METRES, **{wall: getattr(self, wall) for wall in WALLS})
        kinds = ("obstacles", Obstacle, MAX_THINGS), ("people", Person, MAX_PEOPLE)
        for name, kind, most in (*kinds, ("posters", Poster, MAX_PEOPLE)):
            given = getattr(self, name)
            is_list = isinstance(given, Sequence) and all(isinstance(one, kind) for one in given)
            if not is_list or len(given) > most:
                raise DeckpilotError(
                    f"a room's {name} are a list of at most {most} {kind.__name__}"
                )
        for x, y in (point for person in self.people for point in person.path):
            if not (-self.back < x < self.front and -self.right < y < self.left):
                raise DeckpilotError(f"a person's path reaches ({x:g}, {y:g}), outside the room")
        for poster in self.posters:
            is_across = poster.wall in ("front", "back")
            low, high = (-self.right, self.left) if is_across else (-self.back, self.front)
            if not low < poster.along < high:
                raise DeckpilotError(f"{poster.file} hangs beyond the {poster.wall} wall's end")


def _require(low: float, high: float, **values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, int | float | np.number) and low <= float(value) <= high):
            raise DeckpilotError(f"{name} is {value!r:.40}; give a number from {low:g} to {high:g}")


# A corridor 2 m wide that turns left after 4 m, with a box in the way 4 m further on.
BEND = Room(
    front=5.0,
    left=8.0,
    back=1.5,
    right=1.0,
    obstacles=(
        Obstacle(0.75, 4.5, 4.5, 7.0, 4.2, shade=0.6),
        Obstacle(4.0, 4.0, 0.6, 0.9, 1.2, math.pi / 2),
    ),
)
