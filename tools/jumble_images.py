"""Makes many new images of nobody from a few real ones, for the shipped model's recipe.

    python tools/jumble_images.py REAL OUT COUNT [--frames]

A network learns a few hundred backgrounds by heart. Turned, stretched, inverted and cut into each
other, they show it shapes that are new but still have real edges and textures. OUT is a folder for
`render --backgrounds`; with `--frames`, a data set of empty frames.
"""

import argparse
import math
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageFilter

from deckpilot.data.photographs import Backgrounds
from deckpilot.geometry import FRAME_SIZE, is_panorama, rotation
from deckpilot.scene.camera import random_camera
from deckpilot.scene.solids import log_uniform
from deckpilot.scene.takes import FRAMES_PER_TAKE, RenderedFrame, in_takes
from deckpilot.train.rendering import write_rendered

BACKGROUND_SIDE = 256


def view(random, photographs, side):
    """Some part of some photograph, as light from 0 to 1."""
    pixels = random.choice(photographs)
    rows, columns = pixels.shape
    span = rows * log_uniform(random, 0.25, 0.6 if is_panorama(pixels.shape) else 1.2)
    coarser = max(int(span / side), 1)
    turn = random.gauss(0, 0.1) if random.random() < 0.5 else random.uniform(0, math.tau)
    stretch = log_uniform(random, 0.7, 1.4)
    axes = rotation(turn, 0, 0)[:2, :2] * (random.choice((-1, 1)) * stretch, 1 / stretch)
    axes *= max(span / side, 0.8) / coarser
    source = np.asarray(Image.fromarray(pixels).reduce(coarser))
    centre = np.array([random.uniform(0.15, 0.85) * columns, random.uniform(0.3, 0.7) * rows])
    corner = centre / coarser + side - axes @ (side / 2, side / 2)
    image = Image.fromarray(np.pad(source, side, "reflect")).transform(
        (side, side),
        Image.Transform.AFFINE,
        np.column_stack([axes, corner]).ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    light = np.asarray(image, np.float32) / 255
    return (1 - light if random.random() < 0.25 else light) ** log_uniform(random, 0.7, 1.8)


def jumble(random, photographs, side):
    """One view, under up to two others that are cut out along the outlines in yet others."""
    light = view(random, photographs, side)
    for _ in range(random.choice((0, 0, 1, 1, 2))):
        outlines = Image.fromarray((255 * view(random, photographs, side)).astype(np.uint8))
        outlines = np.asarray(outlines.filter(ImageFilter.BoxBlur(random.uniform(1, 4))), "f")
        edge = np.quantile(outlines[::4, ::4], random.uniform(0.15, 0.5))
        light += ((edge - outlines) / 4).clip(0, 1) * (view(random, photographs, side) - light)
    return light


def empty_take(photographs, take):
    random, noise = Random(f"jumble/{take}"), np.random.default_rng(take)
    for _ in range(FRAMES_PER_TAKE):
        light = jumble(random, photographs, FRAME_SIZE[0]) + 0.01
        yield RenderedFrame(random_camera(random).develop(light, (0.0, 0.0), noise), None, 0.0, 0.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--frames", action="store_true")
    options = parser.parse_args()
    photographs = Backgrounds([options.real])
    if options.frames:
        source = partial(in_takes, partial(empty_take, photographs), 0)
        write_rendered(options.out, options.count, source, {"command": "jumble"}, None)
        return
    options.out.mkdir()
    for number in range(options.count):
        light = jumble(Random(number), photographs, BACKGROUND_SIDE)
        Image.fromarray((255 * light).astype(np.uint8)).save(options.out / f"{number:06}.png")


if __name__ == "__main__":
    main()
