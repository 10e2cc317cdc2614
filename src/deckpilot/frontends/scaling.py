"""How a model's input was made from pixels when it was trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.input_gain import SHRINKING, InputGain, input_gain
from deckpilot.frontends.inputs import put_after_input
from deckpilot.graph.onnx.file import (
    describe,
    is_integer_model,
    is_ours,
    signature_of,
    single_shape,
    split_inputs,
)

Numbers = float | Sequence[float] | str
_LARGEST_FRACTION = 2  # a mean or a deviation above this is in raw pixels


class ScalingWarning(UserWarning):
    """Calibration suggests that the model was trained on other values than it is given."""


@dataclass(frozen=True)
class InputScaling:
    """The model takes `(pixel * scale - mean) / std`. Each is one value, or one per channel.

    A `scale` of None was not stated, which will do only where the model settles it.
    """

    scale: float | Sequence[float] | None = 1.0
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0

    @classmethod
    def parsed(cls, scale: Numbers | None, mean: Numbers, std: Numbers) -> "InputScaling":
        return cls(
            None if scale is None else parse_numbers("--input-scale", scale),
            parse_numbers("--mean", mean),
            parse_numbers("--std", std),
        )

    @property
    def is_stated(self) -> bool:
        return self.scale is not None or bool(np.any(self.mean) or (np.ravel(self.std) != 1).any())

    @property
    def shrinks(self) -> bool:
        return bool(np.max(self.scale or 1) / np.min(self.std) <= SHRINKING)

    def on_pixels(self, model: ModelProto) -> ModelProto:
        """The model with this scaling in front, and marked as one that takes raw pixels."""
        gain, offset = self.gain_and_offset(signature_of(model).image_shape[0])
        changes = bool((gain != 1).any() or offset.any())
        if is_ours(model) and changes:
            kind = "an int8 model" if is_integer_model(model) else "this model"
            raise DeckpilotError(
                f"{kind} takes raw pixels; leave out --input-scale, --mean and --std"
            )
        if is_ours(model):
            return model
        own = signature_of(model).own_input
        if self.is_stated or not (own and own.dtype == "uint8"):
            self._check_against(input_gain(model), changes)
        scaled = self._scaled(model)
        describe(scaled, replace(signature_of(model), own_input=None))
        return scaled

    def in_front_of(self, model: ModelProto) -> ModelProto:
        """As `on_pixels`, with no question of whether a stated scale suits."""
        return self.on_pixels(model) if self.scale is None else self._scaled(model)

    def _scaled(self, model: ModelProto) -> ModelProto:
        image, _ = split_inputs(model)
        gain, offset = self.gain_and_offset(single_shape(image)[1])
        scaled, nodes, x = ModelProto(), [], image.name
        scaled.CopyFrom(model)
        if (gain != 1).any() or offset.any():
            for operator, values in (("Mul", gain), ("Sub", offset)):
                name = f"input_scaling/{operator}"
                constant = numpy_helper.from_array(values.astype(np.float32).reshape(1, -1, 1, 1))
                nodes.append(helper.make_node("Constant", [], [f"{name}/by"], value=constant))
                nodes.append(helper.make_node(operator, [x, f"{name}/by"], [name], name))
                x = name
            put_after_input(scaled, image.name, nodes)
        return scaled

    def gain_and_offset(self, channels: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each channel. The offset is subtracted."""
        given = 1 if self.scale is None else self.scale, self.mean, self.std
        scale, mean, std = (np.ravel(values).astype(float) for values in given)
        for name, values in (("input scale", scale), ("mean", mean), ("std", std)):
            if len(values) not in (1, channels):
                raise DeckpilotError(
                    f"the {name} has {len(values)} values and the image {channels} channel(s); "
                    "give one value, or one for each channel"
                )
            if not (np.abs(values) < 1e9).all() or (name != "mean" and values.min() < 1e-9):
                kind = "finite" if name == "mean" else "positive, finite"
                raise DeckpilotError(f"the {name} is {values.tolist()}; give {kind} numbers")
        return np.resize(scale / std, channels), np.resize(mean / std, channels)

    def _check_against(self, graph: InputGain, changes: bool) -> None:
        if graph.prepares_pixels and self.shrinks:
            raise DeckpilotError(
                "its graph scales raw pixels itself; leave out --input-scale, --mean and --std"
            )
        is_in_pixels = max(np.min(self.mean), np.min(self.std)) > _LARGEST_FRACTION
        if self.scale is None and not is_in_pixels and (changes or not graph.suits_pixels):
            raise DeckpilotError(
                "the model does not say how its pixels were scaled in training, and a wrong guess "
                "ruins every output; give --input-scale (in Python, input_scale or the scaled "
                "method): 1/255 for 0 to 1, "
                "as from ToTensor; 1/255 with --mean and --std after Normalize; 1/127.5 with "
                "--mean 1 for -1 to 1; or 1 for raw pixels"
            )


RAW_PIXELS, UNSTATED = InputScaling(), InputScaling(None)


def parse_numbers(option: str, text: Numbers) -> tuple[float, ...]:
    """Such as `1/255` or `0.485, 0.456, 0.406`."""
    if not isinstance(text, str):
        return tuple(np.ravel(text).astype(float).tolist())
    try:
        parts = [part.partition("/") for part in text.strip("[]() ").split(",")]
        return tuple(float(top) / (float(bottom) if bar else 1) for top, bar, bottom in parts)
    except (ValueError, ZeroDivisionError) as error:
        raise DeckpilotError(
            f"{option} is {text!r}; give a number such as 0.5 or 1/255, "
            "or one for each channel with commas between"
        ) from error
