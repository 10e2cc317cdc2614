"""Random square textures that tile, with values in -1..1. Each scene gets its own."""

from collections.abc import Callable
from random import Random

import numpy as np

from deckpilot.compiled import Floats, compiled

SIDE = 128
LEVELS = 5  # each half the size of the one before, for distant surfaces
_AXIS = np.arange(SIDE, dtype=np.float32) / SIDE
_FREQUENCY = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)) + 1 / SIDE


def _generator(random: Random) -> np.random.Generator:
    return np.random.default_rng(random.getrandbits(64))


def clouds(random: Random, smoothness: float | None = None) -> Floats:
    amplitude = _FREQUENCY.astype(np.float32) ** -(smoothness or random.uniform(1.2, 2.4))
    amplitude[0, 0] = 0
    noise = _generator(random).standard_normal((*amplitude.shape, 2), np.float32)
    image = np.fft.irfft2(noise.view(np.complex64)[..., 0] * amplitude)
    return np.asarray(np.tanh(0.7 * image / image.std()), np.float32)


def leaves(random: Random) -> Floats:
    return np.tanh(3 * clouds(random, random.uniform(0.7, 1.3)))


def _cells(random: Random, rows: int, columns: int, gap: float, variety: float) -> Floats:
    """A grid of tiles, bricks or windows."""
    y, x = _AXIS[:, None] * rows, _AXIS[None, :] * columns
    x = x + random.choice((0, 0, 0.5)) * np.floor(y)
    shades = _generator(random).uniform(-variety, variety, (rows, columns))
    inside = (y % 1 >= gap * random.uniform(0.3, 1.5)) & (x % 1 >= gap)
    sign = random.choice((-1, -1, 1))
    shade = shades[y.astype(int), x.astype(int) % columns] - sign * 0.3
    return np.where(inside, shade, sign).clip(-1, 1).astype(np.float32)


def tiles(random: Random) -> Floats:
    rows = random.choice((2, 4, 4, 8))
    columns = random.choice((1, rows // 2, rows, rows))
    return _cells(random, rows, columns, random.uniform(0.03, 0.12), random.uniform(0, 0.5))


def windows(random: Random) -> Floats:
    grid = _cells(random, random.randint(2, 5), random.randint(3, 8), random.uniform(0.1, 0.6), 0.6)
    return 0.75 * grid + 0.25 * patches(random)


def stripes(random: Random) -> Floats:
    """Curtain folds, planks, radiators; across, blinds and jumpers."""
    count = random.choice((2, 4, 6, 10, 16))
    wobble = random.choice((0, 4)) * clouds(random, 2.2)[0]
    profile = np.tanh(random.uniform(1, 5) * np.sin(_AXIS * count * 2 * np.pi + wobble))
    image = np.tile(profile.astype(np.float32), (SIDE, 1))
    return image.T if random.random() < 0.35 else image


def shelves(random: Random) -> Floats:
    generator, rows = _generator(random), random.choice((2, 4, 4))
    items = np.cumsum(generator.random((rows, SIDE)) < random.uniform(0.05, 0.3), axis=1)
    shades, heights = generator.uniform((-0.8, 0.1), (1, 0.8), (SIDE * rows + 1, 2)).T
    item = (items + np.arange(rows)[:, None] * SIDE).repeat(SIDE // rows, axis=0)
    height = (_AXIS[:, None] * rows) % 1
    image = np.where(height < heights[item], shades[item], -0.9)
    return np.where(height < 0.1, random.uniform(-0.5, 1), image).astype(np.float32)


def patches(random: Random) -> Floats:
    """Overlapping shapes of all sizes, which have the statistics of cluttered photographs."""
    draws = _generator(random).random((random.choice((25, 80, 250)), 6), np.float32)
    return _scatter(draws, random.choice((0.0, 0.3, 1.0)))


def thicket(random: Random) -> Floats:
    """Masses with ragged edges and holes of every size, like trees against the sky."""
    ragged = clouds(random, random.uniform(1.2, 2)) + random.uniform(0, 0.5) * leaves(random)
    mask = 0.5 + 0.5 * np.tanh(random.uniform(2, 9) * (ragged + random.uniform(-0.5, 0.2)))
    inside = random.uniform(0.05, 0.4) * (1 + clouds(random, random.uniform(0.9, 1.5))) - 0.95
    return np.asarray(mask + (1 - mask) * inside, np.float32)


def collage(random: Random) -> Floats:
    """Bent scraps of other textures: by chance they form shapes that no furniture has."""
    image = clouds(random)
    for kind in random.choices((patches, patches, windows, shelves, stripes, thicket), k=3):
        bent = np.indices((SIDE, SIDE)) + random.uniform(0, 9) * clouds(random, 2.6)
        scrap = kind(random)[tuple(bent.astype(int) % SIDE)]
        scrap = random.uniform(0.3, 0.8) * scrap + random.uniform(-0.5, 0.3)
        image = np.where(clouds(random) > 0, scrap, image)
    return image.clip(-1, 1)


@compiled
def _scatter(draws: Floats, round_share: float) -> Floats:
    image = np.zeros((SIDE, SIDE), np.float32)
    for index in range(len(draws)):
        x, y, aspect, shade, kind, slope = draws[index]
        size = 45 / (1 + index) ** 0.55
        wide, high = 1 + size * (0.15 + aspect), 1 + size * (1.15 - aspect)
        for row in range(-int(high), int(high) + 1):
            for column in range(-int(wide), int(wide) + 1):
                if kind >= round_share or (row / high) ** 2 + (column / wide) ** 2 < 1:
                    value = 1.6 * shade - 0.8 + 0.4 * (slope - 0.5) * row / high
                    image[(int(y * SIDE) + row) % SIDE, (int(x * SIDE) + column) % SIDE] = value
    return image


@compiled
def pyramid(image: Floats) -> Floats:
    """All levels in one array: the level of side n starts at row 2 * (SIDE - n)."""
    levels = np.zeros((2 * SIDE, SIDE), np.float32)
    levels[:SIDE] = image
    for level in range(1, LEVELS):
        side = SIDE >> level
        for row in range(side):
            above, below = (
                levels[2 * (SIDE - 2 * side + row)],
                levels[2 * (SIDE - 2 * side + row) + 1],
            )
            for x in range(side):
                total = above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1]
                levels[2 * (SIDE - side) + row, x] = total / 4
    return levels


@compiled
def sample(bank: Floats, index: int, u: float, v: float, footprint: float) -> float:
    """The texture at (u, v), blurred to a pixel's `footprint`; all three count in tiles."""
    side = SIDE
    while side * footprint > 1.3 and side > SIDE >> (LEVELS - 1):
        side >>= 1
    x, y, top, mask = (u + 256) * side - 0.5, (v + 256) * side - 0.5, 2 * (SIDE - side), side - 1
    column, row = int(x), int(y)
    across, down = x - column, y - row
    left, right = column & mask, (column + 1) & mask
    first, second = top + (row & mask), top + ((row + 1) & mask)
    upper = bank[index, first, left] * (1 - across) + bank[index, first, right] * across
    lower = bank[index, second, left] * (1 - across) + bank[index, second, right] * across
    return float((upper + (lower - upper) * down) / max(1.0, side * footprint / 2))


KINDS: tuple[Callable[[Random], Floats], ...] = (
    *(clouds, leaves, tiles, tiles, windows, windows),
    *(stripes, stripes, shelves, patches, patches, thicket, collage),
)
CLOUDS, LEAVES, TILES, WINDOWS, STRIPES, SHELVES, PATCHES, THICKET, COLLAGE = (
    tuple(index for index, kind in enumerate(KINDS) if kind is wanted)
    for wanted in (clouds, leaves, tiles, windows, stripes, shelves, patches, thicket, collage)
)


def texture_bank(random: Random) -> Floats:
    return np.stack([pyramid(np.ascontiguousarray(kind(random))) for kind in KINDS])
