"""Running any model on image files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.choices import View
from deckpilot.data.images import greyed, read_pixels, tensor_pixels
from deckpilot.data.model_input import network_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench, Image, Prediction, States
from deckpilot.evaluate.models import load_model
from deckpilot.geometry import CENTRE_CROP_ROW, LAST_CROP_ROW, POSE_INPUT_SIZES
from deckpilot.graph.nemo_tail import OutputScaling
from deckpilot.graph.session import Session
from deckpilot.graph.signature import ATTITUDE, PITCH, Signature
from deckpilot.graph.states import states_for
from deckpilot.quantize.scaling import UNSTATED, InputScaling


def model_pixels(
    source: Path | NDArray[Any],
    signature: Signature,
    crop_row: int = CENTRE_CROP_ROW,
    sees_grey: bool = False,
) -> Image:
    """What the model sees of a file or an array. The camera comes first, as on the deck."""
    channels, rows, columns = signature.image_shape
    is_file = isinstance(source, Path)
    picture = (
        read_pixels(source, channels)
        if isinstance(source, Path)
        else tensor_pixels(source, channels)
    )
    with naming(source if is_file else "the image"):
        picture = greyed(picture) if sees_grey else picture
        return np.ascontiguousarray(
            network_input(picture, (rows, columns), signature.view, crop_row)
        )


class Predictor:
    """A checkpoint or ONNX file on onnxruntime; a build on the simulator, or on GVSoC."""

    def __init__(
        self,
        path: Path,
        *,
        gvsoc: bool = False,
        scaling: InputScaling = UNSTATED,
        view: View | None = None,
        outputs: OutputScaling | None = None,
    ) -> None:
        self.path, self._gvsoc = path, gvsoc
        self._engine: Bench | Session
        if path.is_dir():
            self._engine = Bench(path)
            if outputs or view not in (None, self._engine.signature.view):
                raise DeckpilotError(
                    f"{path} was built with its view and its outputs' scale; give others to `build`"
                )
            with naming(path):
                scaling.on_pixels(self._engine.model)  # refuses any
        elif gvsoc:
            raise DeckpilotError(f"GVSoC runs builds, and {path} is not a build folder")
        else:
            model = load_model(path, view, outputs)
            with naming(path):
                self._engine = Session(scaling.on_pixels(model))
        self.signature = self._engine.signature

    def load(self, path: Path, crop_row: int = CENTRE_CROP_ROW) -> Image:
        sees_grey = isinstance(self._engine, Bench) and self._engine.manifest.sees_grey
        return model_pixels(path, self.signature, crop_row, sees_grey)

    def run(self, image: Image, states: States) -> Prediction:
        with naming(self.path):
            if isinstance(self._engine, Bench):
                return self._engine.run(image, states, gvsoc=self._gvsoc)
            output = self._engine.run(image[None], states[None])[0]
            if not np.isfinite(output).all():
                raise DeckpilotError("its outputs are NaN or infinite; check its weights")
            return Prediction(output)

    def predict(
        self,
        inputs: Sequence[Path],
        pitch: float | None = None,
        roll: float = 0.0,
        crop_row: int = CENTRE_CROP_ROW,
        others: Mapping[str, float] | None = None,
    ) -> list[Prediction]:
        """Angles are the camera's, in radians. `others` are a model's further states, by name.

        Whole frames are cropped at `crop_row`; for a cropped image, it says where that lay.
        """
        others, signature = dict(others or {}), self.signature
        if pitch is None and PITCH in signature.states:
            raise DeckpilotError(f"{self.path} takes the pitch; give it with --pitch DEGREES")
        if not (abs(pitch or 0) <= math.pi / 2 and abs(roll) <= math.pi / 2):
            raise DeckpilotError("pitch and roll must be between -90 and 90 degrees")
        if not 0 <= crop_row <= LAST_CROP_ROW:
            raise DeckpilotError(f"the crop row must be 0 to {LAST_CROP_ROW}")
        crop_moves = signature.view is View.MIDDLE and signature.image_shape[1:] in POSE_INPUT_SIZES
        if crop_row != CENTRE_CROP_ROW and not crop_moves:
            raise DeckpilotError(f"{self.path} has no crop that can move; leave out --crop-row")
        for name in others.keys() - {
            state.name for state in signature.states if state not in ATTITUDE
        }:
            raise DeckpilotError(f"{self.path} has no further state input called {name!r}")
        with naming(self.path):
            states = states_for(signature, pitch or 0.0, roll, crop_row, others)
        return [self.run(self.load(path, crop_row), states) for path in inputs]
