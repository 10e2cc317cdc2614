"""The paper's augmentation: exposure, gamma, dynamic range, noise, blur, vignette, mirroring."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import Floats, compiled

_BLUR_REACH = 2
_NOISE_VALUES = 2**18


def augment(
    crops: NDArray[np.uint8], mirrored: NDArray[np.bool_], random: np.random.Generator
) -> Floats:
    """Float images of 0..255. Each effect touches some of them, so that clean ones occur too."""
    count, rows, columns = crops.shape

    def sometimes(share: float, low: float, high: float, neutral: float = 0) -> Floats:
        values = np.where(random.random(count) < share, random.uniform(low, high, count), neutral)
        return values[:, None].astype(np.float32)

    def falloff(length: int, strength: Floats, wander: float) -> Floats:
        offsets = np.arange(length, dtype=np.float32) - length / 2 - sometimes(1, -wander, wander)
        return np.asarray(np.exp(-strength * (2 * offsets / columns) ** 2))

    vignette = sometimes(0.4, 0, 1.6) ** 2
    exposure = 2 ** (sometimes(0.6, -0.9, 0.7) + vignette * sometimes(1, 0, 0.5))
    gamma = 2 ** sometimes(0.5, -0.6, 0.6)
    black, white = sometimes(0.4, -45, 45), sometimes(0.3, 170, 300, 255)
    levels = np.linspace(0, 1, 256, dtype=np.float32) ** gamma * exposure * (white - black)
    reach = np.arange(-_BLUR_REACH, _BLUR_REACH + 1, dtype=np.float32)
    taps = np.exp(-0.5 * (reach / sometimes(0.35, 0.4, 1.3, 0.1)) ** 2)
    noise = np.hstack([sometimes(0.4, 0, 8), sometimes(1, 0, _NOISE_VALUES - 2 * rows * columns)])
    return _apply(
        crops,
        mirrored,
        levels,
        taps / taps.sum(axis=1, keepdims=True),
        (falloff(rows, vignette, 25), falloff(columns, vignette, 12)),
        np.hstack([black, noise]),
        _noise_values(),
    )


@cache
def _noise_values() -> Floats:
    """Each image reads from a random start; drawing fresh noise would cost more than the rest."""
    return np.random.default_rng(0).standard_normal(_NOISE_VALUES, np.float32)


@compiled
def _apply(
    crops: NDArray[np.uint8],
    mirrored: NDArray[np.bool_],
    levels: Floats,
    taps: Floats,
    vignette: tuple[Floats, Floats],
    sensor: Floats,
    noise_values: Floats,
) -> Floats:
    count, rows, columns = crops.shape
    images = np.empty(crops.shape, np.float32)
    line = np.empty(columns + 2 * _BLUR_REACH, np.float32)
    wide = np.empty((rows, columns), np.float32)
    for n in range(count):
        level, shading, centre = levels[n], vignette[1][n], line[_BLUR_REACH:]
        far, near, middle = taps[n, 0], taps[n, 1], taps[n, 2]
        for row in range(rows):
            pixels, blurred = crops[n, row, :: -1 if mirrored[n] else 1], wide[row]
            for x in range(columns):
                centre[x] = level[pixels[x]]
            line[0] = line[1] = centre[0]
            line[-1] = line[-2] = centre[columns - 1]
            for x in range(columns):
                blurred[x] = (
                    far * (line[x] + line[x + 4]) + near * (line[x + 1] + line[x + 3])
                ) + middle * line[x + 2]
        black, strength = sensor[n, 0], sensor[n, 1]
        for row in range(rows):
            a, b, c = wide[max(row - 2, 0)], wide[max(row - 1, 0)], wide[row]
            d, e = wide[min(row + 1, rows - 1)], wide[min(row + 2, rows - 1)]
            noise, result = noise_values[int(sensor[n, 2]) + row * columns :], images[n, row]
            gain = vignette[0][n, row]
            for x in range(columns):
                light = far * (a[x] + e[x]) + near * (b[x] + d[x]) + middle * c[x]
                value = light * gain * shading[x] + black + strength * noise[x]
                result[x] = min(max(value, np.float32(0)), np.float32(255))
    return images
