"""The firmware's side of the conversation, in Python. Subclasses say what is predicted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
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
from deckpilot.graph.tensor import Floats
from deckpilot.host.results.parts import Map, layouts_of, result_bytes

FRAME_RATE = 30  # half the firmware's default, which halves the cost of a flight
Pixels = Callable[[], NDArray[np.uint8]]

_ROWS = geometry.BINNED_SIZES[0][0]
_LINE_SECONDS, _INFERENCE_SECONDS, _SILENCE_SECONDS = 36e-6, 0.0043, 2.0
_UNRENDERED_BRIGHTNESS = 100  # until a frame has been rendered, which perfect perception saves
_PART_BYTES = MAX_PAYLOAD - OVERHEAD - 12
_SECONDS_PER_BYTE = 1.5e-6  # of a long result, for which the next run waits
_NAME_BYTES, _LAYOUT_CHANNELS = 900, 150  # in one message


class EmulatedDeck(ABC):
    def __init__(
        self, world: World, traits: m.Trait, names: list[bytes], build_id: int = 0
    ) -> None:
        self.names = names  # packed
        self.camera_stalled = False
        self.frame_size, self.inference_seconds = geometry.BINNED_SIZES[0], _INFERENCE_SECONDS
        self.maps: tuple[Map, ...] = ()  # which a dense model's `predict` leaves here
        # It is shown each prediction, with all its outputs, even while no peer listens.
        self.spectator: Callable[[m.Prediction, Pixels], None] | None = None
        self._layouts, self._sends_results = list[m.MapLayout](), False
        self.world, self.traits, self.build_id = world, traits, build_id
        self._time = self._next_capture = world.time
        self._heard = self._shown = self._busy_until = -math.inf
        self._attitude = AttitudeHistory()
        self._camera = m.SetCamera(FRAME_RATE, 2, 0)
        self._crop = m.SetCrop(0, geometry.CENTRE_CROP_ROW)
        self._token = self._frames = self._refused = self._stream_every = self._streamed = 0
        self._brightness = _UNRENDERED_BRIGHTNESS
        self._outbox: list[tuple[float, m.Message]] = []

    @abstractmethod
    def predict(
        self, time: float, pixels: Pixels, pitch: float, roll: float, crop_row: int
    ) -> Sequence[float] | Floats:
        """The outputs for the frame exposed at `time`, which `pixels` renders."""

    def describe_long_result(self, model_id: int, outputs: int) -> None:
        self._layouts = layouts_of(model_id, self.maps, outputs)

    def send(self, message: m.Message) -> None:
        if not self._obey(message):
            self._refused += 1
            return
        self._heard = self._time
        if isinstance(message, m.NamesRequest):
            rest = b"".join(self.names[message.first :])
            rest = rest[: rest.rindex(0, 0, _NAME_BYTES) + 1]
            self._outbox.append((self._time, m.Names(message.first, len(self.names), rest)))
        elif isinstance(message, m.LayoutRequest):
            layout, first = self._layouts[message.map], message.first
            size = len(layout.rest) // layout.channels
            rest = layout.rest[size * first : size * (first + _LAYOUT_CHANNELS)]
            self._outbox.append((self._time, replace(layout, first=first, rest=rest)))
        elif not isinstance(message, m.Attitude | m.ResultsRequest):
            self._outbox.append((self._time, self._status()))

    def receive(self) -> list[m.Message]:
        ready = [message for due, message in self._outbox if due <= self._time]
        self._outbox = [entry for entry in self._outbox if entry[0] > self._time]
        return ready

    def advance(self, time: float) -> None:
        self._time = time
        while self._next_capture <= time:
            self._frames += not self.camera_stalled
            is_wanted = self.spectator or time - self._heard <= _SILENCE_SECONDS
            if is_wanted and not self.camera_stalled and self._next_capture >= self._busy_until:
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
            case m.LayoutRequest(index, first):
                return index < len(self._layouts) and first < self._layouts[index].channels
            case m.ResultsRequest(model) if self._layouts and model == self._layouts[0].model_id:
                self._sends_results = True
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
        exposed, finished = self._exposed(captured, row), captured + self.inference_seconds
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
        self._busy_until = finished
        if self.spectator:
            self.spectator(prediction, pixels)
        if self._time - self._heard <= _SILENCE_SECONDS:
            self._send_result(prediction, finished)
            self._stream(pixels, finished)

    def _send_result(self, prediction: m.Prediction, finished: float) -> None:
        self._outbox.append(
            (finished, replace(prediction, rest=b"") if self._layouts else prediction)
        )
        if self._sends_results:
            data = result_bytes(self.maps) or prediction.rest
            self._busy_until += _SECONDS_PER_BYTE * len(data)
            for at in range(0, len(data), _PART_BYTES):
                rest = data[at : at + _PART_BYTES]
                part = m.ResultPart(prediction.frame, prediction.finished_us, at, rest)
                self._outbox.append((finished + _SECONDS_PER_BYTE * (at + len(rest)), part))

    def _stream(self, pixels: Pixels, finished: float) -> None:
        if self._stream_every and self._frames - self._streamed >= self._stream_every:
            self._streamed, data = self._frames, pixels().tobytes()
            for at in range(0, len(data), _PART_BYTES):
                part = m.FramePart(self._frames, at, *self.frame_size, data[at : at + _PART_BYTES])
                self._outbox.append((finished, part))

    def _render(self, exposed: float) -> NDArray[np.uint8]:
        pixels = self.world.frame(exposed, self._exposure, self.frame_size)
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
