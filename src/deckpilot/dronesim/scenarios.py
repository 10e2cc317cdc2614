"""What the person does, as a function of the time since take-off ended."""

import math
from enum import StrEnum
from typing import NamedTuple

CHANGE_BEGINS, CHANGE_ENDS = 6.0, 7.5  # of kneeling and of turning around
DOORWAY_ASIDE = 2.4  # metres to the middle of the doorway that `leave` ends in
DOORWAY_WIDTH = 1.0
WALK_RADIUS = 1.3
_WALK_BEGINS, _WALK_SPEED = 4.0, 0.5
_LEAVE_BEGINS, _LEAVE_SPEED = 1.5, 1.1
_SETTING_OFF_SECONDS = 0.8
_STRIDE_METRES = 1.2


class Scenario(StrEnum):
    STAND = "stand"
    KNEEL = "kneel"
    WALK = "walk"
    LEAVE = "leave"
    TURN = "turn"


class Act(NamedTuple):
    """Relative to where the person first stands, facing the drone."""

    away: float = 0.0
    aside: float = 0.0
    turned: float = 0.0  # towards `aside`
    kneeling: float = 0.0  # 0 to 1
    stride_phase: float = 0.0
    vigour: float = 0.0


def act(scenario: Scenario, time: float) -> Act:
    change = _eased((time - CHANGE_BEGINS) / (CHANGE_ENDS - CHANGE_BEGINS))
    match scenario:
        case Scenario.STAND:
            return Act()
        case Scenario.KNEEL:
            return Act(kneeling=change)
        case Scenario.TURN:
            return Act(turned=math.pi * change)
        case Scenario.WALK:  # round a circle, first sideways and then away
            under_way, metres = _walked(time - _WALK_BEGINS, _WALK_SPEED)
            angle = metres / WALK_RADIUS
            away, aside = WALK_RADIUS * (1 - math.cos(angle)), WALK_RADIUS * math.sin(angle)
            turned = under_way * math.pi / 2 + angle
            return Act(away, aside, turned, 0, _phase(metres), 0.6 * under_way)
        case Scenario.LEAVE:
            under_way, metres = _walked(time - _LEAVE_BEGINS, _LEAVE_SPEED)
            metres = min(metres, DOORWAY_ASIDE)
            return Act(0, metres, under_way * math.pi / 2, 0, _phase(metres), under_way)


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
