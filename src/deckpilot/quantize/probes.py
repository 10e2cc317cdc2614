"""Made-up pictures with the contrast of ordinary ones, to judge calibration images against."""

import numpy as np
from numpy.typing import NDArray

_SHAPES = 60


def probe_images(count: int, shape: tuple[int, int, int], seed: int = 0) -> NDArray[np.uint8]:
    """Shaded boxes and ellipses of all sizes that hide one another, as things in a room do."""
    random = np.random.default_rng(seed)
    return np.stack([_picture(shape, random) for _ in range(count)])


def _picture(shape: tuple[int, int, int], random: np.random.Generator) -> NDArray[np.uint8]:
    channels, rows, columns = shape
    picture = np.zeros(shape, np.float32)
    contrast, brightness = random.uniform(35, 75), random.uniform(70, 160)
    radii = np.geomspace(0.6, 0.02, _SHAPES) * max(rows, columns)
    for radius in (1e3 * max(rows, columns), *radii):
        reach = radius * 2 ** random.uniform(-1.5, 1, 2) + 0.5
        centre = random.uniform(0, (rows, columns))
        top, left = np.maximum(centre - reach, 0).astype(int)
        bottom, right = np.minimum(centre + reach + 1, (rows, columns)).astype(int)
        y = (np.arange(top, bottom)[:, None] - centre[0]) / reach[0]
        x = (np.arange(left, right) - centre[1]) / reach[1]
        level, down, across = random.normal(0, (1, 0.2, 0.2))
        tint = random.normal(0, 0.4, (channels, 1, 1)) * (channels > 1)
        shade = brightness + contrast * (level + tint + down * y + across * x)
        inside = random.random() < 0.5 or x**2 + y**2 <= 1
        np.copyto(picture[:, top:bottom, left:right], shade, where=inside)
    return np.asarray((picture + random.normal(0, 2, shape)).clip(0, 255).round(), np.uint8)
