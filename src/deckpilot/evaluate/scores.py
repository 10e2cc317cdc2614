"""How well a pose model does on a data set."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deckpilot.choices import View
from deckpilot.data.crops import Mask, in_view
from deckpilot.data.dataset import Dataset
from deckpilot.data.model_input import CROP_SHAPES, crop_rows, model_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.predict import Predictor
from deckpilot.geometry import CENTRE_CROP_ROW, Doubles, wrap_angle
from deckpilot.graph.signature import POSE, PRESENCE, Signature
from deckpilot.graph.states import states_for

PRESENCE_THRESHOLD = 0.5
_MAX_SCORED_PHI = np.float32(math.pi / 2)


@dataclass(frozen=True)
class Samples:
    """One row per crop, the same rows for every model. `samples[mask]` is a subset.

    A model is run only on crops that a score uses; `outputs` is NaN for the others.
    """

    truth: NDArray[np.float32]  # x, y, z, phi; NaN where nobody is there
    outputs: NDArray[np.float32]  # x, y, z, phi, then presence if the model has it
    pitch: NDArray[np.float32]  # the camera's own, without the crop's
    crop_row: NDArray[np.int8]
    in_view: Mask
    frame: NDArray[np.int32]  # the index in the data set

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Presence:
    accuracy: float | None
    recall: float | None
    false_alarm_rate: float | None


@dataclass(frozen=True)
class Scores:
    """A score is None where it is undefined: without samples, or for R² without variance."""

    r2: dict[str, float | None]
    mae: dict[str, float | None]  # metres, and radians for phi
    samples: dict[str, int]
    presence: Presence | None


def evaluate_file(
    model: Path,
    data: Path,
    all_pitches: bool = False,
    track: Callable[[range], Iterable[int]] = iter,
    predictor: Predictor | None = None,
) -> Scores:
    """Score a checkpoint, an ONNX file or a build. `predictor` is that model, if it is open."""
    predictor = predictor or Predictor(model)
    with naming(model):
        _pose_columns(predictor.signature)
        states_for(predictor.signature, 0, 0, CENTRE_CROP_ROW)  # refuses unknown states
    return score(collect(predictor, Dataset(data), all_pitches, track))


def collect(
    predictor: Predictor,
    dataset: Dataset,
    all_pitches: bool = False,
    track: Callable[[range], Iterable[int]] = iter,
) -> Samples:
    """Run the model on each frame's centre crop, or on every crop that the frame has."""
    signature = predictor.signature
    columns = _pose_columns(signature)
    rows, outputs, visible = [], [], []
    for index in track(range(len(dataset))):
        pixels, top = dataset.frame(index)
        crops = np.array(crop_rows(pixels, top))
        if len(crops) > 1 and not all_pitches:
            crops = np.array([CENTRE_CROP_ROW])
        pose, pitch, roll = dataset.pose[index], dataset.pitch[index], dataset.roll[index]
        seen = in_view(pose, pitch, roll, crops)
        states = states_for(signature, pitch, roll, crops)
        results = np.full((len(crops), len(columns)), np.nan, np.float32)
        for n in np.flatnonzero(seen | (len(columns) > len(POSE) and math.isnan(pose[0]))):
            image = model_input(pixels, int(crops[n]) - top, signature.image_shape)
            results[n] = predictor.run(image, states[n]).output[columns]
        rows.append(crops.astype(np.int8))
        outputs.append(results)
        visible.append(seen)
    frame = np.repeat(np.arange(len(dataset), dtype=np.int32), list(map(len, rows)))
    return Samples(
        truth=dataset.pose[frame],
        outputs=np.concatenate(outputs),
        pitch=dataset.pitch[frame],
        crop_row=np.concatenate(rows),
        in_view=np.concatenate(visible),
        frame=frame,
    )


def score(samples: Samples) -> Scores:
    """Regression where the head is in the crop, and for phi where it is also within ±90°."""
    seen, empty = samples.in_view, np.isnan(samples.truth[:, 0])
    facing = seen & (np.abs(samples.truth[:, 3]) <= _MAX_SCORED_PHI)
    r2, mae = {}, {}
    for column, quantity in enumerate(POSE):
        is_angle = quantity.unit == "rad"
        rows = facing if is_angle else seen
        truth = samples.truth[rows, column].astype(np.float64)
        errors = samples.outputs[rows, column] - truth
        errors = wrap_angle(errors) if is_angle else errors
        r2[quantity.name], mae[quantity.name] = _r2(truth, errors), _mean(np.abs(errors))
    presence = None
    if samples.outputs.shape[1] > len(POSE):
        said = samples.outputs[:, len(POSE)] > PRESENCE_THRESHOLD
        accuracy = _mean((said == seen)[seen | empty])
        presence = Presence(accuracy, _mean(said[seen]), _mean(said[empty]))
    groups = {"in_view": seen, "phi": facing, "empty": empty, "out_of_view": ~(seen | empty)}
    counts = {"total": len(samples)} | {name: int(rows.sum()) for name, rows in groups.items()}
    return Scores(r2, mae, counts, presence)


def _pose_columns(signature: Signature) -> list[int]:
    """Where x, y, z, phi and any presence lie among the outputs."""
    names = [output.name for output in signature.outputs]
    units = {output.name: output.unit for output in signature.outputs}
    if any(units.get(part.name) not in (part.unit, "") for part in POSE):
        raise DeckpilotError(
            f"the model's outputs are {str(names)[:100]}, not a pose; "
            "give one with outputs named x, y, z (m) and phi (rad)"
        )
    if signature.image_shape not in CROP_SHAPES:
        raise DeckpilotError(
            f"the model takes images of shape {signature.image_shape}; "
            "give one that takes grey 160x96 or 80x48 crops"
        )
    if signature.view is View.WHOLE:
        raise DeckpilotError("poses are scored on the camera's crop; give --view middle")
    return [names.index(part.name) for part in (*POSE, PRESENCE) if part.name in names]


def _r2(truth: Doubles, errors: Doubles) -> float | None:
    if not len(truth) or truth.min() == truth.max():
        return None
    return float(1 - np.mean(errors**2) / truth.var())


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None
