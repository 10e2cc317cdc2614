"""The simplest built-in controllers. Copy one to start your own."""

import math
from dataclasses import dataclass

from deckpilot.controllers import Observation, Velocity


def hover(now: Observation) -> None:
    """Holds the place, so that the flight only logs."""


@dataclass
class Avoid:
    """PULP-DroNet's law, for a model that gives steering and then the probability of a collision.

    The figures are those of its authors' collision test, whose filter has about this lag.
    """

    speed: float = 0.5
    turn_rate: float = math.radians(90)  # at full steering, which is 1 and to the left
    height: float = 0.5
    critical: float = 0.7  # the probability from which it brakes
    lag: float = 0.05  # seconds

    def __post_init__(self) -> None:
        self._forward = self._turn = self._time = 0.0

    def prepare(self, now: Observation) -> None:
        """Each flight starts afresh."""
        self.__post_init__()

    def __call__(self, now: Observation) -> Velocity:
        steering, collision = now.output.clip((-1, 0), 1).tolist()
        share, self._time = 1 - math.exp((self._time - now.time) / self.lag), now.time
        self._forward += share * (self.speed * (1 - collision) - self._forward)
        self._turn += share * (self.turn_rate * steering - self._turn)
        brakes = self._forward < self.speed * (1 - self.critical)
        now.log(steering=steering, collision=collision)
        return Velocity(0 if brakes else self._forward, 0, self.height - now.height, self._turn)
