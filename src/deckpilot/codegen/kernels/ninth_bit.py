"""A convolution of the image with some weights beyond int8, as TensorFlow 1's files have.

The network reads their channels twice, after padding the image. Here the patch holds just those
taps twice, which spares the copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.patch import PatchKernel
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.pixels import FILLED, Pixels
from deckpilot.graph.window import Padding

_LARGEST_WEIGHT = 255


@dataclass(frozen=True)
class NinthBitKernel(PatchKernel):
    OPERATORS: ClassVar[tuple[type[Operator], ...]] = (Channels, Conv)

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        twice, conv = site.layers
        if not site.reads_image or len(site.inputs) > 1 or conv.weights.shape[1] < len(twice.picks):
            return []
        shape = len(conv.weights), site.inputs[0].shape.channels, *conv.window.size
        weights = np.zeros(shape, np.int32)
        np.add.at(weights.swapaxes(0, 1), twice.picks, conv.weights.swapaxes(0, 1))
        if np.abs(weights).max() > _LARGEST_WEIGHT:
            return []
        whole = replace(conv, weights=weights, depthwise=False)
        return cls.blocks_that_fit(site._replace(layers=(whole,)))[:1]


@dataclass(frozen=True)
class PaddedNinthBitKernel(NinthBitKernel):
    OPERATORS = (Pixels, Channels, Conv)

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        (border, twice, conv), (channels, *sides) = site.layers, site.inputs[0].shape
        pads = []
        for picks, side in zip((border.rows, border.columns), sides, strict=True):
            before = int((picks != FILLED).argmax())
            pads.append((before, after := max(len(picks) - side - before, 0)))
            if picks.tolist() != [*[FILLED] * before, *range(side), *[FILLED] * after]:
                return []
        window = replace(conv.window, padding=Padding(*np.transpose(pads).ravel().tolist()))
        if (
            border.block != (1, 1)
            or any(conv.window.padding)
            or window.problem(site.inputs[0].shape)
        ):
            return []
        conv = replace(conv, window=window, fill=(border.fill,) * channels)
        return super().chosen(site._replace(layers=(twice, conv)))
