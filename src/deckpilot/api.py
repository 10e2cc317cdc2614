"""The pipeline in a few lines of Python. docs/your-network.md has an example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from deckpilot.codegen.build import BuildOptions
from deckpilot.data.images import array_input, load_input
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.bench import Bench, Prediction
from deckpilot.evaluate.models import load_model
from deckpilot.evaluate.profile import LayerProfile, profile
from deckpilot.evaluate.quantizing import calibration_images
from deckpilot.firmware.build import build
from deckpilot.gap8.chip import L1_FREE_BYTES
from deckpilot.graph.onnx_file import is_integer_model, save_onnx, signature_of
from deckpilot.graph.onnx_read import network_from_onnx
from deckpilot.graph.onnx_write import network_to_onnx
from deckpilot.graph.session import Session
from deckpilot.graph.signature import Signature
from deckpilot.quantize.post_training import quantize
from deckpilot.quantize.scaling import InputScaling, Numbers

if TYPE_CHECKING:
    from torch import nn

FileName = str | PathLike[str]
Image = FileName | ArrayLike  # a file, or raw 0-255 pixels as (C, H, W), (H, W, C) or (H, W)


def load(
    source: "FileName | nn.Module",
    image_shape: tuple[int, int, int] | None = None,
    states: Sequence[str] = (),
) -> "Model":
    """Anything that the command line takes as MODEL, or a PyTorch module.

    A module needs its `image_shape`, as (channels, rows, columns), and the names of any `states`:
    its further inputs, each of shape (batch, 1).
    """
    if isinstance(source, str | PathLike):
        return Model(load_model(Path(source)))
    from deckpilot.train.export import module_to_onnx  # only this loads torch

    names = [states] if isinstance(states, str) else states
    return Model(module_to_onnx(source, image_shape, names))


@dataclass(frozen=True)
class Model:
    """A float or an int8 model."""

    onnx: ModelProto

    @property
    def signature(self) -> Signature:
        return signature_of(self.onnx)

    def scaled(
        self, input_scale: Numbers = 1.0, mean: Numbers = 0.0, std: Numbers = 1.0
    ) -> "Model":
        """A float model with its training's scaling in front, so that it runs on raw pixels."""
        return Model(InputScaling.parsed(input_scale, mean, std).on_pixels(self.onnx))

    def quantize(
        self,
        images: FileName | Sequence[Image] | NDArray[Any],
        input_scale: Numbers = 1.0,
        mean: Numbers = 0.0,
        std: Numbers = 1.0,
    ) -> "Model":
        """The int8 form, calibrated on a folder or on some images. It takes raw pixels.

        Give the scaling that the model was trained with: `(pixel * input_scale - mean) / std`.
        """
        if isinstance(images, str | PathLike):
            pixels = calibration_images(Path(images), self.signature.image_shape)
        else:
            pixels = np.array([_pixels(image, self.signature) for image in images], np.uint8)
        network = quantize(self.onnx, pixels, InputScaling.parsed(input_scale, mean, std))
        return Model(network_to_onnx(network))

    def build(self, folder: FileName, l1_limit: int = L1_FREE_BYTES) -> "Build":
        if not is_integer_model(self.onnx):
            raise DeckpilotError("the model is still float; call its quantize method first")
        _, reason = build(network_from_onnx(self.onnx), Path(folder), BuildOptions(l1_limit))
        return Build(Bench(Path(folder)), reason)

    def run(self, image: Image, **states: float) -> Prediction:
        """In onnxruntime. States go by name, in the model's own units."""
        signature = self.signature
        batch = _pixels(image, signature)[None], _states(states, signature)[None]
        return Prediction(Session(self.onnx).run(*batch)[0])

    def save(self, path: FileName) -> None:
        save_onnx(self.onnx, Path(path))


@dataclass(frozen=True)
class Build:
    bench: Bench
    no_image_because: str | None  # why the folder holds no aideck.img

    def run(self, image: Image, *, gvsoc: bool = False, **states: float) -> Prediction:
        """On the simulated GAP8. The result has `output` and `cycles`."""
        signature = self.bench.signature
        return self.bench.run(_pixels(image, signature), _states(states, signature), gvsoc=gvsoc)

    def profile(self) -> list[LayerProfile]:
        return profile(self.bench.folder)


def _pixels(image: Image, signature: Signature) -> NDArray[np.uint8]:
    if isinstance(image, str | PathLike):
        return load_input(Path(image), signature.image_shape)
    try:
        values = np.asarray(image)
    except ValueError as error:
        raise DeckpilotError("an image must be one array; leave out any label beside it") from error
    return array_input(values, signature.image_shape)


def _states(given: Mapping[str, float], signature: Signature) -> NDArray[np.float32]:
    names = [state.name for state in signature.states]
    if given.keys() != set(names) or not np.isfinite(list(given.values())).all():
        raise DeckpilotError(f"the model takes a finite value for each of {names}, and no others")
    return np.array([given[name] for name in names], np.float32)
