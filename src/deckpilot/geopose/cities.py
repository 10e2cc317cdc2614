"""Made-up places, as maps of height and colour. A map repeats beyond its edges."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.compiled import Floats

CELL = 0.5  # metres
STOREY = 3.2
_STREET = 18  # cells
_Colour = tuple[float, float, float]


class Kind(NamedTuple):
    """A type of building."""

    lot: float  # metres
    cover: tuple[float, float]  # of the lot's side
    storeys: tuple[int, int]
    roofs: tuple[_Colour, ...]
    pitched: bool = False


_TILES = ((165, 85, 62), (120, 92, 76), (88, 88, 94))
_SHEETS = ((205, 205, 200), (150, 170, 190), (175, 178, 172))
_FELT = ((140, 138, 132), (112, 110, 112), (168, 156, 138))
_WALLS = ((215, 205, 185), (175, 120, 95), (190, 192, 196), (228, 224, 215), (150, 165, 180))
_CARS = ((230, 230, 230), (40, 40, 45), (170, 40, 35), (50, 80, 150))
KINDS = {
    "houses": Kind(19, (0.5, 0.75), (1, 2), _TILES, pitched=True),
    "terraces": Kind(13, (0.75, 1.0), (1, 3), _TILES + _FELT),
    "sheds": Kind(50, (0.6, 0.9), (2, 3), _SHEETS),
    "flats": Kind(27, (0.55, 0.85), (3, 7), _FELT + _SHEETS[:1]),
    "towers": Kind(50, (0.4, 0.62), (7, 13), _FELT),
}


class Style(NamedTuple):
    blocks: dict[str, float]  # the share of each kind; the rest are parks
    ground: _Colour
    trees_per_hectare: float
    tree_height: float


# Named as the challenge's cities, so that its scorer and the paper's outlier rules apply.
STYLES = {
    "ARG": Style(
        {"terraces": 0.55, "houses": 0.15, "flats": 0.15, "sheds": 0.1}, (130, 125, 92), 14, 8
    ),
    "ATL": Style(
        {"towers": 0.25, "flats": 0.35, "houses": 0.15, "sheds": 0.1}, (104, 122, 80), 18, 13
    ),
    "JAX": Style(
        {"houses": 0.4, "flats": 0.2, "towers": 0.08, "sheds": 0.12}, (96, 128, 74), 32, 13
    ),
    "OMA": Style({"houses": 0.35, "sheds": 0.3, "flats": 0.2}, (150, 142, 104), 10, 10),
}


class CityPlace:
    def __init__(self, style: Style, metres: float, random: np.random.Generator) -> None:
        self._style, self._random = style, random
        self._side = side = 1 << int(metres / CELL).bit_length()
        self.heading = random.uniform(0, 2 * np.pi)
        self.heights = np.zeros((side, side), np.float32)
        self.tops = np.full((side, side, 3), self._shade((92, 92, 96)), np.float32)
        self.walls = np.zeros((side, side, 3), np.float32)  # black where there is no building
        count = max(side // 128, 1)
        cuts = [np.linspace(0, side, count + 1).astype(int) for _ in range(2)]
        for axis in cuts:
            axis[1:-1] += random.integers(-14, 15, count - 1)
        self._paved = np.ones((side, side), bool)
        for (top, bottom), (left, right) in product(*map(pairwise, cuts)):
            self._block(top + _STREET, bottom, left + _STREET, right)
        hectares = (side * CELL) ** 2 / 1e4
        for row, column in self._spots(12 * hectares):
            if self._paved[row : row + 9, column : column + 4].all():
                self.heights[row : row + 9, column : column + 4] = 1.4
                self.tops[row : row + 9, column : column + 4] = self._pick(_CARS)
        for row, column in self._spots(style.trees_per_hectare * hectares):
            self._tree(row, column)
        self.tops *= (1 + 0.05 * self._noise(24) + 0.04 * self._noise(3))[..., None]

    def _block(self, top: int, bottom: int, left: int, right: int) -> None:
        random, shares = self._random, self._style.blocks
        self._paved[top:bottom, left:right] = False
        self.tops[top:bottom, left:right] = self._shade((165, 162, 155))
        self.tops[top + 3 : bottom - 3, left + 3 : right - 3] = self._shade(self._style.ground)
        name = random.choice([*shares, "park"], p=[*shares.values(), 1 - sum(shares.values())])
        if name == "park":
            for _ in range(random.integers(4, 22)):
                self._tree(int(random.integers(top, bottom)), int(random.integers(left, right)))
            return
        kind = KINDS[name]
        rows, columns = (
            np.linspace(a + 4, b - 4, max(round((b - a) * CELL / kind.lot), 1) + 1).astype(int)
            for a, b in ((top, bottom), (left, right))
        )
        for lot in product(pairwise(rows), pairwise(columns)):
            if random.random() < 0.9:
                self._building(kind, *(self._within(a, b, kind) for a, b in lot))

    def _within(self, start: int, stop: int, kind: Kind) -> slice:
        length = int((stop - start) * self._random.uniform(*kind.cover))
        first = int(self._random.integers(start, stop - length + 1))
        return slice(first, first + length)

    def _building(self, kind: Kind, rows: slice, columns: slice) -> None:
        random, heights, roof = self._random, self.heights[rows, columns], self.tops[rows, columns]
        heights[:] = STOREY * random.integers(*kind.storeys, endpoint=True) + random.uniform(0, 1)
        roof[:], self.walls[rows, columns] = self._pick(kind.roofs), self._pick(_WALLS)
        if kind.pitched:
            across = heights if len(heights) < heights.shape[1] else heights.T
            cells = np.arange(len(across))
            across += (0.55 * CELL * np.minimum(cells, cells[::-1]))[:, None]
            return
        roof[1:-1, 1:-1] *= 0.88  # inside the parapet
        for _ in range(heights.size // 700):
            row, column = (random.integers(3, length - 7) for length in heights.shape)
            heights[row : row + 4, column : column + 4] += 1.2
            roof[row : row + 4, column : column + 4] = self._pick(_SHEETS)

    def _tree(self, row: int, column: int) -> None:
        height = self._style.tree_height * self._random.uniform(0.55, 1.3)
        radius = int(height * self._random.uniform(0.36, 0.48) / CELL)
        span = np.arange(-radius, radius + 1)
        area = np.ix_((row + span) % self._side, (column + span) % self._side)
        if self.walls[area].any():
            return
        inside = 1 - (span[:, None] ** 2 + span**2) / radius**2
        crown = height * (0.4 + 0.6 * np.sqrt(inside.clip(0)))
        crown += self._random.normal(0, 0.25, crown.shape)
        above = (inside > 0) & (crown > self.heights[area])
        self.heights[area] = np.where(above, crown, self.heights[area])
        self.tops[area] = np.where(above[..., None], self._shade((58, 92, 50)), self.tops[area])

    def _spots(self, count: float) -> Iterator[list[int]]:
        yield from self._random.integers(self._side, size=(int(count), 2)).tolist()

    def _pick(self, colours: tuple[_Colour, ...]) -> NDArray[np.float64]:
        return self._shade(colours[self._random.integers(len(colours))])

    def _shade(self, colour: _Colour) -> NDArray[np.float64]:
        brightness = self._random.normal(1, 0.07)
        return np.asarray(colour * self._random.normal(brightness, 0.025, 3))

    def _noise(self, cells: int) -> Floats:
        coarse = self._random.standard_normal((self._side // cells,) * 2, np.float32)
        return np.asarray(Image.fromarray(coarse).resize(self.heights.shape))
