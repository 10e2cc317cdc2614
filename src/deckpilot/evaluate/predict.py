"""Running any model on image files."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.choices import View
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench, Image, RunResult, States
from deckpilot.evaluate.feeding import Feed, feed_of
from deckpilot.evaluate.models import load_model
from deckpilot.frontends.nemo import OutputScaling
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.geometry import CENTRE_CROP_ROW, LAST_CROP_ROW, POSE_INPUT_SIZES
from deckpilot.graph.onnx.file import is_integer_model, is_ours, signature_of
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.signature import ATTITUDE, PITCH
from deckpilot.graph.states import states_for


class Runner:
    """A model in onnxruntime. Another tool's float one takes bytes only if their scale is known."""

    def __init__(self, model: ModelProto, scaling: InputScaling = UNSTATED) -> None:
        # An integer model has taken in its scaling when it was read.
        self._model, self._scaling = model, UNSTATED if is_integer_model(model) else scaling
        self.signature = signature_of(model)
        if scaling.is_stated or is_ours(model):
            self.signature = self._on_bytes.signature

    @cached_property
    def _on_bytes(self) -> Session:
        return Session(self._scaling.on_pixels(self._model), is_quick=True)

    @cached_property
    def _on_own_values(self) -> Session:
        return Session(self._model)

    def run(self, image: NDArray[Any], states: States) -> RunResult:
        session = self._on_bytes if image.dtype == np.uint8 else self._on_own_values
        output = session.run(image[None], states[None])[0]
        if not np.isfinite(output).all():
            raise DeckpilotError("its outputs are NaN or infinite; check its weights")
        return RunResult(output)


class Predictor:
    """A checkpoint or ONNX file on onnxruntime; a build on the simulator, or on GVSoC."""

    def __init__(
        self,
        path: str | Path,
        *,
        gvsoc: bool = False,
        scaling: InputScaling = UNSTATED,
        view: View | None = None,
        outputs: OutputScaling | None = None,
    ) -> None:
        self.path = path = Path(path)
        self._gvsoc = gvsoc
        self._engine: Bench | Runner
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
            model = load_model(path, view, outputs, scaling)
            with naming(path):
                self._engine = Runner(model, scaling)
        self.signature = self._engine.signature

    def load(self, path: Path, crop_row: int = CENTRE_CROP_ROW) -> Feed:
        camera = self._engine.manifest.camera if isinstance(self._engine, Bench) else None
        return feed_of(path, self.signature, crop_row, camera)

    def run(self, image: Image, states: States) -> RunResult:
        with naming(self.path):
            if isinstance(self._engine, Bench):
                return self._engine.run(image, states, gvsoc=self._gvsoc)
            return self._engine.run(image, states)

    def predict(
        self,
        inputs: Sequence[Path],
        pitch: float | None = None,
        roll: float = 0.0,
        crop_row: int = CENTRE_CROP_ROW,
        others: Mapping[str, float] | None = None,
    ) -> list[RunResult]:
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
        predictions = []
        for image, given in (self.load(path, crop_row) for path in inputs):
            with naming(self.path):
                states = states_for(signature, pitch or 0.0, roll, crop_row, others | given)
            predictions.append(self.run(image, states))
        return predictions
