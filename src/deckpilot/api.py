"""The pipeline in a few lines of Python. docs/your-network.md has an example."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from deckpilot.choices import Camera, View
from deckpilot.codegen.build import BuildOptions
from deckpilot.codegen.manifest import camera_of
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.bench import Bench, RunResult
from deckpilot.evaluate.feeding import Feed, feed_of
from deckpilot.evaluate.models import load_model, output_scaling, refuse_own_source, save_model
from deckpilot.evaluate.notices import GreyReport, grey_report
from deckpilot.evaluate.predict import Runner
from deckpilot.evaluate.profile import LayerProfile, profile
from deckpilot.evaluate.quantizing import calibration_images
from deckpilot.firmware.build import build
from deckpilot.frontends.files import adopted
from deckpilot.frontends.quantised import refuse_foreign_integers
from deckpilot.frontends.scaling import InputScaling, Numbers, ScalingWarning
from deckpilot.gap8.chip import L1_FREE_BYTES
from deckpilot.graph.onnx.file import (
    is_integer_model,
    signature_of,
    with_view,
)
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.signature import Signature
from deckpilot.quantize.checked import fed_signature, quantize_checked
from deckpilot.quantize.post_training import OutputError

if TYPE_CHECKING:
    from torch import nn

_Choice = TypeVar("_Choice", bound=StrEnum)
FileName = str | PathLike[str]
# A file; raw 0-255 pixels as (C, H, W), (H, W, C) or (H, W); or a model's own tensors, by name.
Image = FileName | ArrayLike | Mapping[str, ArrayLike]


def load(
    source: "FileName | nn.Module",
    image_shape: tuple[int, int, int] | None = None,
    states: Sequence[str] = (),
    *,
    view: str | None = None,
    output_scale: Numbers | None = None,
    output_bias: Numbers | None = None,
    input_scale: Numbers | None = None,
    mean: Numbers = 0.0,
    std: Numbers = 1.0,
) -> "Model":
    """Anything that the command line takes as MODEL, or a PyTorch module.

    A module needs its `image_shape`, as (channels, rows, columns), and the names of any `states`:
    its further inputs, each of shape (batch, 1). The other arguments are the command line's.
    """
    seen, outputs = _choice(View, view), output_scaling(output_scale, output_bias)
    scaling, path = InputScaling.parsed(input_scale, mean, std), None
    if isinstance(source, str | PathLike):
        model, path = load_model(Path(source), seen, outputs, scaling), Path(source).absolute()
    elif outputs:
        raise DeckpilotError("only NEMO's files take an output scale; leave it out")
    else:
        from deckpilot.train.export import module_to_onnx  # only this loads torch

        names = [states] if isinstance(states, str) else states
        model = with_view(adopted(module_to_onnx(source, image_shape, names), scaling, None), seen)
    is_scaled = scaling.is_stated and not is_integer_model(model)
    return Model(scaling.on_pixels(model) if is_scaled else model, path, camera=camera_of(path))


@dataclass(frozen=True)
class Model:
    """A float or an int8 model."""

    onnx: ModelProto = field(repr=False)
    source: Path | None = None  # the file that it comes from, which `save` spares
    errors: tuple[OutputError, ...] = ()  # what `quantize` cost, on images that it did not use
    camera: Camera | None = None  # of the build folder that it comes from

    @property
    def signature(self) -> Signature:
        return signature_of(self.onnx)

    def scaled(
        self, input_scale: Numbers = 1.0, mean: Numbers = 0.0, std: Numbers = 1.0
    ) -> "Model":
        """A float model with its training's scaling in front, so that it runs on raw pixels."""
        return Model(InputScaling.parsed(input_scale, mean, std).on_pixels(self.onnx), self.source)

    def quantize(
        self,
        images: FileName | Sequence[Image] | NDArray[Any],
        input_scale: Numbers | None = None,
        mean: Numbers = 0.0,
        std: Numbers = 1.0,
        *,
        view: str | None = None,
        narrow: bool = False,
    ) -> "Model":
        """The int8 form, calibrated on a folder or on some images. It takes raw pixels.

        Give the scaling that the model was trained with: `(pixel * input_scale - mean) / std`.
        """
        model = with_view(self.onnx, _choice(View, view))
        scaling = InputScaling.parsed(input_scale, mean, std)
        signature = fed_signature(model, scaling)
        if isinstance(images, str | PathLike):
            pixels = calibration_images(Path(images), signature)
        else:
            pixels = np.array([_feed(image, signature).image for image in images])
        network, result = quantize_checked(model, pixels, scaling, widen=not narrow)
        for doubt in result.warnings:
            warnings.warn(doubt, ScalingWarning, stacklevel=2)
        return Model(network_to_onnx(network), self.source, result.errors)

    def build(
        self,
        folder: FileName,
        l1_limit: int = L1_FREE_BYTES,
        *,
        l2_limit: int = BuildOptions.l2_limit,
        view: str | None = None,
        camera: str | None = None,
    ) -> "Build":
        if not is_integer_model(self.onnx):
            refuse_foreign_integers(self.onnx)
            raise DeckpilotError("the model is still float; call its quantize method first")
        network = network_from_onnx(with_view(self.onnx, _choice(View, view)))
        manifest, reason = build(
            network,
            Path(folder),
            BuildOptions(l1_limit, l2_limit=l2_limit),
            _choice(Camera, camera) or self.camera,
        )
        grey = grey_report(network) if manifest.sees_grey else None
        return Build(Bench(Path(folder)), reason, grey)

    def run(self, image: Image, **states: float) -> RunResult:
        """In onnxruntime. States go by name, in the model's own units."""
        signature = self._runner.signature
        feed = _feed(image, signature)
        return self._runner.run(feed.image, _states(states | feed.states, signature))

    def save(self, path: FileName) -> None:
        if self.source:
            refuse_own_source(Path(path), self.source)
        save_model(self.onnx, Path(path))

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.onnx)


@dataclass(frozen=True)
class Build:
    bench: Bench
    no_image_because: str | None  # why the folder holds no aideck.img
    grey: GreyReport | None = None  # what the grey camera does to a colour model

    def run(self, image: Image, *, gvsoc: bool = False, **states: float) -> RunResult:
        """On the simulated GAP8. The result has `output` and `cycles`."""
        signature = self.bench.signature
        feed = _feed(image, signature, self.bench.manifest.camera)
        return self.bench.run(feed.image, _states(states | feed.states, signature), gvsoc=gvsoc)

    def profile(self) -> list[LayerProfile]:
        return profile(self.bench.folder)


def _choice(kind: type[_Choice], text: str | None) -> _Choice | None:
    if text is not None and text not in list(kind):
        raise DeckpilotError(f"the {kind.__name__.lower()} is {text!r}; give {' or '.join(kind)}")
    return None if text is None else kind(text)


def _feed(image: Image, signature: Signature, camera: Camera | None = None) -> Feed:
    try:
        if isinstance(image, Mapping):
            return feed_of(
                {key: np.asarray(part) for key, part in image.items()},
                signature,
                camera=camera,
            )
        source = Path(image) if isinstance(image, str | PathLike) else np.asarray(image)
    except ValueError as error:
        raise DeckpilotError("an image must be one array; leave out any label beside it") from error
    return feed_of(source, signature, camera=camera)


def _states(given: Mapping[str, float], signature: Signature) -> NDArray[np.float32]:
    names = [state.name for state in signature.states]
    if given.keys() != set(names) or not np.isfinite(list(given.values())).all():
        raise DeckpilotError(f"the model takes a finite value for each of {names}, and no others")
    return np.array([given[name] for name in names], np.float32)
