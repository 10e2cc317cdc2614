"""A synthetic data set in the challenge's formats."""

import csv
import io
import json
import string
from pathlib import Path

import numpy as np
from PIL import Image

from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.geopose import formats
from deckpilot.geopose.catalogue import METADATA_FILE
from deckpilot.geopose.cities import STYLES, CityPlace
from deckpilot.geopose.pose import Heights
from deckpilot.geopose.satellite import MAX_PIXEL_SIZE, SatelliteShot, photograph
from deckpilot.report.progress import tracked

SYNTHETIC_FILE = "synthetic.json"
MIN_SIDE, MAX_SIDE = 64, 2048
_SHARE_WITH_HOLES = 0.3
_CITIES = FolderKind("geopose data set", SYNTHETIC_FILE, ('"places"',))


def render(folder: Path, places: int = 144, views: int = 3, side: int = 256, seed: int = 0) -> int:
    """Photograph each place `views` times, taking the cities in turn. Returns how many images."""
    if not MIN_SIDE <= side <= MAX_SIDE:
        raise DeckpilotError(f"the side is {side}; give {MIN_SIDE} to {MAX_SIDE} pixels")
    if folder.is_dir() and any(folder.glob("[!.]*")):
        raise DeckpilotError(f"{folder} already holds files; give a new or empty folder")
    with (
        replacing_folder(folder, _CITIES) as staging,
        (staging / METADATA_FILE).open("w", encoding="utf-8", newline="") as file,
    ):
        metadata = csv.writer(file)
        metadata.writerow(["id", "city", "gsd", "place"])
        for number in tracked(range(places), "rendering"):
            random, city = np.random.default_rng([seed, number]), list(STYLES)[number % len(STYLES)]
            place = CityPlace(STYLES[city], side * MAX_PIXEL_SIZE, random)
            for _ in range(views):
                name = "".join(random.choice(list(string.ascii_letters), 6))
                shot, path = SatelliteShot.draw(random), staging / f"{city}_{name}_RGB.j2k"
                rgb, heights = photograph(place, shot, side, random)
                if random.random() < _SHARE_WITH_HOLES:
                    _make_hole(heights, random)
                Image.fromarray(rgb).save(encoded := io.BytesIO(), "JPEG2000", no_jp2=True)
                path.write_bytes(encoded.getvalue())  # the encoder would hide a full disk
                formats.write_heights(formats.sibling(path, "AGL"), heights)
                formats.write_pose(formats.sibling(path, "VFLOW"), shot.pose)
                metadata.writerow([name, city, shot.pixel_size, f"{seed}x{number}"])
        settings = {"format": 1, "places": places, "views": views, "side": side, "seed": seed}
        (staging / SYNTHETIC_FILE).write_text(json.dumps(settings) + "\n", "utf-8")
    return places * views


def _make_hole(heights: Heights, random: np.random.Generator) -> None:
    """An ellipse, from a pond's size to where a survey's cover ends."""
    side = len(heights)
    centre, radii = random.uniform(0, side, 2), side * random.uniform(0.04, 0.35, 2)
    rows, columns = ((np.arange(side) - c) / r for c, r in zip(centre, radii, strict=True))
    heights[rows[:, None] ** 2 + columns**2 < 1] = np.nan
