"""What a flight needs of a drone and of the link to its deck, whether real or simulated."""

from typing import Protocol

from deckpilot.firmware.messages import Message
from deckpilot.firmware.pilot.binding import DroneState, Vector

POSITION_GAIN = 2.0  # of the stock position loop, per second


class Drone(Protocol):
    """A Crazyflie's high-level commander. No method blocks for long, or raises on a lost link."""

    @property
    def control_problem(self) -> str | None:
        """Why it would not fly its goals as the stock firmware does."""

    @property
    def has_replied(self) -> bool:
        """To the latest `go_to`."""

    def now(self) -> float:
        """Seconds on a clock that never goes back."""

    def next_state(self, timeout: float) -> DroneState | None:
        """Wait for a newer state, which comes 100 times a second. This is where time passes."""

    def arm(self) -> None:
        """On the ground: arm, and end the priority that an earlier client's setpoints left."""

    def reset_estimator(self) -> None: ...

    def go_to(self, position: Vector, yaw: float) -> None:
        """Make this the goal of the position loop, at once."""

    def land(self, height: float, seconds: float) -> None:
        """From the present goal straight down to `height`, and then stop the motors."""

    def stop(self) -> None:
        """On the ground: end the motors, and leave the drone able to fly again."""

    def emergency_stop(self) -> None: ...


class MessageLink(Protocol):
    """Neither method blocks or raises; a link that is down just carries nothing."""

    def send(self, message: Message) -> None: ...

    def receive(self) -> list[Message]: ...
