"""The paper's three networks. At width 1 they have its layers and its numbers of parameters.

All take 0-255 pixels and heights in metres, NCHW.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

Inputs = Literal["rgb", "heights", "both"]
CHANNELS: dict[Inputs, slice] = {"rgb": slice(0, 3), "heights": slice(3, 4), "both": slice(0, 4)}
TYPICAL_HEIGHT = 10.0  # metres
CROP_STEP, MIN_CROP = 16, 64  # the U-Net pools four times, the pose network five times
_MIN_CHANNELS = 8
_TYPICAL_SCALE, _SCALE_SPREAD = 0.6, 0.25  # pixels per metre


@dataclass(frozen=True)
class Design:
    width: float = 1.0
    crop: int = 256  # pixels; what the network is trained on, and so the size of its tiles
    reduction: int = 1  # images are shrunk by this factor first
    inputs: Inputs = "both"  # of the pose network
    circular: bool = False  # the pose network gives a sine and a cosine, not the angle itself
    # 3x3 kernels, and 2x2 pixels folded into channels in place of the finest level: about a third
    # of the work, with no detail lost.
    light: bool = False

    @property
    def kernel(self) -> int:
        return 3 if self.light else 5

    @property
    def fold(self) -> int:
        return 2 if self.light else 1

    def channels(self, *full: int) -> list[int]:
        return [max(round(count * self.width), _MIN_CHANNELS) for count in full]


class GeoposeNet(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design


class Autoencoder(GeoposeNet):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        wide, narrow, code = design.channels(64, 16, 512)
        side = design.crop // 8
        self.encoder = nn.Sequential()
        for before, after in pairwise((3, wide, narrow, narrow)):
            self.encoder.extend([nn.Conv2d(before, after, 3, padding=1), nn.ReLU()])
            self.encoder.append(nn.MaxPool2d(2))
        self.encoder.extend([nn.Flatten(), nn.Linear(narrow * side**2, code)])
        self.decoder = nn.Sequential(
            nn.Linear(code, narrow * side**2), nn.Unflatten(1, (narrow, side, side))
        )
        for before, after in pairwise((narrow, narrow, narrow, wide)):
            self.decoder.extend([nn.Conv2d(before, after, 3, padding=1), nn.ReLU()])
            self.decoder.append(nn.Upsample(scale_factor=2))
        self.decoder.extend(_live_output(nn.Conv2d(wide, 3, 3, padding=1)))

    def encode(self, rgb: Tensor) -> Tensor:
        codes: Tensor = self.encoder(_centred(rgb))
        return codes

    def forward(self, rgb: Tensor) -> Tensor:
        decoded: Tensor = self.decoder(self.encode(rgb))
        return 255 * decoded.float()


class HeightNetwork(GeoposeNet):
    """The U-Net."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        *levels, last = design.channels(32, 64, 128, 256, 512, 16)
        if design.light:
            levels, last = levels[1:], levels[1]
        pixels, kernel = design.fold**2, design.kernel
        self.down = nn.ModuleList(
            _convs(kernel, a, b, b) for a, b in pairwise((3 * pixels, *levels))
        )
        rising = list(pairwise(reversed(levels)))
        enlarging = (2, 2, 0, 0) if design.light else (5, 2, 2, 1)  # size, stride and paddings
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, *enlarging) for a, b in rising)
        outputs = [*levels[-2:0:-1], last]
        self.up = nn.ModuleList(
            _convs(kernel, 2 * b, b, out) for (_, b), out in zip(rising, outputs, strict=True)
        )
        self.output = _live_output(nn.Conv2d(last, pixels, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        skips = [self.down[0](_folded(_centred(rgb), self.design.fold))]
        for convs in self.down[1:]:
            skips.append(convs(nn.functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for enlarge, convs in zip(self.enlarge, self.up, strict=True):
            features = convs(torch.cat([enlarge(features), skips.pop()], 1))
        heights = nn.functional.pixel_shuffle(self.output(features), self.design.fold)
        return TYPICAL_HEIGHT * heights.float()


class PoseNetwork(GeoposeNet):
    """From RGB and heights, of which it reads `design.inputs`, to (scale, angle) or, if circular,
    to (scale, sine, cosine). The scale is in pixels per metre of the image that it is given.
    """

    stretch: Tensor  # a gain and an offset for the scale, set after training

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.register_buffer("stretch", torch.tensor([1.0, 0.0]))
        a, b, c, d = design.channels(32, 64, 128, 256)
        first, side = len(range(4)[CHANNELS[design.inputs]]) * design.fold**2, design.crop
        fine = [(first, b, b)] if design.light else [(first, a, a), (a, b, b)]
        self.layers = nn.Sequential()
        for block in (*fine, (b, c, c), (c, d), (d, d)):
            self.layers.extend([_convs(design.kernel, *block), nn.MaxPool2d(3, 2)])
            side = (side - 1) // 2
        if design.circular:
            # A lean looks the same anywhere in the image, so positions are averaged away.
            self.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(d)])
            self.layers.append(nn.Linear(d, 3))
        else:
            self.layers.append(nn.Flatten())
            for before, after in pairwise((d * side**2, 300, 150, 50, 16, 8)):
                self.layers.extend([nn.Linear(before, after), nn.ReLU()])
            self.layers.extend(_live_output(nn.Linear(8, 2)))

    def forward(self, planes: Tensor) -> Tensor:
        planes = torch.cat([_centred(planes[:, :3]), planes[:, 3:] / TYPICAL_HEIGHT], 1)
        chosen = planes[:, CHANNELS[self.design.inputs]]
        outputs = self.layers(_folded(chosen, self.design.fold)).float()
        raw = outputs[:, :1]
        # The paper regresses pixels per decametre of the image as it was before shrinking.
        scale = _TYPICAL_SCALE + _SCALE_SPREAD * raw if self.design.circular else raw / 10
        gain, offset = self.stretch
        return torch.cat([gain * scale / self.design.reduction + offset, outputs[:, 1:]], 1)


def _centred(rgb: Tensor) -> Tensor:
    return (rgb - 110.0) / 50.0


def _folded(planes: Tensor, fold: int) -> Tensor:
    return nn.functional.pixel_unshuffle(planes, fold).contiguous(memory_format=torch.channels_last)


def _convs(kernel: int, *channels: int) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in pairwise(channels):
        layers.append(nn.Conv2d(before, after, kernel, padding=kernel // 2))
        layers.extend([nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
    return layers


def _live_output(layer: nn.Conv2d | nn.Linear) -> nn.Sequential:
    """The paper ends each network in a ReLU, which never learns if it starts below zero."""
    assert layer.bias is not None
    nn.init.constant_(layer.bias, 0.5)
    return nn.Sequential(layer, nn.ReLU())
