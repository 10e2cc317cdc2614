"""Writing a synthetic data set, on all cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from PIL import Image

from deckpilot.data.labels import DATA_SET, LABELS_FILE, Label, write_labels
from deckpilot.data.others import writing_others
from deckpilot.data.photographs import Backgrounds
from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_folder
from deckpilot.geometry import Doubles
from deckpilot.parallel import in_parallel
from deckpilot.report.progress import tracked
from deckpilot.scene.takes import FRAMES_PER_TAKE, Named, TakeOptions, in_takes, render_take

MAX_FRAMES = 2_000_000
_USUAL = TakeOptions()
_FRAMES_PER_JOB = 20 * FRAMES_PER_TAKE
_Source = Callable[[range], Iterator[Named]]
_Rendered = tuple[Label, tuple[Doubles, ...]]  # and the other people


def render_dataset(
    folder: Path,
    frames: int,
    seed: int,
    options: TakeOptions = _USUAL,
    jobs: int | None = None,
    backgrounds: Sequence[Path] = (),
) -> None:
    """The result depends on neither `jobs` nor the machine's core count.

    `backgrounds` are folders of photographs and panoramas that show nobody.
    Different seeds share no person and no room. With more than one job, call this under
    `if __name__ == "__main__":`, as for any pool of processes.
    """
    photographs = Backgrounds(backgrounds)
    recipe = {"command": "render", "frames": frames, "seed": seed} | asdict(options)
    recipe["backgrounds"] = len(photographs.paths)
    take = partial(render_take, seed, options=options, photographs=photographs)
    write_rendered(folder, frames, partial(in_takes, take, seed), recipe, jobs)


def write_rendered(
    folder: Path, frames: int, source: _Source, recipe: Mapping[str, object], jobs: int | None
) -> None:
    """`source` renders the frames of any range of numbers that begins a take."""
    if not 1 <= frames <= MAX_FRAMES:
        raise DeckpilotError(f"the number of frames must be 1 to {MAX_FRAMES:,}")
    if (folder / LABELS_FILE).exists():
        raise DeckpilotError(f"{folder} already holds a data set; give a new or empty folder")
    with replacing_folder(folder, DATA_SET) as staging:
        (staging / "images").mkdir()
        work = partial(_render_part, staging, source)
        with writing_others(staging) as write_others:

            def labels() -> Iterator[Label]:
                for label, others in _rendered(work, frames, jobs):
                    write_others(label.image, others)
                    yield label

            write_labels(staging, labels(), recipe)


def _rendered(
    work: Callable[[range], list[_Rendered]], frames: int, jobs: int | None
) -> Iterator[_Rendered]:
    first, *parts = (
        range(frames)[n : n + _FRAMES_PER_JOB] for n in range(0, frames, _FRAMES_PER_JOB)
    )
    yield from work(first)  # here, so that the renderer is compiled once and not by every process
    for _, labels in zip(tracked(parts, "rendering"), in_parallel(work, parts, jobs), strict=True):
        yield from labels


def _render_part(folder: Path, source: _Source, numbers: range) -> list[_Rendered]:
    labels = []
    for number, (frame, subject, room) in zip(numbers, source(numbers), strict=True):
        image = f"images/{number:07}.png"
        Image.fromarray(frame.image).save(folder / image, compress_level=0)  # noise packs badly
        label = Label(image, frame.pose, frame.pitch, frame.roll, subject, room)
        labels.append((label, frame.others))
    return labels
