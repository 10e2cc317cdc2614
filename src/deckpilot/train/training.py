"""From a data set's folder to a trained checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from deckpilot.data.dataset import Dataset
from deckpilot.data.photographs import HEADS_FILE, HeadViews
from deckpilot.data.store import FrameStore, Source
from deckpilot.report.progress import tracked
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.frontnet import grown
from deckpilot.train.loop import Metrics, fit
from deckpilot.train.machines import joined
from deckpilot.train.pose.task import PRESETS, Recipe, pose_task
from deckpilot.train.runs import check_folder, recorded_settings


def train(
    data: Path,
    folder: Path,
    recipe: Recipe = PRESETS["fast"],
    *,
    more: Sequence[Path] = (),
    validation: Path | None = None,
    start: Path | None = None,
    grow_to: str | None = None,
    device: str | None = None,
) -> list[Metrics] | None:
    """Train into `folder`, or resume or continue its run. The best model is its `model.pt`.

    `more` are further data sets, or folders of photographs with a `heads.csv`. `validation` is a
    data set to judge by, in place of subjects that are held back.
    `start` is a checkpoint to fine-tune, whose architecture replaces the recipe's; `grow_to` is
    a deeper variant for it. Returns each epoch's metrics, or None in all but the first of
    `torchrun`'s processes.
    """
    model = load_checkpoint(start) if start else None
    if model:
        model = grown(model, grow_to, recipe.schedule.seed) if grow_to else model
        recipe = replace(recipe, architecture=model.architecture)
    elif (begun := recorded_settings(folder).get("architecture")) and not begun.get("groups"):
        recipe = replace(recipe, architecture=replace(recipe.architecture, groups=False))
    # Before the frames, which take long to read.
    check_folder(folder, asdict(recipe.schedule), may_continue=True)
    sources: list[Source] = [
        HeadViews(path) if (path / HEADS_FILE).is_file() else Dataset(path)
        for path in (data, *more)
    ]
    sources += [Dataset(validation)] if validation else []
    with joined(device) as worker:
        folder.parent.mkdir(parents=True, exist_ok=True)
        track = partial(tracked, title="reading frames", shown=worker.rank == 0)
        store = FrameStore(sources, folder.parent, track)
        task = pose_task(store, recipe, model, last_validates=bool(validation))
        history = fit(task, recipe.schedule, folder, worker, may_continue=True)
    return history if worker.rank == 0 else None
