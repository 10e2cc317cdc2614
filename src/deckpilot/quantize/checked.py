"""Quantising as users get it: tried on other images, and refused if it ruins the model."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.scaling import InputScaling, ScalingWarning
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import is_ours, signature_of
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.signature import Signature
from deckpilot.graph.tensor import ACTIVATION_MAX
from deckpilot.quantize.calibration import calibrate, vary
from deckpilot.quantize.features import are_features, on_bytes
from deckpilot.quantize.finetune_result import Comparison
from deckpilot.quantize.grey import grey_effect
from deckpilot.quantize.post_training import (
    OutputError,
    as_bytes,
    check_images,
    measure_error,
    quantize_calibrated,
    read_float_graph,
    swept_states,
)
from deckpilot.quantize.probes import probe_images

Images = NDArray[Any]  # bytes, which are unrounded floats if they stand for features

# Two of 16 runs of neighbouring images are held back: a frame is nearly a copy of the next.
_RUNS, _HELD_RUNS = 16, (3, 11)
_ALTERED_IMAGES, _GREY_IMAGES = 32, 128
# An output is ruined if its usual error is this share of its spread, which leaves an R² below 0.8,
# unless that error is next to nothing beside the outputs' size.
_RUINOUS_ERROR, _NEGLIGIBLE_ERROR, _FLOAT_NOISE = 0.3, 0.01, 1e-7
_USUAL_SHARE = 0.85  # of the images: on a few, a model that chooses may rightly choose otherwise
_RUINOUS_SHARE = 0.25  # of the outputs
# Signs of a needless input scale: no output's spread reaches this share of the outputs' size, and
# a swing from black to white moves a typical channel of the first layer by less than that.
_LEAST_SPREAD, _LEAST_REACH = 0.1, 0.25
_NEARLY_CONSTANT = (
    "with this input scale its outputs are nearly constant; "
    "if it was trained on raw pixels, give --input-scale 1"
)


@dataclass(frozen=True)
class QuantizeResult:
    images: int
    errors: tuple[OutputError, ...]  # on images that took no part in calibration
    finetuning: Comparison | None
    warnings: tuple[str, ...]
    held_back: int  # of `images`; if there are none, altered copies of the others stand in
    widened: bool  # made-up pictures joined both the calibration and the test


def fed_signature(model: ModelProto, scaling: InputScaling) -> Signature:
    """What calibration inputs must suit. A stated scaling says that they are pictures."""
    return signature_of(scaling.on_pixels(model) if scaling.is_stated or is_ours(model) else model)


def quantize_checked(
    model: ModelProto,
    inputs: Images,
    scaling: InputScaling,
    *,
    finetune: bool = False,
    widen: bool = True,
) -> tuple[Network, QuantizeResult]:
    """`inputs` are pictures of bytes, or the values that another tool's model takes."""
    read_float_graph(model)  # a model that cannot be quantised needs no question of its scale
    signature = fed_signature(model, scaling)
    check_images(inputs, signature)
    if signature.own_input and are_features(inputs, signature):
        if finetune:
            raise DeckpilotError("fine-tuning is for pictures; leave out --finetune")
        model, inputs = on_bytes(model, inputs)
    else:
        model, inputs = scaling.on_pixels(model), as_bytes(inputs)
    return _Quantizer(model, scaling.shrinks).quantize(inputs, finetune=finetune, widen=widen)


class _Quantizer:
    def __init__(self, model: ModelProto, is_shrunk: bool) -> None:
        self._model = model
        self._float = read_float_graph(self._model)
        self.signature = self._float.signature
        # An untrained network's outputs hardly vary either, so that alone is only a doubt.
        self._is_flat = is_shrunk and self._hardly_varies()
        if self._is_flat and _reach(self._float) < _LEAST_REACH:
            raise DeckpilotError(_NEARLY_CONSTANT)

    def _hardly_varies(self) -> bool:
        probes = probe_images(_ALTERED_IMAGES, self.signature.image_shape)
        states = swept_states(self.signature, 1).repeat(len(probes), axis=0)
        outputs = Session(self._model).run(probes, states).astype(np.float64)
        return bool(outputs.std(axis=0).max() <= _LEAST_SPREAD * np.sqrt(np.mean(outputs**2)))

    def quantize(
        self, images: Images, *, finetune: bool = False, widen: bool = True
    ) -> tuple[Network, QuantizeResult]:
        runs = np.arange(len(images)) * _RUNS // len(images)
        is_held = np.isin(runs, _HELD_RUNS) & (len(images) >= _RUNS)
        used, held = images[~is_held], images[is_held]
        calibration, comparison = calibrate(self._float, used, widen), None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ScalingWarning)
            network = quantize_calibrated(calibration)
        doubts = tuple(str(found.message) for found in caught if found.category is ScalingWarning)
        doubts += (_NEARLY_CONSTANT,) * self._is_flat
        if finetune:
            from deckpilot.quantize import finetune as finetuning  # only this loads torch

            network, comparison = finetuning.finetune(self._model, used, plain=network)

        # Altered copies give the outputs a spread even if the camera stood still.
        altered = held if len(held) else used
        altered = _altered(altered) if self.signature.takes_pictures else altered
        self._refuse_if_ruined(
            network, np.concatenate([held, altered]), calibration.is_widened, doubts
        )
        tested = held if len(held) else altered
        if calibration.is_widened:
            probes = probe_images(len(tested), self.signature.image_shape, seed=1)
            tested = np.concatenate([tested, probes])
        errors = measure_error(self._model, network, tested)
        effect = grey_effect(network, images[:: -(-len(images) // _GREY_IMAGES)])
        result = QuantizeResult(
            len(images), errors, comparison, doubts, len(held), calibration.is_widened
        )
        return replace(network, grey_effect=effect), result

    def _refuse_if_ruined(
        self, network: Network, images: Images, are_dull: bool, doubts: tuple[str, ...]
    ) -> None:
        states = swept_states(self.signature, len(images))
        exact = Session(self._model).run(images, states).astype(np.float64)
        if not np.isfinite(exact).all():
            raise DeckpilotError("its outputs are NaN or infinite; check its weights and scale")
        errors = np.abs(
            exact - Session(network_to_onnx(network), is_quick=True).run(as_bytes(images), states)
        )
        usual = np.sort(errors, axis=0)[: round(_USUAL_SHARE * len(images))].mean(axis=0)
        spread, size = exact.std(axis=0), np.sqrt(np.mean(exact**2))
        limit = np.maximum(_RUINOUS_ERROR * spread, _NEGLIGIBLE_ERROR * size + _FLOAT_NOISE)
        if np.mean(~(usual <= limit)) < _RUINOUS_SHARE:
            return
        worst = int(np.argmax(usual / limit))
        remedy = (
            "the calibration images are far darker or flatter than ordinary pictures; record "
            "others, or give --narrow if the model will never see more contrast"
            if are_dull
            else "check --input-scale, and calibrate on varied images like those of its training"
        )
        raise DeckpilotError(
            f"quantising ruins output {self.signature.outputs[worst].name!r}, which is usually off "
            f"by {usual[worst]:.3g} and varies by {spread[worst]:.3g}; {next(iter(doubts), remedy)}"
        )


def _altered(images: Images) -> Images:
    random = np.random.default_rng(1)
    chosen = np.arange(_ALTERED_IMAGES) * len(images) // _ALTERED_IMAGES
    return np.stack([vary(images[index], random) for index in chosen])


def _reach(network: Network) -> float:
    layer = network.layers[0]
    if not isinstance(layer, Conv | Head):
        return np.inf
    weights = layer.real_weights if isinstance(layer, Conv) else layer.weights
    return float(ACTIVATION_MAX * np.median(np.abs(weights).reshape(len(weights), -1).sum(axis=1)))
