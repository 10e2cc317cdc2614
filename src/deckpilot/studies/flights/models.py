"""Training the paper's two models for the flights. The shipped ones were made here."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from deckpilot.data.dataset import LABELS_FILE
from deckpilot.evaluate.quantizing import quantize_file
from deckpilot.scene.approaches import render_approaches
from deckpilot.scene.takes import in_takes
from deckpilot.train.frontnet import Architecture
from deckpilot.train.pose.task import PRESETS, Recipe
from deckpilot.train.rendering import write_rendered
from deckpilot.train.runs import MODEL_FILE
from deckpilot.train.training import train

_SEED, _BATCH_SIZE = 0, 64


def trained_model(folder: Path, head: str, frames: int, epochs: int, jobs: int) -> Path:
    """The int8 file of a `stateless` or `stateful` 160x32 with pitch augmentation. It resumes."""
    run = folder / "models" / f"paper-{head}-{frames}-{epochs}"
    model = run.with_suffix(".onnx")
    if not model.exists():
        data = rendered_approaches(folder / "models", frames, jobs)
        schedule = replace(PRESETS["fast"].schedule, epochs=epochs, batch_size=_BATCH_SIZE)
        train(data, run, Recipe(Architecture(stateful=head == "stateful"), schedule))
        quantize_file(run / MODEL_FILE, data, model)
    return model


def rendered_approaches(folder: Path, frames: int, jobs: int) -> Path:
    data = folder / f"approaches-{frames}"
    if not (data / LABELS_FILE).exists():
        source = partial(in_takes, partial(render_approaches, _SEED), _SEED)
        write_rendered(data, frames, source, {"command": "study flights", "frames": frames}, jobs)
    return data
