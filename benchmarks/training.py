"""Training speed against the bare forward and backward pass: python benchmarks/training.py

The whole loop includes reading, cropping, augmentation and the optimiser. Rendering is timed too.
All figures are for one core, in that core's own time.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from deckpilot.cli.common import print_table
from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.train.loop import fit
from deckpilot.train.machines import Worker
from deckpilot.train.pose.task import PRESETS, WINDOWS, pose_task
from deckpilot.train.rendering import render_dataset

FRAMES = 2000


def rate(count, action):
    start = time.process_time()
    action()
    return count / (time.process_time() - start)


def measure(store, recipe, folder, size=None):
    schedule, worker = replace(recipe.schedule, epochs=1), Worker(torch.device("cpu"))
    task = pose_task(store, replace(recipe, copies=1))
    task.validate = lambda _: {"loss": 0.0}
    task.windows = [(size, 1)]
    task.objective.to(memory_format=torch.channels_last)
    batch = task.batch(0, range(schedule.batch_size))
    steps = task.epoch_size // schedule.batch_size

    def plain(passes):
        """torch's own layers, without reading, augmentation, loss or optimiser."""
        images = batch[0][:, None].float().contiguous(memory_format=torch.channels_last)
        model = task.model
        for _ in range(passes):
            with torch.autocast("cpu", enabled=schedule.mixed_precision and worker.has_bfloat16):
                features = model.blocks(model.stem(images))
            features.sum().backward()

    fit(task, schedule, folder / "warm-up", worker)
    whole = rate(steps * schedule.batch_size, lambda: fit(task, schedule, folder / "timed", worker))
    alone = rate(steps * schedule.batch_size, lambda: plain(steps))
    return f"{alone:,.0f}", f"{whole:,.0f}", f"{whole / alone:.0%}"


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        render_dataset(folder / "warm-up", 10, 0)
        frames = rate(FRAMES, lambda: render_dataset(folder / "data", FRAMES, 0, jobs=1))
        print(f"Rendering and saving: {frames:.0f} frames/s")
        store = FrameStore([Dataset(folder / "data")], folder)
        rows = [
            [
                f"fast, {size[1]}x{size[0]}",
                *measure(store, PRESETS["fast"], folder / str(size), size),
            ]
            for size, _ in WINDOWS
        ]
        rows.append(["paper", *measure(store, PRESETS["paper"], folder / "paper")])
    print_table(["preset", "bare images/s", "whole loop", "share"], rows)


if __name__ == "__main__":
    main()
