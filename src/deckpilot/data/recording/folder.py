"""A recording: a folder of camera frames, with the time and the attitude of each."""

import json
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TextIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.data.recording.rows import TIME, whole_rows
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles

FORMAT_VERSION = 1
DESCRIPTION_FILE, FRAMES_FILE, ATTITUDE_FILE = "recording.json", "frames.csv", "attitude.csv"
_FRAME_COLUMNS = (TIME, "number", "pitch_deg", "roll_deg", "unix_time_s", "exposure_us", "gain")
_ATTITUDE_COLUMNS = (TIME, "yaw_deg", "pitch_deg", "roll_deg")
_MAX_SECONDS = 24 * 3600


def image_name(number: int) -> str:
    return f"images/{number:07d}.png"


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DeckpilotError(f"{folder} is in use; give a new or empty folder to record into")


class RecordingWriter:
    """Writes nothing before the first frame. From then on, every row goes straight to the system.

    Times are seconds after `started`, which is a Unix time, and angles are radians.
    """

    def __init__(self, folder: Path, started: float, *, has_attitude: bool = True) -> None:
        check_unused(folder)
        self._has_attitude = has_attitude
        self.frames, self._folder, self._started = 0, folder, started
        self._files = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def add_frame(
        self,
        pixels: NDArray[np.uint8],
        time: float,
        attitude: tuple[float, float],
        exposure_us: int,
        gain: int,
    ) -> None:
        if not self.frames:
            self._create()
        # The image comes first, so that no row names one that is incomplete.
        Image.fromarray(pixels).save(self._folder / image_name(self.frames), compress_level=1)
        self._frame_rows.write(
            f"{time:.4f},{self.frames},{_degrees(*attitude) if self._has_attitude else ','},"
            f"{self._started + time:.4f},{exposure_us},{gain}\n"
        )
        self.frames += 1

    def add_attitude(self, time: float, yaw: float, pitch: float, roll: float) -> None:
        if self.frames and math.isfinite(yaw + pitch + roll):
            self._attitude_rows.write(f"{time:.4f},{_degrees(yaw, pitch, roll)}\n")

    def _create(self) -> None:
        (self._folder / "images").mkdir(parents=True)  # fails if another recorder came first
        description = {"version": FORMAT_VERSION, "started_unix_s": self._started}
        description |= {} if self._has_attitude else {"has_attitude": False}
        self._open(DESCRIPTION_FILE, json.dumps(description, indent=2))
        self._frame_rows = self._open(FRAMES_FILE, ",".join(_FRAME_COLUMNS))
        self._attitude_rows = self._open(ATTITUDE_FILE, ",".join(_ATTITUDE_COLUMNS))

    def _open(self, name: str, start: str) -> TextIO:
        file = self._files.enter_context((self._folder / name).open("x", 1, "utf-8", newline=""))
        file.write(start + "\n")
        return file


class Recording:
    """`tilt` is each frame's pitch and roll. `attitude` is rows of time, yaw, pitch and roll."""

    def __init__(self, folder: Path) -> None:
        self.started = _read_start(folder)
        frames = _read_numbers(folder / FRAMES_FILE, _FRAME_COLUMNS[:4])
        if not len(frames):
            raise DeckpilotError(f"{folder / FRAMES_FILE} lists no frames; record again")
        self.times, self.tilt = frames[:, 0], np.radians(frames[:, 2:])
        self.numbers = [int(number) for number in frames[:, 1]]
        self.images = [folder / image_name(number) for number in self.numbers]
        self.attitude = _read_numbers(folder / ATTITUDE_FILE, _ATTITUDE_COLUMNS)
        self.attitude[:, 1:] = np.radians(self.attitude[:, 1:])


def _degrees(*angles: float) -> str:
    return ",".join(f"{math.degrees(angle):.3f}" for angle in angles)


def _read_start(folder: Path) -> float:
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise DeckpilotError(
            f"{folder} has no {DESCRIPTION_FILE}; give a folder that `deckpilot record` wrote"
        )
    try:
        description = json.loads(path.read_bytes())
        if description["version"] != FORMAT_VERSION:
            raise DeckpilotError(
                f"{path} is of format version {description['version']!r} and this deckpilot reads "
                f"{FORMAT_VERSION}; upgrade deckpilot"
            )
        if not description.get("has_attitude", True):
            raise DeckpilotError(
                f"{folder} was recorded without a drone, and a pose's label needs the attitude; "
                "record again with --uri"
            )
        return float(description["started_unix_s"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DeckpilotError(f"{path} is damaged; restore it or correct its JSON") from error


def _read_numbers(path: Path, columns: tuple[str, ...]) -> Doubles:
    """In order of time, which is the first column."""
    parts = [np.empty((0, len(columns)))]
    with naming(path):
        for block in whole_rows(path, columns):
            parts.append(np.column_stack([block.numbers(name) for name in columns]))
            wrong = np.isnan(parts[-1])
            wrong[:, 0] |= np.abs(parts[-1][:, 0]) > _MAX_SECONDS
            for row, column in np.argwhere(wrong).tolist():
                raise DeckpilotError(
                    f"row {block.rows[row]}: {columns[column]} is empty or out of range; "
                    "correct it or delete the row"
                )
    values = np.concatenate(parts)
    return values[values[:, 0].argsort(kind="stable")]
