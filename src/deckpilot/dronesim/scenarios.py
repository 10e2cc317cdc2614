"""Who is in the room and what they do, as a function of the time since take-off ended.

The drone takes off at the origin, facing along x.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from random import Random
from typing import NamedTuple

import numpy as np

from deckpilot.dronesim.layout import Person, Room

CHANGE_BEGINS, CHANGE_ENDS = 6.0, 7.5  # of kneeling and of turning around
DOORWAY_WIDTH = 1.0
ADULT, CHILD = (1.65, 1.85), (0.9, 1.3)  # statures
_DOORWAY_ASIDE = 2.4  # metres to the middle of the doorway that `leave` ends in
_WALK_BEGINS, _WALK_SPEED = 4.0, 0.5
# The tighter circle keeps a walk that starts near the drone within the default fence's reach.
_WIDE_CIRCLE, _TIGHT_CIRCLE, _WIDE_CIRCLE_FROM = 1.3, 1.0, 5.0
_LEAVE_BEGINS, _LEAVE_SPEED = 1.5, 1.1
_SETTING_OFF_SECONDS = 0.8
_STRIDE_METRES = 1.2

Spot = tuple[float, float]


class Scenario(StrEnum):
    STAND = "stand"
    KNEEL = "kneel"
    WALK = "walk"
    LEAVE = "leave"
    TURN = "turn"
    CHILD = "child"
    SEATED = "seated"
    APPROACH = "approach"
    CLOSE = "close"
    BYSTANDER = "bystander"
    CROSSING = "crossing"
    EMPTY = "empty"
    WALL = "wall"
    CORRIDOR = "corridor"


IN_THE_HALL = (Scenario.STAND, Scenario.KNEEL, Scenario.WALK, Scenario.LEAVE, Scenario.TURN)


class Seat(Enum):
    CHAIR = auto()
    FLOOR = auto()


class Act(NamedTuple):
    x: float
    y: float
    heading: float
    kneeling: float = 0.0  # 0 to 1
    stride_phase: float = 0.0
    vigour: float = 0.0
    is_hidden: bool = False


class Role(NamedTuple):
    act: Callable[[float], Act]
    statures: tuple[float, float] = ADULT
    seat: Seat | None = None


@dataclass(frozen=True)
class Script:
    roles: Sequence[Role]  # the first is the person to follow
    behind: float  # from the take-off point to the wall
    length: float
    width: float | None  # None is a hall's, which is drawn with its furniture
    is_corridor: bool = False
    doorway: Spot | None = None
    layout: Room | None = None


def script_of(room: Room) -> Script:
    roles = [Role(_along(person), (person.stature, person.stature)) for person in room.people]
    return Script(roles, room.back, room.back + room.front, room.left + room.right, layout=room)


def _along(person: Person) -> Callable[[float], Act]:
    points = np.array(person.path)
    (x, y), legs = points[0], np.diff(points, axis=0)
    facing = math.atan2(-y, -x) if person.heading is None else person.heading
    reached = np.append(0, np.hypot(*legs.T).cumsum())
    headings = np.arctan2(legs[:, 1], legs[:, 0]) if len(legs) else [facing]

    def act(time: float) -> Act:
        under_way, metres = _walked(time - person.start, person.speed)
        vigour = min(person.speed, 1) * under_way * (metres < reached[-1])
        way = float(headings[int(reached[1:-1].searchsorted(metres, "right"))])
        heading = facing + under_way * math.remainder(way - facing, math.tau)
        x, y = (float(np.interp(metres, reached, values)) for values in points.T)
        return Act(x, y, heading, 0, _phase(min(metres, reached[-1])), float(vigour))

    return act


def script_for(scenario: Scenario, random: Random, distance: float) -> Script:
    """`distance` is to the person of a scenario in the hall. The others draw their own."""
    aside, askew, side = (
        random.uniform(-0.3, 0.3),
        random.uniform(-0.15, 0.15),
        random.choice((-1, 1)),
    )
    if scenario in IN_THE_HALL:
        return _in_the_hall(scenario, Act(distance, aside, math.pi + askew), side)
    uniform = random.uniform
    first = Act(uniform(2.5, 3.5), aside, math.pi + askew)
    room = uniform(1.2, 1.8), uniform(6.5, 7.5), uniform(4, 5)
    match scenario:
        case Scenario.CHILD:
            return Script([Role(lambda _: first, CHILD)], *room)
        case Scenario.SEATED:
            return Script([Role(lambda _: first, seat=random.choice(list(Seat)))], *room)
        case Scenario.APPROACH:  # over the take-off point, and so along the drone's own way
            beyond = -0.6, -0.6 * first.y / first.x
            walking = _walking(first, beyond, uniform(2, 8), uniform(1, 1.5))
            return Script([Role(walking, _anybody(random))], *room)
        case Scenario.CLOSE:
            reach, bearing = uniform(0.6, 0.9), uniform(-1.2, 1.2)
            near = Act(reach * math.cos(bearing), reach * math.sin(bearing), bearing + math.pi)
            kinds = (ADULT, None), (CHILD, None), (ADULT, Seat.CHAIR), (ADULT, Seat.FLOOR)
            return Script([Role(lambda _: near, *random.choice(kinds))], *room)
        case Scenario.BYSTANDER:
            target, other = first._replace(x=4.0), Act(1.8, side * 0.5, uniform(0, math.tau))
            return Script([Role(lambda _: target), Role(lambda _: other)], *room)
        case Scenario.CROSSING:  # between the drone, once it has arrived, and the person
            x = first.x - uniform(0.7, 1.4)
            start, end = Act(x, side * 2.1, -side * math.pi / 2), (x, -side * 2.1)
            crossing = _walking(start, end, uniform(4, 8), uniform(1, 1.5))
            return Script([Role(lambda _: first), Role(crossing, _anybody(random))], *room[:2], 5.2)
        case Scenario.WALL:
            first = first._replace(x=uniform(3, 3.3))
            turn = side * uniform(0.7, 1.05)
            stroll = _walking(first, (first.x - 2, aside), uniform(4, 6), uniform(0.3, 0.6), turn)
            return Script([Role(stroll)], 1.0, 5.0, 4.0)
        case Scenario.CORRIDOR:
            turned = first._replace(heading=math.pi + side * math.pi / 4)
            return Script([Role(lambda _: turned)], 3.0, 12.0, 2.0, is_corridor=True)
    return Script([], *room)


def _anybody(random: Random) -> tuple[float, float]:
    return CHILD if random.random() < 0.3 else ADULT


def _in_the_hall(scenario: Scenario, first: Act, side: int) -> Script:
    radius = _WIDE_CIRCLE if first.x >= _WIDE_CIRCLE_FROM else _TIGHT_CIRCLE

    def moved(away: float, aside: float, turned: float, phase: float = 0, vigour: float = 0) -> Act:
        place = first.x + away, first.y + side * aside, first.heading - side * turned
        return Act(*place, 0, phase, vigour, aside > _DOORWAY_ASIDE - DOORWAY_WIDTH / 2)

    def act(time: float) -> Act:
        change = _eased((time - CHANGE_BEGINS) / (CHANGE_ENDS - CHANGE_BEGINS))
        if scenario is Scenario.KNEEL:
            return first._replace(kneeling=change)
        if scenario is Scenario.TURN:
            return moved(0, 0, math.pi * change)
        if scenario is Scenario.WALK:  # round a circle, first sideways and then away
            under_way, metres = _walked(time - _WALK_BEGINS, _WALK_SPEED)
            angle = metres / radius
            away, aside = radius * (1 - math.cos(angle)), radius * math.sin(angle)
            return moved(
                away, aside, under_way * math.pi / 2 + angle, _phase(metres), 0.6 * under_way
            )
        if scenario is Scenario.LEAVE:
            under_way, metres = _walked(time - _LEAVE_BEGINS, _LEAVE_SPEED)
            metres = min(metres, _DOORWAY_ASIDE)
            return moved(0, metres, under_way * math.pi / 2, _phase(metres), under_way)
        return first

    doorway = (first.x, first.y + side * _DOORWAY_ASIDE) if scenario is Scenario.LEAVE else None
    return Script([Role(act)], 2.1, first.x + 6.0, None, doorway=doorway)


def _walking(
    first: Act, end: Spot, begins: float, speed: float, turn: float = 0.0
) -> Callable[[float], Act]:
    """Straight to `end`, and there by `turn` on the spot."""
    way = math.dist(first[:2], end)
    arrives = begins + way / speed + _SETTING_OFF_SECONDS / 2

    def act(time: float) -> Act:
        under_way, metres = _walked(time - begins, speed)
        share, vigour = min(metres / way, 1), min(speed, 1) * under_way * (time < arrives)
        x, y = first.x + share * (end[0] - first.x), first.y + share * (end[1] - first.y)
        heading = first.heading + turn * _eased(time - arrives)
        return Act(x, y, heading, 0, _phase(min(metres, way)), vigour)

    return act


def _eased(share: float) -> float:
    share = min(max(share, 0), 1)
    return share * share * (3 - 2 * share)


def _walked(seconds: float, speed: float) -> tuple[float, float]:
    """How far setting off has come, 0 to 1, and the metres covered."""
    seconds = max(seconds, 0)
    speeding = min(seconds, _SETTING_OFF_SECONDS)
    metres = speed * (speeding**2 / (2 * _SETTING_OFF_SECONDS) + seconds - speeding)
    return _eased(speeding / _SETTING_OFF_SECONDS), metres


def _phase(metres: float) -> float:
    return math.tau * metres / _STRIDE_METRES
