"""Small folders of labels, written without deckpilot."""

import json

import numpy as np
import rasterio
from PIL import Image

CITIES = {"ARG": 3, "ATL": 1, "JAX": 2, "OMA": 4}
CASES = ("plain", "metres", "poor", "missing", "nan-label", "predicted-gaps")


def write_labels(folder, name, heights, scale, angle):
    folder.mkdir(exist_ok=True)
    Image.fromarray(heights).save(folder / f"{name}_AGL.tif")
    (folder / f"{name}_VFLOW.json").write_text(json.dumps({"scale": scale, "angle": angle}))


def write_case(folder, case, side=40):
    """Truth with holes, in one image throughout, and noisy predictions of it."""
    random = np.random.default_rng(CASES.index(case))
    for city, count in CITIES.items():
        for index in range(count):
            shape = side + 8 * index, side
            true = random.exponential(300 * count, shape) * (random.random(shape) < 0.5)
            guess = (true + random.normal(0, 2000 if case == "poor" else 150, shape)).clip(0)
            true[random.random(shape) < (1 if index == 3 else 0.2)] = np.nan
            if case == "predicted-gaps":
                guess[:5] = np.nan
            scale, angle = random.uniform(0.003, 0.013), random.uniform(0, 6.28)
            guessed = scale * random.uniform(0.8, 1.2), angle + random.normal(0, 0.3)
            for part, heights, pose in (("truth", true, (scale, angle)), ("pred", guess, guessed)):
                if case == "metres":
                    stored, pose = (heights / 100).astype(np.float32), (100 * pose[0], pose[1])
                else:
                    stored = np.nan_to_num(heights, nan=65535).astype(np.uint16)
                write_labels(folder / part, f"{city}_{'abcd'[index] * 6}", stored, *pose)
    if case == "missing":
        (folder / "pred/JAX_aaaaaa_AGL.tif").unlink()
    if case == "nan-label":
        (folder / "truth/OMA_bbbbbb_VFLOW.json").write_text('{"scale": NaN, "angle": 1.0}')
    return folder / "pred", folder / "truth"


def write_raster(path, values, **options):
    rows, columns, count = values.shape
    shape = {"height": rows, "width": columns, "count": count, "dtype": values.dtype}
    with rasterio.open(path, "w", **shape, **options) as raster:
        raster.write(values.transpose(2, 0, 1))
