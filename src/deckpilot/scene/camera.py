"""The Himax camera: where it is, its lens, and how its sensor turns light into pixels."""

import math
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import Floats, compiled
from deckpilot.geometry import FOCAL_PIXELS, FRAME_SIZE, Doubles
from deckpilot.scene.solids import log_uniform

_GRID = np.indices(FRAME_SIZE) - (np.array(FRAME_SIZE)[:, None, None] - 1) / 2
_SQUARED_RADIUS = ((_GRID**2).sum(axis=0) / FOCAL_PIXELS**2).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    position: Doubles
    yaw: float
    pitch: float
    roll: float
    smear: tuple[float, float] = (0.0, 0.0)  # rows and columns that the image moves while exposed


@dataclass(frozen=True)
class SceneCamera:
    focal: float = FOCAL_PIXELS
    barrel: float = 0.0
    blur: float = 0.5  # pixels
    vignette: float = 1.2
    glare: float = 0.03  # the share of light that scatters over the whole image
    brightness: float = 0.42  # the mean that the exposure aims for
    gamma: float = 0.85
    noise: float = 0.008

    def develop(
        self, light: Floats, smear: tuple[float, float], noise: np.random.Generator
    ) -> NDArray[np.uint8]:
        light = _blurred(light, self.blur, *smear)
        light = (light + self.glare * light.mean()) * (1 + _SQUARED_RADIUS) ** -self.vignette
        gain = self.brightness / light.mean()
        for _ in range(2):  # exposure control sees the clipped image
            gain *= self.brightness / np.minimum(gain * light[::4, ::4], 1).mean()
        signal = np.minimum(gain * light, 1.2) ** self.gamma
        signal += self.noise * (0.5 + signal) * noise.standard_normal(FRAME_SIZE, np.float32)
        return np.asarray((255 * signal + 0.5).clip(0, 255), np.uint8)


def random_camera(random: Random) -> SceneCamera:
    barrel = random.uniform(0, 0.08)
    return SceneCamera(
        # Halfway to the edge, every lens stays within about 1% of the nominal pinhole.
        focal=FOCAL_PIXELS * (1 + 0.4 * barrel) * random.gauss(1, 0.008),
        barrel=barrel,
        blur=random.uniform(0.3, 0.75),
        vignette=random.uniform(0.3, 2.0),
        glare=log_uniform(random, 0.01, 0.2),
        brightness=random.uniform(0.22, 0.55),
        gamma=random.uniform(0.6, 1.05),
        noise=log_uniform(random, 0.003, 0.018),
    )


def harshened(camera: SceneCamera, random: Random) -> SceneCamera:
    """Dark corners and deep shadows, often around a burnt-out middle. People become silhouettes."""
    return replace(
        camera,
        blur=random.uniform(0.4, 1.0),
        vignette=random.uniform(1.5, 4.5),
        glare=log_uniform(random, 0.005, 0.05),
        brightness=log_uniform(random, 0.16, 0.6),
        gamma=random.uniform(0.85, 1.4),
        noise=log_uniform(random, 0.002, 0.008),
    )


@compiled
def _blurred(image: Floats, sigma: float, down: float, across: float) -> Floats:
    """A Gaussian spot, dragged along the smear."""
    reach = int(2.5 * sigma + max(abs(down), abs(across)) / 2 + 0.5)
    rows, columns = image.shape
    padded = np.empty((rows + 2 * reach, columns + 2 * reach), np.float32)
    for row in range(len(padded)):
        for column in range(padded.shape[1]):
            padded[row, column] = image[
                min(max(row - reach, 0), rows - 1), min(max(column - reach, 0), columns - 1)
            ]
    result = np.zeros_like(image)
    for y in range(2 * reach + 1):
        for x in range(2 * reach + 1):
            weight = np.float32(0)
            for moment in np.linspace(-0.5, 0.5, 9):
                squared = (y - reach - moment * down) ** 2 + (x - reach - moment * across) ** 2
                weight += np.float32(math.exp(-squared / (2 * sigma**2)))
            for row in range(rows if weight > 0.01 else 0):
                source, target = padded[row + y, x:], result[row]
                for column in range(columns):
                    target[column] += weight * source[column]
    return result
