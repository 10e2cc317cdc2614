"""Running any model on image files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from deckpilot.data.images import load_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench, Image, Prediction, States
from deckpilot.evaluate.models import load_model
from deckpilot.graph.onnx_file import signature_of
from deckpilot.graph.session import Session
from deckpilot.graph.signature import PITCH


class Predictor:
    """A checkpoint or ONNX file on onnxruntime; a build on the simulator, or on GVSoC."""

    def __init__(self, path: Path, *, gvsoc: bool = False) -> None:
        self._path, self._gvsoc = path, gvsoc
        self._engine: Bench | Session
        if path.is_dir():
            self._engine = Bench(path)
            self.signature = self._engine.signature
        elif gvsoc:
            raise DeckpilotError(f"GVSoC runs builds, and {path} is not a build folder")
        else:
            model = load_model(path)
            self.signature = signature_of(model)
            with naming(path):
                self._engine = Session(model)

    def run(self, image: Image, states: States) -> Prediction:
        with naming(self._path):
            if isinstance(self._engine, Bench):
                return self._engine.run(image, states, gvsoc=self._gvsoc)
            output = self._engine.run(image[None], states[None])[0]
            if not np.isfinite(output).all():
                raise DeckpilotError("its outputs are NaN or infinite; check its weights")
            return Prediction(output)

    def predict(self, inputs: Sequence[Path], states: Mapping[str, float]) -> list[Prediction]:
        """`states` are in the model's units, by name."""
        vector = self._state_vector(states)
        return [self.run(load_input(path, self.signature.image_shape), vector) for path in inputs]

    def _state_vector(self, states: Mapping[str, float]) -> States:
        for name in states.keys() - {state.name for state in self.signature.states}:
            raise DeckpilotError(f"{self._path} has no state input called {name!r}")
        for state in self.signature.states:
            if state.name not in states:
                option = "--pitch DEGREES" if state == PITCH else "--state NAME=VALUE"
                raise DeckpilotError(
                    f"{self._path} takes {state.name!r} as an input; give it with {option}"
                )
            if not math.isfinite(states[state.name]):
                raise DeckpilotError(f"{state.name!r} must be a finite number")
        return np.array([states[state.name] for state in self.signature.states], np.float32)
