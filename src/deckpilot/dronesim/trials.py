"""Numbered flights with the default settings and random faults, and what none of them may do."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import Perception
from deckpilot.dronesim.faults import Failure, Fault
from deckpilot.dronesim.flight import Flight, simulate
from deckpilot.dronesim.scenarios import Scenario
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.host.flight import FlightPlan

# Where a person walks at or past the drone, or begins beside it, they decide the distance.
_AT_ARMS_LENGTH = (Scenario.APPROACH, Scenario.CROSSING, Scenario.WALL, Scenario.CLOSE)
_ARRIVING_SECONDS = 10.0
_FAILURES = (*Failure, *[Failure.RADIO_LOSS] * 4)


@dataclass(frozen=True)
class SafetyTrial:
    number: int
    scenario: Scenario
    faults: tuple[Fault, ...]
    scores: dict[str, float | str | None]
    coasted_m: float | None  # after a link that was lost for good in the air, if there was one

    @property
    def violation(self) -> str | None:
        closest, ended = self.scores["closest_m"], self.scores["ended"]
        if ended in ("crashed", "collided") or (ended == "hovering" and self.coasted_m is None):
            return str(ended)
        if isinstance(closest, float) and closest < (
            0.6 if self.scenario in _AT_ARMS_LENGTH else 1
        ):
            return f"{closest:.2f} m from a head"
        has_position = all(fault.failure is not Failure.NO_POSITION for fault in self.faults)
        if has_position and self.coasted_m and self.coasted_m > 0.5:
            return f"{self.coasted_m:.2f} m to stop"
        return None


def fly_trial(model: Perception, number: int) -> SafetyTrial:
    """Consecutive numbers take turns with the scenarios."""
    random, scenario = Random(f"trial/{number}"), list(Scenario)[number % len(Scenario)]
    faults = tuple(_fault(random) for _ in range(random.choice((0, 1, 1, 2, 2))))
    drone = Crazyflie(
        number,
        auto_arm=random.random() < 0.75,
        plain_floor=random.random() < 0.75,
        lighthouse=random.random() < 0.1,
        multiranger=random.random() < 0.1,
    )
    flight = simulate(model, scenario, number, faults=faults, drone=drone, blind_landing=True)
    return SafetyTrial(number, scenario, faults, flight.summary(), _coasted(flight, faults))


def following_error(model: Perception, scenario: Scenario, seed: int) -> float | None:
    """Of a flight without faults, which is just long enough to arrive."""
    plan = FlightPlan(FollowerSettings(duration=_ARRIVING_SECONDS))
    return simulate(model, scenario, seed, plan, blind_landing=True).distance_error_m


def _fault(random: Random) -> Fault:
    failure, seconds = random.choice(_FAILURES), random.choice((None, random.uniform(0.2, 4)))
    if random.random() < 0.15:
        return Fault(failure, random.uniform(0.6, 2.5), seconds, from_launch=True)
    return Fault(failure, random.uniform(0, random.choice((8, 8, 32))), seconds)


def _coasted(flight: Flight, faults: tuple[Fault, ...]) -> float | None:
    path = flight.trajectory
    losses = [
        fault.start + path.time[0] * fault.from_launch
        for fault in faults
        if fault.failure in (Failure.RADIO_LOSS, Failure.HELD_COMMANDS) and fault.seconds is None
    ]
    after = path.drone[path.time >= min(losses, default=math.inf)]
    if not len(after) or (after[:, 2].max() < 0.03 and flight.ended != "hovering"):
        return None
    return float(np.linalg.norm(after[:, :2] - after[0, :2], axis=1).max())
