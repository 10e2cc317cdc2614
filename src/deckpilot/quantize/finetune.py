"""Quantisation-aware training. The float model is the teacher, so the images need no labels."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.scaling import RAW_PIXELS, InputScaling
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.operator import Scaling
from deckpilot.quantize.calibration import vary
from deckpilot.quantize.finetune_model import Distillation
from deckpilot.quantize.finetune_result import Comparison
from deckpilot.quantize.post_training import measure_error, quantize, read_float_graph
from deckpilot.train.loop import Batch, Metrics, fit
from deckpilot.train.machines import joined
from deckpilot.train.optimisers import Schedule
from deckpilot.train.runs import MODEL_FILE

# The rate is in integer steps of a weight.
SCHEDULE = Schedule(epochs=8, batch_size=32, learning_rate=0.005, annealed=True)
_EPOCH_SIZE = 1024
_HELD_BACK_SHARE = 0.2
_MIN_HELD_BACK = 128  # fewer are filled up with variations

Images = NDArray[np.uint8]


def finetune(
    model: ModelProto,
    images: Images,
    schedule: Schedule = SCHEDULE,
    scaling: InputScaling = RAW_PIXELS,
    plain: Network | None = None,
) -> tuple[Network, Comparison]:
    """The int8 form of a float model, after training on variations of `images` (N, C, H, W).

    If that makes any output worse on the images held back, the result is `plain`, the network
    to start from, which by default is that of `quantize`.
    """
    if len(images) < 2:
        raise DeckpilotError("fine-tuning holds some images back, so give at least two")
    model = scaling.on_pixels(model)
    plain = plain or quantize(model, images)
    task = _Task(Distillation(read_float_graph(model), plain), images, schedule)
    with tempfile.TemporaryDirectory() as folder, joined() as worker:
        fit(task, schedule, Path(folder), worker)
        task.objective.load_state_dict(torch.load(Path(folder, MODEL_FILE), weights_only=True))
    before, tuned = measure_error(model, plain, task.held_back), task.objective.network()
    if _could_overflow(tuned):
        return plain, Comparison("plain", before, None)
    after = measure_error(model, tuned, task.held_back)
    gains = [old.mean - new.mean for old, new in zip(before, after, strict=True)]
    if all(gain >= 0 for gain in gains) and any(gains):
        return tuned, Comparison("finetuned", before, after)
    return plain, Comparison("plain", before, after)


def _could_overflow(network: Network) -> bool:
    return not all(
        layer.fits_32_bits(*inputs)
        if isinstance(layer, Scaling)
        else layer.cannot_overflow(*inputs)
        for layer, inputs, _ in network.steps()
    )


class _Task:
    epoch_size = _EPOCH_SIZE

    def __init__(self, objective: Distillation, images: Images, schedule: Schedule) -> None:
        self.objective, self.schedule = objective, schedule
        self.settings: Mapping[str, object] = {}
        # The last ones, since an image of a recording is nearly a copy of its neighbours.
        self.training, held = np.split(images, [-math.ceil(_HELD_BACK_SHARE * len(images))])
        random = np.random.default_rng(0)
        extra = [vary(held[n % len(held)], random) for n in range(len(held), _MIN_HELD_BACK)]
        self.held_back = np.stack([*held, *extra])

    def batch(self, epoch: int, samples: range) -> Batch:
        random = np.random.default_rng([self.schedule.seed, epoch, samples.start])
        chosen = self.training[random.integers(len(self.training), size=len(samples))]
        return [torch.from_numpy(np.stack([vary(image, random) for image in chosen])).float()]

    def validate(self, device: torch.device) -> Metrics:
        parts = torch.split(torch.from_numpy(self.held_back), self.schedule.batch_size)
        total = sum(self.objective(part.to(device).float()).item() * len(part) for part in parts)
        return {"loss": total / len(self.held_back)}

    def save_model(self, path: Path) -> None:
        torch.save(self.objective.state_dict(), path)
