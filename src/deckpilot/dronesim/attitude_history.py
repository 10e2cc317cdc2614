"""What firmware/app/attitude.c does, for the decks that do not run the image."""

import math
from collections import deque

import numpy as np

from deckpilot.firmware.messages import Attitude

STALE_US = 50_000
NO_SAMPLE_US = 2**32 - 1
_SAMPLES, _FORGOTTEN_US, _DRIFT = 64, 10_000_000, 1 / 4096


class AttitudeHistory:
    """The deck's own times are microseconds that do not wrap."""

    def __init__(self) -> None:
        self.clock_id: int | None = None
        self._offset, self._updated = 0.0, 0
        self._samples = deque[tuple[int, float, float]](maxlen=_SAMPLES)

    def add(self, message: Attitude, now: int) -> bool:
        is_possible = abs(message.pitch) <= math.pi / 2 and abs(message.roll) <= math.pi / 2
        if not is_possible or message.age_us > _FORGOTTEN_US:
            return False
        self._offset += (now - self._updated) * _DRIFT
        self._updated = now
        delay = round(math.remainder(now - message.sent_us - self._offset, 2**32))
        if message.clock_id != self.clock_id or delay < 0:
            self.clock_id, self._offset, delay = message.clock_id, now - message.sent_us, 0
        time = now - delay - message.age_us
        while self._samples and self._samples[-1][0] >= time:
            self._samples.pop()
        self._samples.append((time, message.pitch, message.roll))
        return True

    def at(self, moment: int) -> tuple[float, float, int]:
        """Pitch, roll and the time to the nearest sample."""
        if not self._samples or moment - self._samples[-1][0] > _FORGOTTEN_US:
            return 0.0, 0.0, NO_SAMPLE_US
        times, *angles = np.array(self._samples).T
        pitch, roll = (float(np.interp(moment, times, values)) for values in angles)
        return pitch, roll, int(np.abs(times - moment).min())

    def on_peer_clock(self, moment: int) -> int:
        return round(moment - self._offset) % 2**32
