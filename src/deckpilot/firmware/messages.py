"""What the deck and its peers say to each other. The C structs are generated from these classes.

Times are microseconds that wrap at 2^32, and angles are radians with deckpilot's signs.
"""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

VERSION = 1

U8 = Annotated[int, "B"]
U16 = Annotated[int, "H"]
U32 = Annotated[int, "I"]
U64 = Annotated[int, "Q"]
F32 = Annotated[float, "f"]
Rest = Annotated[bytes, ""]  # whatever follows the fixed fields


class Stage(IntFlag):
    """The steps of the bring-up, in order."""

    CLOCKS = 1
    CLUSTER = 2
    SELF_TEST = 4
    CAMERA = 8
    SPI = 16
    WIFI = 32


class Trait(IntFlag):
    """What the running model is."""

    POSE = 1
    PRESENCE = 2
    TAKES_PITCH = 4
    LONG_RESULT = 8  # its Predictions hold no outputs; those come in ResultParts, on request
    COLOUR_CAMERA = 16  # it is built for that, and its frames are mosaics
    HALVES_FRAMES = 32  # and it makes one pixel of each 2x2 cell of them
    SHORT_OF_FRAMES = 64  # it has no buffer to spare, and sends frames only for a SetRecording
    DAMAGED_WEIGHTS = 128  # those in flash are missing or fail their checksum, so it never runs


class Element(IntEnum):
    """How a long result stores a value."""

    UINT8 = 0
    INT8 = 1
    FLOAT32 = 2


class Flag(IntFlag):
    """Reasons to distrust a prediction."""

    STALE_ATTITUDE = 1  # no sample lay near the exposure; the nearest one, or level, was used
    NO_PEER_CLOCK = 2  # this peer has sent no attitude, so peer_exposed_us means nothing
    REPEATED_FRAME = 4  # it equals the one before, which noise rules out while the camera works


@dataclass(frozen=True)
class Attitude:
    """To the deck. sent_us is on the sender's clock, and the sample was age_us old by then.

    A sender picks a new random clock_id whenever its clock starts afresh.
    """

    clock_id: U32
    sent_us: U32
    age_us: U32
    pitch: F32
    roll: F32


@dataclass(frozen=True)
class StatusRequest:
    """To the deck, which answers with a Status that repeats the token."""

    token: U32


@dataclass(frozen=True)
class SetCamera:
    """To the deck. An exposure of 0 is automatic; otherwise gain is 1, 2, 4 or 8."""

    frame_rate: U8
    gain: U8
    exposure_us: U32


@dataclass(frozen=True)
class SetCrop:
    """To the deck. With gimbal set, the crop follows the pitch, and lies at row when level.

    A row of 0 then stands for the middle one.
    """

    gimbal: U8
    row: U8


@dataclass(frozen=True)
class SetStream:
    """To the deck: send me at most every nth frame, or none for 0."""

    every: U8


@dataclass(frozen=True)
class SetRecording:
    """To the deck: as SetStream, even if predictions must wait while a frame is sent."""

    every: U8


@dataclass(frozen=True)
class SensorRequest:
    """To the deck, which answers with a SensorSample. Repeat it until that is complete.

    A new token starts a new sample, which may stop the predictions for 0.2 s.
    """

    token: U32


@dataclass(frozen=True)
class NamesRequest:
    """To the deck, which answers with the Names of its outputs from this one on."""

    first: U16


@dataclass(frozen=True)
class LayoutRequest:
    """To a deck with long results, which answers with that map's MapLayout from channel first."""

    map: U16
    first: U32


@dataclass(frozen=True)
class ResultsRequest:
    """To the deck: if this is your model, follow my Predictions with their ResultParts.

    Repeat it now and then, since it lapses when the link stalls.
    """

    model_id: U64


@dataclass(frozen=True)
class Status:
    """From the deck, in answer to a request or a setting. Exposure and gain are read back."""

    token: U32
    build_id: U64
    now_us: U32
    stages: U8
    traits: U8
    frame_rate: U8
    gain: U8
    exposure_us: U32
    automatic_exposure: U8
    brightness: U8
    gimbal: U8
    crop_row: U8
    frames: U32
    dropped_frames: U32
    camera_restarts: U32
    link_restarts: U32
    bad_messages: U32


@dataclass(frozen=True)
class Prediction:
    """From the deck. exposed_us is the crop's mid-exposure, and captured_us the last pixel.

    peer_exposed_us is the same moment as exposed_us on the receiver's own clock. attitude_age_us
    is the time between it and the nearest attitude sample. The rest is the outputs, as float32.
    """

    frame: U32
    exposed_us: U32
    captured_us: U32
    finished_us: U32
    peer_exposed_us: U32
    attitude_age_us: U32
    pitch: F32
    roll: F32
    crop_row: U8
    flags: U8
    rest: Rest

    @property
    def outputs(self) -> NDArray[np.float32]:
        return np.frombuffer(self.rest, "<f4", len(self.rest) // 4)


@dataclass(frozen=True)
class FramePart:
    """From the deck. The rest is pixels of the whole camera frame, from offset on."""

    frame: U32
    offset: U32
    rows: U16
    columns: U16
    rest: Rest


@dataclass(frozen=True)
class Log:
    """From the deck. The rest is a line of text; without one, it only probes the link."""

    stages: U8
    rest: Rest


@dataclass(frozen=True)
class Names:
    """From the deck. The rest is as many names from first on as fit, in UTF-8, each with a NUL.

    A long result has a name for each map.
    """

    first: U16
    outputs: U16
    rest: Rest


@dataclass(frozen=True)
class MapLayout:
    """From the deck: one of the maps of a long result. Floats are one map of a single pixel.

    For integers, the rest is a float32 scale and an int16 zero for as many channels from first on
    as fit. A value is scale * (integer - zero).
    """

    model_id: U64
    maps: U16
    map: U16
    element: U8
    channels: U32
    rows: U16
    columns: U16
    first: U32
    rest: Rest


@dataclass(frozen=True)
class ResultPart:
    """From the deck, after the Prediction with this frame and finished_us.

    The rest is its result from offset on: each map in turn, row by row, with each pixel's channels
    together.
    """

    frame: U32
    finished_us: U32
    offset: U32
    rest: Rest


@dataclass(frozen=True)
class SensorSample:
    """From the deck. The rest is empty until it has sampled an unbinned frame.

    Then it is four uint16 for each tile: the means of the mosaic's four places, times 4.
    """

    token: U32
    rest: Rest


Message = (
    Attitude
    | StatusRequest
    | SetCamera
    | SetCrop
    | SetStream
    | NamesRequest
    | LayoutRequest
    | ResultsRequest
    | SetRecording
    | SensorRequest
    | Status
    | Prediction
    | FramePart
    | Log
    | Names
    | MapLayout
    | ResultPart
    | SensorSample
)

# A number is never reused, and a changed layout raises VERSION.
TYPES: dict[int, type[Message]] = {
    1: Attitude,
    2: StatusRequest,
    3: SetCamera,
    4: SetCrop,
    5: SetStream,
    6: NamesRequest,
    7: LayoutRequest,
    8: ResultsRequest,
    9: SetRecording,
    10: SensorRequest,
    64: Status,
    65: Prediction,
    66: FramePart,
    67: Log,
    68: Names,
    69: MapLayout,
    70: ResultPart,
    71: SensorSample,
}
