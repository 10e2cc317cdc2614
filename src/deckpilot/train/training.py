"""From a data set's folder to a trained checkpoint."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.report.progress import tracked
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.loop import Metrics, fit
from deckpilot.train.machines import joined
from deckpilot.train.pose_task import PRESETS, PoseTask, Recipe
from deckpilot.train.runs import check_folder


def train(
    data: Path,
    folder: Path,
    recipe: Recipe = PRESETS["fast"],
    *,
    start: Path | None = None,
    device: str | None = None,
) -> list[Metrics] | None:
    """Train into `folder`, or resume the run in it. The best model is its `model.pt`.

    `start` is a checkpoint to fine-tune, whose architecture replaces the recipe's. Returns each
    epoch's metrics, or None in all but the first of `torchrun`'s processes.
    """
    model = load_checkpoint(start) if start else None
    if model:
        recipe = replace(recipe, architecture=model.architecture)
    check_folder(folder, asdict(recipe.schedule))  # before the frames, which take long to read
    dataset = Dataset(data)
    with joined(device) as worker:
        folder.parent.mkdir(parents=True, exist_ok=True)
        track = partial(tracked, title="reading frames", shown=worker.rank == 0)
        task = PoseTask(FrameStore(dataset, folder.parent, track), recipe, model)
        history = fit(task, recipe.schedule, folder, worker)
    return history if worker.rank == 0 else None
