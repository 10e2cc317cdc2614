"""Real pixels: photographs and panoramas behind the people, and scraps of them as textures."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.compiled import Floats, compiled
from deckpilot.geometry import FOCAL_PIXELS, FRAME_SIZE, is_panorama, rotation
from deckpilot.scene import textures as tex
from deckpilot.scene.solids import log_uniform
from deckpilot.scene.visibility import COLUMNS, NOTHING, ROWS, RayHits

Photographs = Sequence[NDArray[np.uint8]]

_BUSY_TEXTURES = tex.PATCHES + tex.COLLAGE + tex.WINDOWS[:1] + tex.SHELVES + tex.THICKET
# A photograph is never enlarged to the point where only the rendered people are sharp.
_FINEST_STEP = 1.1


class Backdrop(NamedTuple):
    pixels: NDArray[np.uint8]
    light: Floats  # of each grey level
    # From a sample's ray to a panorama's direction, or to a photograph's (1, column, row).
    mapping: Floats
    is_panorama: bool


def random_backdrop(
    random: Random, photographs: Photographs, pitch: float, roll: float
) -> Backdrop:
    """Some part of some photograph, which may be mirrored, nearer or further than it was."""
    pixels, mirror = random.choice(photographs), random.choice((-1, 1))
    light = np.linspace(0, 1, 256) ** random.uniform(0.9, 2.0)
    light *= log_uniform(random, 0.2, 0.9) / (light[pixels[::8, ::8]].mean() + 1e-3)
    if is_panorama(pixels.shape):
        widest_zoom = max(pixels.shape[1] / math.tau / FOCAL_PIXELS / _FINEST_STEP, 1)
        zoom = log_uniform(random, 0.8, widest_zoom)
        turn = rotation(random.uniform(0, math.tau), pitch + random.gauss(0, 0.15), roll)
        mapping = turn * (zoom, mirror, 1)
    else:
        step = max(max(pixels.shape) / FRAME_SIZE[1] * log_uniform(random, 0.45, 2), _FINEST_STEP)
        if (coarser := int(step / _FINEST_STEP)) > 1:
            pixels, step = np.array(Image.fromarray(pixels).reduce(coarser)), step / coarser
        row, column = (side * random.uniform(0.2, 0.8) for side in pixels.shape)
        mapping = rotation(0, 0, roll + random.gauss(0, 0.05)) * (1, mirror, -1)
        mapping[1:] *= step * FOCAL_PIXELS
        mapping[1:, 0] = column, row
    return Backdrop(pixels, light.astype("f"), mapping.astype("f"), is_panorama(pixels.shape))


def with_scraps(bank: Floats, random: Random, photographs: Photographs) -> Floats:
    """Some of the busy textures become scraps of photographs.

    Walls, furniture and clothes all wear them, so that real pixels do not simply mean "nobody".
    """
    bank = bank.copy()
    for index in random.sample(_BUSY_TEXTURES, random.randint(0, len(_BUSY_TEXTURES))):
        image = Image.fromarray(random.choice(photographs))
        side = min(image.size) * random.uniform(0.3, 1)
        left, top = (random.uniform(0, length - side) for length in image.size)
        scrap = image.resize((tex.SIDE,) * 2, box=(left, top, left + side, top + side))
        values = np.asarray(scrap, np.float32)[::-1]  # a texture's rows go up
        bank[index] = tex.pyramid(np.tanh((values - values.mean()) / (1.5 * values.std() + 5)))
    return bank


@compiled
def paint_backdrop(image: Floats, samples: RayHits, backdrop: Backdrop) -> None:
    """Wherever a sample hit nothing. A photograph continues as its own mirror image."""
    pixels, light, m, panorama = backdrop
    rows, columns = pixels.shape
    for row in range(ROWS):
        for column in range(COLUMNS):
            if samples.surface[row, column] != NOTHING:
                continue
            left, up = samples.left[row, column], samples.up[row, column]
            x = m[1, 0] + m[1, 1] * left + m[1, 2] * up
            y = m[2, 0] + m[2, 1] * left + m[2, 2] * up
            if panorama:
                ahead = m[0, 0] + m[0, 1] * left + m[0, 2] * up
                y = (0.5 - math.atan(y / math.sqrt(ahead * ahead + x * x + 1e-9)) / math.pi) * rows
                x = (0.5 - math.atan2(x, ahead) / math.tau) * columns
            x, y = _mirrored(x - 0.5, columns - 1), _mirrored(y - 0.5, rows - 1)
            i, j = min(int(y), rows - 2), min(int(x), columns - 2)
            across, down = x - j, y - i
            upper = light[pixels[i, j]] * (1 - across) + light[pixels[i, j + 1]] * across
            lower = light[pixels[i + 1, j]] * (1 - across) + light[pixels[i + 1, j + 1]] * across
            image[row, column] = upper + (lower - upper) * down + 1e-3


@compiled
def _mirrored(place: float, last: int) -> float:
    return abs(place - 2 * last * math.floor(place / (2 * last) + 0.5))
