"""Writing a synthetic data set, on all cores."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from PIL import Image

from deckpilot.data.labels import LABELS_FILE, Label, write_labels
from deckpilot.errors import DeckpilotError
from deckpilot.files import filling_folder
from deckpilot.report.progress import tracked
from deckpilot.scene.takes import FRAMES_PER_TAKE, TakeOptions, render_take

MAX_FRAMES = 2_000_000
_USUAL = TakeOptions()
_FRAMES_PER_JOB = 20 * FRAMES_PER_TAKE


def render_dataset(
    folder: Path,
    frames: int,
    seed: int,
    options: TakeOptions = _USUAL,
    jobs: int | None = None,
) -> None:
    """The result depends on neither `jobs` nor the machine's core count.

    Different seeds share no person and no room. With more than one job, call this under
    `if __name__ == "__main__":`, as for any pool of processes.
    """
    if not 1 <= frames <= MAX_FRAMES:
        raise DeckpilotError(f"the number of frames must be 1 to {MAX_FRAMES:,}")
    if (folder / LABELS_FILE).exists():
        raise DeckpilotError(f"{folder} already holds a data set; give a new or empty folder")
    with filling_folder(folder, LABELS_FILE) as staging:
        (staging / "images").mkdir()
        recipe = {"command": "render", "frames": frames, "seed": seed} | asdict(options)
        write_labels(staging, _labels(staging, frames, seed, options, jobs), recipe)


def _labels(
    folder: Path, frames: int, seed: int, options: TakeOptions, jobs: int | None
) -> Iterator[Label]:
    work = partial(_render_part, folder, seed, options)
    first, *parts = (
        range(frames)[n : n + _FRAMES_PER_JOB] for n in range(0, frames, _FRAMES_PER_JOB)
    )
    yield from work(first)  # here, so that the renderer is compiled once and not by every process
    jobs = min(jobs or _usable_cores(), len(parts))
    if jobs <= 1:
        for part in tracked(parts, "rendering"):
            yield from work(part)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        for _, labels in zip(tracked(parts, "rendering"), pool.map(work, parts), strict=True):
            yield from labels
    finally:
        pool.shutdown(cancel_futures=True)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _render_part(folder: Path, seed: int, options: TakeOptions, numbers: range) -> list[Label]:
    labels = []
    for first in numbers[::FRAMES_PER_TAKE]:
        take = first // FRAMES_PER_TAKE
        name = f"s{seed}t{take}"
        for number, frame in zip(
            range(first, numbers.stop), render_take(seed, take, options), strict=False
        ):
            image = f"images/{number:07}.png"
            Image.fromarray(frame.image).save(folder / image, compress_level=1)
            labels.append(Label(image, frame.pose, frame.pitch, frame.roll, name, name))
    return labels
