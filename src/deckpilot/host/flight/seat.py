"""Where a controller sits: it is shown each prediction, and its answers become the pilot's wishes.

Nothing here waits for it.
"""

import math
from collections.abc import Sequence

import numpy as np

from deckpilot.controllers import Land, Observation, Ranges, Velocity
from deckpilot.controllers.thread import Counsel, Reply
from deckpilot.firmware.messages import Flag, Prediction, Trait
from deckpilot.firmware.pilot.binding import DroneState, Phase, Pilot, Vector, Wish
from deckpilot.firmware.pilot.settings import PilotSettings
from deckpilot.geometry import turned
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.results import maps_of

ENDED_BY_CONTROLLER = "the controller ended it"
HELD_BACK = (
    "the controller wished to fly where the camera does not look, which the pilot allows only "
    "back along its own way; roam=True lifts that"
)
_AGE_ALLOWED = 0.25  # a slow network's results count as fresh from their arrival, up to this age
_OVERSHOOT = 0.07  # m/s by which a drone passes its command, when that changes abruptly
_SLOW_SECONDS = 0.15
_CONE = math.radians(35)


class Seat:
    """Times are the drone's, and `start` is the log's 0."""

    def __init__(
        self,
        pilot: Pilot,
        counsel: Counsel,
        log: FlightLog,
        start: float,
        traits: int,
        settings: PilotSettings,
    ) -> None:
        self.ending: str | None = None  # a reason to land
        self.notes = list[str]()
        self._pilot, self._counsel, self._log, self._start = pilot, counsel, log, start
        self._harmless = 0 if traits & Trait.TAKES_PITCH else Flag.STALE_ATTITUDE
        self._roams, self._began, self._is_slow = bool(settings.roam), math.inf, False
        self._speed = max(settings.max_speed - _OVERSHOOT, 0.6 * settings.max_speed)
        self._asked: tuple[float, float] | None = None  # the time that its wish will have, and yaw
        self._waiting: tuple[Observation, float] | None = None

    def observe(
        self,
        prediction: Prediction,
        names: Sequence[str],
        age: float,
        state: DroneState,
        now: float,
    ) -> bool:
        """Whether it is fit for the controller."""
        pilot, output = self._pilot, prediction.outputs
        if prediction.flags & ~self._harmless or not np.isfinite(output).all():
            return False
        seen = now - max(age - _AGE_ALLOWED, 0)
        if self._began == math.inf:
            pilot.wish(seen, Wish.HOLD)
        has_ranges = not all(map(math.isnan, state.ranges))
        observation = Observation(
            time=max(now - self._began, 0),
            age=age,
            frame=prediction.frame,
            output=output.copy(),
            names=names,
            maps=tuple(one.values for one in maps_of(prediction)),
            position=state.position,
            height=state.position[2] - pilot.floor_z,
            yaw=state.yaw,
            pitch=state.pitch,
            roll=state.roll,
            battery_volts=state.battery_volts,
            ranges=Ranges(*(r if r == r else math.inf for r in state.ranges))
            if has_ranges
            else None,
            clock=now - self._start,
        )
        if pilot.is_aloft and pilot.phase is not Phase.LANDING:
            self._waiting = observation, seen
        return True

    def wish(self, now: float) -> None:
        """Before each of the pilot's steps."""
        if self._pilot.phase in (Phase.FOLLOWING, Phase.HOLDING):
            self._began = min(self._began, now)
        self._take_reply(now)
        if self._waiting and not (self._asked or self.ending):
            (observation, seen), self._waiting = self._waiting, None
            self._asked = seen, observation.yaw
            self._counsel.ask(observation, observation.time > 0)
            self._take_reply(now)

    def explain(self, reason: str) -> str:
        """The pilot cannot tell stale predictions from a slow controller."""
        is_to_blame = "stale" in reason and (self._is_slow or self._asked)
        return "the controller is too slow" if is_to_blame else reason

    def _take_reply(self, now: float) -> None:
        if self._asked and (reply := self._counsel.reply()):
            (seen, yaw), self._asked = self._asked, None
            self._is_slow = reply.seconds > _SLOW_SECONDS
            for name, value in reply.values.items():
                self._log.record(now - self._start, "value", value, name=name)
            self._obey(reply, seen, yaw)

    def _obey(self, reply: Reply, seen: float, yaw: float) -> None:
        answer = reply.answer
        if isinstance(answer, Velocity) and math.isfinite(sum(answer)):
            forward, left, up, turn = answer
            shrink = self._speed / max(math.hypot(forward, left), self._speed)
            velocity: Vector = (*turned(shrink * forward, shrink * left, yaw), _small(up))
            self._pilot.wish(
                seen, Wish.MOVE, velocity, _small(turn), reason="the controller steers"
            )
            is_blind = math.hypot(forward, left) > 0.1 and abs(math.atan2(left, forward)) > _CONE
            if is_blind and not (self._roams or self.notes):
                self.notes.append(HELD_BACK)
        else:
            why = "gave no number" if isinstance(answer, Velocity) else "holds"
            self._pilot.wish(seen, Wish.HOLD, reason=f"the controller {why}")
        if isinstance(answer, Land):
            self.ending = f"{ENDED_BY_CONTROLLER}: {answer.reason}".removesuffix(": ")
        self.ending = reply.failure or self.ending


def _small(value: float) -> float:
    """Enough to fit the pilot's floats. The limits are the pilot's."""
    return min(max(value, -10), 10)
