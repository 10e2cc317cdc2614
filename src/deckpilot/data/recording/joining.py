"""A recording and its motion capture as a data set."""

import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from deckpilot import geometry
from deckpilot.data.frontnet_import import check_replaceable
from deckpilot.data.label_reader import MAX_METRES
from deckpilot.data.labels import DESCRIPTION_FILE, Label, write_labels
from deckpilot.data.recording.clock import estimate_offset
from deckpilot.data.recording.folder import FRAMES_FILE, Recording, image_name
from deckpilot.data.recording.mocap import read_mocap
from deckpilot.errors import DeckpilotError, naming
from deckpilot.files import filling_folder
from deckpilot.geometry import Doubles

_MAX_TILT_DISAGREEMENT = math.radians(8)
_MIN_METRES = 0.2


@dataclass(frozen=True)
class JoinResult:
    frames: int
    dropped: int  # for want of motion capture
    in_view: int  # frames that hold the head's centre
    offset_s: float


def import_recording(
    source: Path,
    mocap: Path,
    output: Path,
    offset: float | Literal["wall clock"] | None = None,
    subject: str = "",
    track: Callable[[range], Iterable[int]] = iter,
) -> JoinResult:
    """`offset` is the motion capture's time at the recording's start. Left out, it is estimated."""
    check_replaceable(output)
    recording = Recording(source)
    drone, head = read_mocap(mocap)
    with naming(mocap):
        if offset is None:
            offset = estimate_offset(recording.attitude, drone)
        seconds = recording.started if isinstance(offset, str) else offset
        times = recording.times + seconds
        (drone_at, drone_angles), (head_at, head_angles) = drone.at(times), head.at(times)
        kept = np.flatnonzero(np.isfinite(drone_at[:, 0] + head_at[:, 0]))
        if not len(kept):
            raise DeckpilotError(
                f"it covers {drone.times[0]:.1f} to {drone.times[-1]:.1f} s and has no pose for "
                f"any frame, from {times[0]:.1f} to {times[-1]:.1f} s; check the offset and the "
                "time's unit, and export 10 rows a second or more"
            )
        poses = np.array(
            [
                geometry.relative_pose(
                    head_at[i], head_angles[i, 0], drone_at[i], drone_angles[i, 0]
                )
                for i in kept
            ]
        )
        tilt = recording.tilt[kept]
        _check(poses, tilt, drone_angles[kept, 1:])

    def labels(folder: Path) -> Iterator[Label]:
        (folder / "images").mkdir()
        for index in track(range(len(kept))):
            image = recording.images[kept[index]]
            if not image.is_file():
                raise DeckpilotError(f"{image} is missing; delete its row from {FRAMES_FILE}")
            shutil.copyfile(image, folder / image_name(index))
            yield Label(image_name(index), poses[index], tilt[index, 0], tilt[index, 1], subject)

    recipe = {"command": "import", "source": source.name, "mocap": mocap.name, "offset_s": seconds}
    with filling_folder(output, DESCRIPTION_FILE) as folder:
        write_labels(folder, labels(folder), recipe)
    pixels = np.column_stack(geometry.project(poses[:, :3], tilt[:, 0], tilt[:, 1]))
    in_view = int(((pixels >= 0) & (pixels < geometry.FRAME_SIZE)).all(axis=1).sum())
    return JoinResult(len(kept), len(times) - len(kept), in_view, seconds)


def _check(poses: Doubles, tilt: Doubles, captured_tilt: Doubles) -> None:
    """Wrong units and axes would give labels that look sound."""
    distances = np.linalg.norm(poses[:, :3], axis=1)
    if distances.max() > MAX_METRES or distances.max() < _MIN_METRES:
        raise DeckpilotError(
            f"the head is up to {distances.max():.3g} m from the drone; "
            "end the positions' names in their true unit: _m, _cm or _mm"
        )
    if captured_tilt.size:
        apart = np.median(np.abs(geometry.wrap_angle(captured_tilt - tilt)).max(axis=1))
        if apart > _MAX_TILT_DISAGREEMENT:
            raise DeckpilotError(
                f"the drone's tilt is {math.degrees(apart):.0f} degrees from the recording's; "
                "export with z up and the drone's x forward, and check the offset"
            )
