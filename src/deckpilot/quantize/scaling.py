"""How a model's input was made from pixels when it was trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx_file import is_integer_model, single_shape, split_inputs

Numbers = float | Sequence[float] | str


class ScalingWarning(UserWarning):
    """Calibration suggests that the model was trained on other values than it is given."""


@dataclass(frozen=True)
class InputScaling:
    """The model takes `(pixel * scale - mean) / std`. Each is one value, or one per channel."""

    scale: float | Sequence[float] = 1.0
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0

    @classmethod
    def parsed(cls, scale: Numbers, mean: Numbers, std: Numbers) -> "InputScaling":
        given = {"--input-scale": scale, "--mean": mean, "--std": std}
        return cls(*(parse_numbers(k, v) if isinstance(v, str) else v for k, v in given.items()))

    def on_pixels(self, model: ModelProto) -> ModelProto:
        """The model with this scaling in front, so that it takes raw pixels."""
        image, _ = split_inputs(model)
        channels = single_shape(image)[1]
        scale, mean, std = (np.ravel(v).astype(float) for v in (self.scale, self.mean, self.std))
        for name, values in (("input scale", scale), ("mean", mean), ("std", std)):
            if len(values) not in (1, channels):
                raise DeckpilotError(
                    f"the {name} has {len(values)} values and the image {channels} channel(s); "
                    "give one value, or one for each channel"
                )
            if not (np.abs(values) < 1e9).all() or (name != "mean" and values.min() < 1e-9):
                kind = "finite" if name == "mean" else "positive, finite"
                raise DeckpilotError(f"the {name} is {values.tolist()}; give {kind} numbers")
        if (scale == std).all() and not mean.any():
            return model
        if is_integer_model(model):
            raise DeckpilotError("an int8 model takes raw pixels; leave out the input's scaling")
        scaled, nodes, x = ModelProto(), [], image.name
        scaled.CopyFrom(model)
        for operator, values in (("Mul", scale / std), ("Sub", mean / std)):
            name = f"input_scaling/{operator}"
            constant = numpy_helper.from_array(values.astype(np.float32).reshape(1, -1, 1, 1))
            nodes.append(helper.make_node("Constant", [], [f"{name}/by"], value=constant))
            nodes.append(helper.make_node(operator, [x, f"{name}/by"], [name], name))
            x = name
        for node in scaled.graph.node:
            node.input[:] = [x if name == image.name else name for name in node.input]
        for node in reversed(nodes):
            scaled.graph.node.insert(0, node)
        return scaled


RAW_PIXELS = InputScaling()


def parse_numbers(option: str, text: str) -> tuple[float, ...]:
    """Such as `1/255` or `0.485, 0.456, 0.406`."""
    try:
        parts = [part.partition("/") for part in text.strip("[]() ").split(",")]
        return tuple(float(top) / (float(bottom) if bar else 1) for top, bar, bottom in parts)
    except (ValueError, ZeroDivisionError) as error:
        raise DeckpilotError(
            f"{option} is {text!r}; give a number such as 0.5 or 1/255, "
            "or one for each channel with commas between"
        ) from error
