"""What a flight needs of a drone and a deck, whether real or simulated."""

from dataclasses import dataclass
from typing import Protocol

from deckpilot.firmware.messages import Message

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class DroneState:
    """The drone's own estimate, in metres and radians, with deckpilot's signs."""

    time: float  # when it was estimated, on `Drone.now`'s clock
    position: Vector
    yaw: float
    pitch: float
    roll: float
    battery_volts: float
    position_valid: bool
    can_fly: bool = True  # False once the supervisor has locked it, or it has tumbled


class Drone(Protocol):
    """No method blocks for long, or raises because the link is lost."""

    def now(self) -> float:
        """Seconds on a clock that never goes back."""

    def next_state(self, timeout: float) -> DroneState | None:
        """Wait for a newer state, which comes 100 times a second. This is where time passes."""

    def arm(self) -> None:
        """Called once, before the first velocity."""

    def send_velocity(self, velocity: Vector, yaw_rate: float) -> None:
        """In the world frame; the yaw rate is in radians a second, to the left."""

    def stop(self) -> None:
        """On the ground: end the motors, and leave the drone able to fly again."""

    def emergency_stop(self) -> None: ...


class Deck(Protocol):
    """Neither method blocks or raises; a link that is down just carries nothing."""

    def send(self, message: Message) -> None: ...

    def receive(self) -> list[Message]: ...
