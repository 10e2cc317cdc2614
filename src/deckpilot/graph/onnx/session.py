"""Running an ONNX model, float or integer, in onnxruntime."""

import math

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.file import (
    FATAL_ONLY,
    is_integer_model,
    one_line,
    signature_of,
    single_shape,
    split_inputs,
)
from deckpilot.graph.onnx.floats import in_floats


class Session:
    def __init__(self, model: ModelProto, *, is_quick: bool = False) -> None:
        """A quick one runs an integer model in float operators, with equal results."""
        if is_quick and is_integer_model(model):
            model = in_floats(model)
        self.signature = signature_of(model)
        image, states = split_inputs(model)
        self._image = image.name
        self._states = {state.name: single_shape(state) for state in states}
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = 1  # these networks are too small to gain from more
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's exceptions have no base of their own
            raise _refusal(error) from error

    def run(self, images: NDArray[np.uint8], states: NDArray[np.float32]) -> NDArray[np.float32]:
        """Outputs (N, outputs) for images (N, C, H, W) and states (N, states)."""
        if states.shape != (len(images), len(self.signature.states)):
            names = ", ".join(repr(state.name) for state in self.signature.states) or "no state"
            raise DeckpilotError(
                f"the model takes {names} with each image, "
                f"but got states of shape {states.shape} for {len(images)} images"
            )
        outputs = np.empty((len(images), len(self.signature.outputs)), np.float32)
        # One at a time: memory stays flat, and many files fix the batch size at 1.
        for image, state, output in zip(images, states.astype(np.float32), outputs, strict=True):
            feed = {self._image: image[None].astype(np.float32)}
            start = 0
            for name, shape in self._states.items():
                feed[name] = state[start : start + math.prod(shape)].reshape(shape)
                start += math.prod(shape)
            try:
                np.concatenate(self._session.run(None, feed), axis=None, out=output)
            except Exception as error:
                raise _refusal(error) from error
        return outputs


def _refusal(error: Exception) -> DeckpilotError:
    return DeckpilotError(f"onnxruntime cannot run the model ({one_line(error)}); export it again")
