"""What a data folder holds. Every file is checked here, before any is decoded."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from deckpilot.data.table import TextTable, name_key
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geopose import formats, rasters
from deckpilot.geopose.pose import Heights, Pose
from deckpilot.geopose.units import Unit
from deckpilot.report.progress import tracked

METADATA_FILE = "metadata.csv"


@dataclass(frozen=True)
class CatalogueEntry:
    """One labelled image."""

    name: str
    image: Path
    shape: tuple[int, int]
    unit: Unit
    pose: Pose | None
    city: str
    pixel_size: float | None  # metres
    place: str | None
    bits: int | None = field(default=None, repr=False)  # in use in the image, if the user said

    def heights(self) -> Heights:
        return formats.read_heights(formats.sibling(self.image, "AGL"), self.unit)


class _Row(NamedTuple):
    pixel_size: float | None = None
    place: str = ""


def find_images(folder: Path) -> list[Path]:
    """The images with RGB in their names, sorted. There is at least one."""
    if not folder.is_dir():
        raise DeckpilotError(f"{folder} is not a folder; give the folder that holds the images")
    images = [
        path
        for path in sorted(folder.glob("[!.]*_RGB*"))
        if path.suffix.lower() in formats.IMAGE_SUFFIXES and re.search("_RGB(_|$)", path.stem)
    ]
    if not images:
        raise DeckpilotError(
            f"{folder} holds no image with a name like JAX_abcdef_RGB.j2k; "
            "give the folder that holds them directly"
        )
    check_distinct(images)
    return images


def check_distinct(images: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for image in images:
        name = formats.sibling(image, "AGL").name
        if name in seen:
            raise DeckpilotError(f"{seen[name]} and {image} would share {name}; leave one out")
        seen[name] = image


def city_of(name: str) -> str:
    """From the file's name and never from the metadata, as the official scorer takes it."""
    return name.partition("_")[0]


def read_catalogue(
    folder: Path, unit: Unit | None = None, bits: int | None = None
) -> list[CatalogueEntry]:
    images = find_images(folder)
    # The challenge hands its table out beside the archives, so it may lie a level up.
    tables = [place / METADATA_FILE for place in (folder, folder.absolute().parent)]
    table = next((path for path in tables if path.is_file()), None)
    rows = _read_metadata(table) if table else {}
    views, spellings = [], dict[str, str]()
    for image in tracked(images, "checking"):
        name, heights = image.stem.replace("_RGB", ""), formats.sibling(image, "AGL")
        formats.check_shapes(heights, image)
        file_unit = formats.unit_of(heights, unit)
        pose = formats.read_pose(formats.sibling(image, "VFLOW"), file_unit)
        row = rows.get(name) or rows.get(name.partition("_")[2]) or (None if table else _Row())
        if row is None:
            raise DeckpilotError(f"{table} has no row for {image.name}; add one, or remove it")
        stated = row.place and spellings.setdefault(name_key(row.place), row.place)
        city, place = city_of(name), stated or formats.tile_of(name)
        shape = rasters.image_shape(image)
        views.append(
            CatalogueEntry(name, image, shape, file_unit, pose, city, row.pixel_size, place, bits)
        )
    return views


def _read_metadata(path: Path) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    with naming(path), path.open(encoding="utf-8-sig", newline="") as file:
        table = TextTable(file, "id")
        if "gsd" not in table.header:
            raise DeckpilotError("it has no 'gsd' column; add one with the metres per pixel")
        for block in table.blocks():
            cells = (block.text(column) for column in ("id", "place"))
            sizes = block.numbers("gsd").tolist()
            for number, size, name, place in zip(block.rows, sizes, *cells, strict=True):
                if size <= 0:
                    raise DeckpilotError(f"row {number}: gsd is {size:g}; give metres per pixel")
                row = _Row(size if size > 0 else None, place)
                if name and rows.setdefault(name, row) != row:
                    raise DeckpilotError(f"row {number}: the id {name!r} is used twice; keep one")
    return rows
