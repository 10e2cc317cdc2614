"""A recording and its motion capture as a data set."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deckpilot.data.adding import NewFrame, add_frames, check_extendable
from deckpilot.data.labels import Label
from deckpilot.data.recording.folder import FRAMES_FILE, Recording
from deckpilot.data.recording.matching import Offset, Setup, match
from deckpilot.data.recording.mocap import read_mocap
from deckpilot.errors import DeckpilotError, naming

_USUAL = Setup()


@dataclass(frozen=True)
class JoinResult:
    frames: int
    dropped: int  # for want of sound motion capture
    in_view: int  # frames that hold the head's centre
    offset_s: float
    dropped_because: dict[str, int]
    up: str
    facing_deg: float  # the mean direction of phi


def import_recording(
    source: Path,
    mocap: Path,
    output: Path,
    offset: Offset = None,
    subject: str = "",
    track: Callable[[range], Iterable[int]] = iter,
    setup: Setup = _USUAL,
) -> JoinResult:
    """`offset` is the motion capture's time at the recording's start. Left out, it is estimated."""
    check_extendable(output)
    recording = Recording(source)
    capture = read_mocap(mocap, setup.drone_body, setup.head_body)
    with naming(mocap):
        found = match(recording, capture, offset, setup)
    poses = dict(zip(np.flatnonzero(found.kept).tolist(), found.seen.poses(), strict=True))
    for image in (recording.images[index] for index in poses):
        if not image.is_file():
            raise DeckpilotError(f"{image} is missing; delete its row from {FRAMES_FILE}")

    def frames() -> Iterator[NewFrame]:
        for index in track(range(len(recording.images))):
            image, (pitch, roll) = recording.images[index], recording.tilt[index]
            label = Label("", poses[index], pitch, roll, subject) if index in poses else None
            png = image.read_bytes() if image.is_file() else b""
            yield NewFrame(recording.numbers[index], png, label)

    recipe = {"command": "import", "source": source.absolute().name, "mocap": mocap.name}
    add_frames(output, frames(), recipe | {"offset_s": found.offset}, _digest(recording), subject)
    return JoinResult(
        len(poses),
        sum(found.dropped.values()),
        int(found.seen.in_view().sum()),
        found.offset,
        found.dropped,
        found.up,
        float(np.angle(np.exp(1j * found.seen.poses()[:, 3]).sum(), deg=True)),
    )


def _digest(recording: Recording) -> str:
    """Of what stays the same when the user deletes rows of frames."""
    digest = hashlib.sha256(repr(recording.started).encode() + recording.attitude.tobytes())
    for image in sorted(recording.images[0].parent.glob("*.png"))[:16]:
        digest.update(image.read_bytes())
    return digest.hexdigest()[:16]
