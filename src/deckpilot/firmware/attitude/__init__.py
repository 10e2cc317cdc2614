"""The deck's own app/attitude.c, for the simulated decks that do not run the image."""

from ctypes import c_float

from deckpilot.firmware.messages import Attitude
from deckpilot.firmware.native import floats, load_library, micros, zeroed


class AttitudeHistory:
    """Times are seconds on the deck's clock."""

    def __init__(self) -> None:
        self._library = load_library()
        self._struct = zeroed(self._library.bound_attitude_size())
        self.has_peer_clock = False

    def add(self, message: Attitude, now: float) -> bool:
        clock = message.clock_id, message.sent_us, message.age_us
        tilt = floats(message.pitch, message.roll)
        is_taken = bool(self._library.bound_attitude_add(self._struct, *clock, tilt, micros(now)))
        self.has_peer_clock |= is_taken
        return is_taken

    def at(self, moment: float) -> tuple[float, float, int, bool]:
        """Pitch, roll, the microseconds to the nearest sample, and whether that is too many."""
        tilt = (c_float * 2)()
        age = self._library.bound_attitude_at(self._struct, micros(moment), tilt)
        return tilt[0], tilt[1], age, bool(self._library.bound_attitude_is_stale(age))

    def on_peer_clock(self, moment: float) -> int:
        return int(self._library.bound_attitude_on_peer_clock(self._struct, micros(moment)))

    def gimbal_row(self, moment: float, level_row: int) -> int:
        return int(self._library.bound_gimbal_row(self._struct, micros(moment), level_row))
