"""The firmware's side of the conversation, in Python. Subclasses say what is predicted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.dronesim.world import EXPOSURE_SECONDS, World
from deckpilot.firmware import messages as m
from deckpilot.firmware.attitude import AttitudeHistory
from deckpilot.firmware.native import micros
from deckpilot.firmware.wire import OVERHEAD
from deckpilot.gap8.cpx import MAX_PAYLOAD

FRAME_RATE = 30  # half the firmware's default, which halves the cost of a flight
Pixels = Callable[[], NDArray[np.uint8]]

_ROWS, _COLUMNS = geometry.BINNED_SIZES[0]
_LINE_SECONDS, _INFERENCE_SECONDS, _SILENCE_SECONDS = 36e-6, 0.0043, 2.0
_UNRENDERED_BRIGHTNESS = 100  # until a frame has been rendered, which perfect perception saves
_PART_PIXELS = MAX_PAYLOAD - OVERHEAD - 12


class EmulatedDeck(ABC):
    def __init__(
        self, world: World, traits: m.Trait, names: list[bytes], build_id: int = 0
    ) -> None:
        self.names = names  # packed
        self.camera_stalled = False
        self.world, self.traits, self.build_id = world, traits, build_id
        self._time = self._next_capture = world.time
        self._heard = self._shown = -math.inf
        self._attitude = AttitudeHistory()
        self._camera = m.SetCamera(FRAME_RATE, 2, 0)
        self._crop = m.SetCrop(0, geometry.CENTRE_CROP_ROW)
        self._token = self._frames = self._refused = self._stream_every = self._streamed = 0
        self._brightness = _UNRENDERED_BRIGHTNESS
        self._outbox: list[tuple[float, m.Message]] = []

    @abstractmethod
    def predict(
        self, time: float, pixels: Pixels, pitch: float, roll: float, crop_row: int
    ) -> Sequence[float]:
        """The outputs for the frame exposed at `time`, which `pixels` renders."""

    def send(self, message: m.Message) -> None:
        if not self._obey(message):
            self._refused += 1
            return
        self._heard = self._time
        if isinstance(message, m.NamesRequest):
            rest = b"".join(self.names[message.first :])
            self._outbox.append((self._time, m.Names(message.first, len(self.names), rest)))
        elif not isinstance(message, m.Attitude):
            self._outbox.append((self._time, self._status()))

    def receive(self) -> list[m.Message]:
        ready = [message for due, message in self._outbox if due <= self._time]
        self._outbox = [entry for entry in self._outbox if entry[0] > self._time]
        return ready

    def advance(self, time: float) -> None:
        self._time = time
        while self._next_capture <= time:
            self._frames += not self.camera_stalled
            if not self.camera_stalled and time - self._heard <= _SILENCE_SECONDS:
                self._infer(self._next_capture)
            self._next_capture += 1 / self._camera.frame_rate

    @property
    def _exposure(self) -> float:
        wanted = self._camera.exposure_us / 1e6 or EXPOSURE_SECONDS
        return min(wanted, 1 / self._camera.frame_rate)

    def _obey(self, message: m.Message) -> bool:
        match message:
            case m.Attitude():
                return self._attitude.add(message, self._time)
            case m.StatusRequest():
                self._token = message.token
            case m.SetCamera(rate, gain, exposure) if (
                5 <= rate <= 90 and exposure <= 200_000 and (gain in (1, 2, 4, 8) or not exposure)
            ):
                self._camera = m.SetCamera(rate, gain if exposure else self._camera.gain, exposure)
            case m.SetCrop(0 | 1 as gimbal, row) if gimbal or row <= geometry.LAST_CROP_ROW:
                self._crop = message
            case m.NamesRequest(first):
                return first < len(self.names)
            case m.SetStream():
                self._stream_every = message.every
            case _:
                return False
        return True

    def _status(self) -> m.Status:
        return m.Status(
            token=self._token,
            build_id=self.build_id,
            now_us=micros(self._time),
            stages=int(~m.Stage(m.Stage.CAMERA * self.camera_stalled)),
            traits=int(self.traits),
            frame_rate=self._camera.frame_rate,
            gain=self._camera.gain,
            exposure_us=micros(self._exposure),
            automatic_exposure=int(not self._camera.exposure_us),
            brightness=self._brightness,
            gimbal=int(self._crop.gimbal),
            crop_row=self._crop.row,
            frames=self._frames,
            dropped_frames=0,
            camera_restarts=0,
            link_restarts=0,
            bad_messages=self._refused,
        )

    def _infer(self, captured: float) -> None:
        row = self._crop_row(captured)
        exposed, finished = self._exposed(captured, row), captured + _INFERENCE_SECONDS
        pitch, roll, age, is_stale = self._attitude.at(exposed)
        pixels = cache(lambda: self._render(exposed))
        outputs = np.array(self.predict(exposed, pixels, pitch, roll, row), "<f4")
        flags = m.Flag.STALE_ATTITUDE * is_stale
        flags += m.Flag.NO_PEER_CLOCK * (not self._attitude.has_peer_clock)
        shown = self.world.seen_from(exposed)[0]
        flags += m.Flag.REPEATED_FRAME * (shown == self._shown)
        self._shown = shown
        times = [micros(moment) for moment in (exposed, captured, finished)]
        prediction = m.Prediction(
            frame=self._frames,
            exposed_us=times[0],
            captured_us=times[1],
            finished_us=times[2],
            peer_exposed_us=self._attitude.on_peer_clock(exposed),
            attitude_age_us=age,
            pitch=pitch,
            roll=roll,
            crop_row=row,
            flags=flags,
            rest=outputs.tobytes(),
        )
        self._outbox.append((finished, prediction))
        if self._stream_every and self._frames - self._streamed >= self._stream_every:
            self._streamed, data = self._frames, pixels().tobytes()
            for at in range(0, len(data), _PART_PIXELS):
                part = m.FramePart(self._frames, at, _ROWS, _COLUMNS, data[at : at + _PART_PIXELS])
                self._outbox.append((finished, part))

    def _render(self, exposed: float) -> NDArray[np.uint8]:
        pixels = self.world.frame(exposed, self._exposure)
        self._brightness = int(pixels.mean())
        return pixels

    def _crop_row(self, captured: float) -> int:
        if not self._crop.gimbal:
            return self._crop.row
        middle = self._exposed(captured, geometry.CENTRE_CROP_ROW)
        return self._attitude.gimbal_row(middle, self._crop.row)

    def _exposed(self, captured: float, crop_row: int) -> float:
        rows_after = _ROWS - 1 - crop_row - geometry.INPUT_SIZE[0] // 2
        return captured - rows_after * _LINE_SECONDS - self._exposure / 2
