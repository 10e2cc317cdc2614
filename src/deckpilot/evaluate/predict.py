"""Running any model on image files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from deckpilot.data.images import load_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench, Image, Prediction, States
from deckpilot.evaluate.models import load_model
from deckpilot.geometry import CENTRE_CROP_ROW, LAST_CROP_ROW
from deckpilot.graph.onnx_file import is_ours, signature_of
from deckpilot.graph.session import Session
from deckpilot.graph.signature import ATTITUDE, PITCH
from deckpilot.graph.states import states_for
from deckpilot.quantize.scaling import RAW_PIXELS, InputScaling


class Predictor:
    """A checkpoint or ONNX file on onnxruntime; a build on the simulator, or on GVSoC."""

    def __init__(
        self, path: Path, *, gvsoc: bool = False, scaling: InputScaling = RAW_PIXELS
    ) -> None:
        self._path, self._gvsoc = path, gvsoc
        self.is_foreign = False  # another tool's float file does not say how it wants its pixels
        self._engine: Bench | Session
        if path.is_dir():
            self._engine = Bench(path)
            self.signature = self._engine.signature
            scaling.on_pixels(self._engine.model)  # refuses any
        elif gvsoc:
            raise DeckpilotError(f"GVSoC runs builds, and {path} is not a build folder")
        else:
            model = load_model(path)
            self.signature = signature_of(model)
            self.is_foreign = not is_ours(model)
            with naming(path):
                self._engine = Session(scaling.on_pixels(model))

    def run(self, image: Image, states: States) -> Prediction:
        with naming(self._path):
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
            raise DeckpilotError(f"{self._path} takes the pitch; give it with --pitch DEGREES")
        if not (abs(pitch or 0) <= math.pi / 2 and abs(roll) <= math.pi / 2):
            raise DeckpilotError("pitch and roll must be between -90 and 90 degrees")
        if not 0 <= crop_row <= LAST_CROP_ROW:
            raise DeckpilotError(f"the crop row must be 0 to {LAST_CROP_ROW}")
        for name in others.keys() - {
            state.name for state in signature.states if state not in ATTITUDE
        }:
            raise DeckpilotError(f"{self._path} has no further state input called {name!r}")
        with naming(self._path):
            states = states_for(signature, pitch or 0.0, roll, crop_row, others)
        return [
            self.run(load_input(path, signature.image_shape, crop_row), states) for path in inputs
        ]
