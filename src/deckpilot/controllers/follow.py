"""The person follower as a controller like any other, for those who build on it."""

from deckpilot.controllers import Answer, Land, Observation, Velocity
from deckpilot.firmware.follower.binding import Follower
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Prediction, Trait
from deckpilot.firmware.native import micros
from deckpilot.firmware.pilot.binding import DroneState, Phase, Pilot, Positioning
from deckpilot.geometry import turned
from deckpilot.graph.signature import POSE

_NEVER_LOW_VOLTS = 9.0
_STEPS_TO_TAKE_OFF = 3


class Follow:
    """The C follower steers a pilot of its own, and what that would do is this one's wish.

    The name "follow" flies the same C on the flight's own pilot, as it does on board.
    """

    def __init__(self, distance: float = 2.0, height_offset: float = -0.8) -> None:
        self._settings = FollowerSettings(
            distance=distance, height_offset=height_offset, duration=0, fence=30, ceiling=4
        )
        self._crew: tuple[Pilot, Follower] | None = None
        self._clock = 0.0

    def prepare(self, now: Observation) -> None:
        self(now)

    def __call__(self, now: Observation) -> Answer:
        if len(now.output) != len(POSE) + 1:
            return Land("following needs a pose and a presence output")
        is_new, self._clock = self._crew is None or now.clock < self._clock, now.clock
        if is_new or not self._crew:
            pilot = Pilot(self._settings, now.clock)
            self._crew = pilot, Follower(pilot, self._settings, Trait.PRESENCE, now.clock - now.age)
        pilot, follower = self._crew
        where = now.position, now.yaw, now.pitch, now.roll
        pilot.observe(
            DroneState(now.clock, *where, _NEVER_LOW_VOLTS, Positioning(has_absolute=True))
        )
        exposed = micros(now.clock - now.age)
        follower.observe(
            Prediction(now.frame, 0, 0, 0, exposed, 0, 0, 0, 0, 0, now.output.tobytes())
        )
        for _ in range(_STEPS_TO_TAKE_OFF if is_new else 1):
            follower.wish(now.clock)
            pilot.step(now.clock)
        if pilot.phase is Phase.LANDING or pilot.has_ended:
            return Land(pilot.reason)
        x, y, up = pilot.velocity
        return Velocity(*turned(x, y, -now.yaw), up, pilot.yaw_rate)
