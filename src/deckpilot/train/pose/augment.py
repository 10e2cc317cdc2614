"""The paper's augmentation (exposure, gamma, dynamic range, blur, vignette, noise), and sharpening.

It works on whole batches, on whichever device holds them, with torch's random numbers.
"""

import torch
from torch import Tensor
from torch.nn import functional

from deckpilot.geometry import INPUT_SIZE

_SHARING_NOISE = 16  # images, since drawing it would otherwise cost more than all the rest


def augment(pixels: Tensor) -> Tensor:
    """Float images of 0..255 from (N, rows, columns) bytes.

    Each effect touches some of them, so that clean ones occur too.
    """
    (count, rows, columns), device = pixels.shape, pixels.device

    def uniform(low: float, high: float, images: int = count) -> Tensor:
        return torch.empty(images, 1, 1, device=device).uniform_(low, high)

    def sometimes(share: float, low: float, high: float, neutral: float = 0) -> Tensor:
        return torch.where(uniform(0, 1) < share, uniform(low, high), neutral)

    def falloff(length: int, strength: Tensor, wander: float) -> Tensor:
        offsets = torch.arange(length, device=device) - length / 2 - uniform(-wander, wander)
        return (-strength * (2 * offsets / INPUT_SIZE[1]) ** 2).exp()

    vignette = sometimes(0.3, 0, 1.4) ** 2
    exposure = 2 ** (sometimes(0.5, -0.8, 0.4) + vignette * uniform(0, 0.3))
    gamma = 2 ** sometimes(0.5, -0.6, 0.6)
    black, white = sometimes(0.35, -20, 45), sometimes(0.3, 170, 280, 255)
    images = pixels.float().mul_(1 / 255).add_(1e-9).log_().mul_(gamma).exp_()

    some = torch.randperm(count, device=device)[: round(0.35 * count)]
    images[some] = _spread(images[some], uniform(-0.15, 0.28, len(some)))
    images *= falloff(rows, vignette, 25).mT * exposure * (white - black)
    images = torch.addcmul(black, images, falloff(columns, vignette, 12), out=images)
    noise = torch.randn(_SHARING_NOISE, rows, columns, device=device)
    strength = sometimes(0.3, 0, 6)
    for first in range(0, count, len(noise)):
        part = slice(first, first + len(noise))
        images[part].addcmul_(noise[: count - first], strength[part])
    return images.clamp_(0, 255)


def _spread(images: Tensor, share: Tensor) -> Tensor:
    """Each pixel gives a `share` to its neighbours along each axis; a negative one sharpens."""
    wide = functional.pad(images, (1, 1, 1, 1), "replicate")
    wide = wide[:, 1:-1].lerp((wide[:, :-2] + wide[:, 2:]) / 2, 2 * share)
    return wide[..., 1:-1].lerp((wide[..., :-2] + wide[..., 2:]) / 2, 2 * share)
