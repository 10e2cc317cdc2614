"""The files of the Overhead Geopose Challenge and of Urban Semantic 3D."""

import json
import math
import re
from pathlib import Path

import numpy as np

from deckpilot.errors import DeckpilotError, naming
from deckpilot.geopose import rasters
from deckpilot.geopose.pose import Heights, Pose
from deckpilot.geopose.units import Unit

NO_DATA = 65535
IMAGE_SUFFIXES = (".j2k", ".jp2", ".tif", ".tiff", ".png", ".jpg", ".jpeg")
_MAX_LABEL_BYTES = 2**20
_MAX_HEIGHT = 1000.0  # metres
_MAX_SCALE = 25.0  # pixels per metre; satellites give about 1, and the wrong unit 100 times that
_TILE = re.compile(r"[A-Z]{3}_(?:Tile_)?\d+(?=_)")


class UnitError(DeckpilotError):
    """A file's values do not fit the unit that they were read in."""


def tile_of(name: str) -> str | None:
    """Urban Semantic 3D's own names, such as JAX_Tile_163_RGB_010, say which place they show."""
    match = _TILE.match(name)
    return match.group() if match else None


def sibling(path: Path, kind: str) -> Path:
    """The AGL or VFLOW file that belongs to an image, or to another file of that image."""
    parts = re.fullmatch(r"(.*)_(?:RGB|AGL|VFLOW)(_.*|)", path.stem)
    before, after = parts.groups() if parts else (path.stem, "")
    return path.with_name(f"{before}_{kind}{after}{'.json' if kind == 'VFLOW' else '.tif'}")


def is_16_bit(path: Path) -> bool:
    return rasters.value_type(path) == np.uint16


def unit_of(heights_file: Path, given: Unit | None) -> Unit:
    """Only the two published kinds of file speak for themselves; a name alone does not."""
    if given or is_16_bit(heights_file):
        return given or Unit.CM
    if rasters.value_type(heights_file).kind == "f" and tile_of(heights_file.name):
        return Unit.M
    raise UnitError(
        f"{heights_file}: its heights could be centimetres or metres; "
        "say which with --unit cm or --unit m"
    )


def read_heights(path: Path, unit: Unit) -> Heights:
    heights = rasters.read_plane(path)
    heights[(heights == NO_DATA) | np.isinf(heights)] = np.nan
    heights /= np.float32(unit.per_metre)
    if len(wild := heights[(heights > _MAX_HEIGHT) | (heights < -_MAX_HEIGHT)]):
        raise UnitError(
            f"{path} holds a height of {wild[0]:g} m; check --unit, and mark unknown heights "
            f"with NaN or {NO_DATA}"
        )
    return heights


def read_pose(path: Path, unit: Unit) -> Pose | None:
    """None for a label that holds NaN, which is how the data set marks an unknown pose."""
    with naming(path):
        if not path.is_file():
            raise DeckpilotError("this label is missing; restore it, or remove its image")
        if path.stat().st_size > _MAX_LABEL_BYTES:
            raise DeckpilotError("it is over 1 MiB; a label holds only a scale and an angle")
        try:
            label = json.loads(path.read_bytes(), parse_int=float)
        except (ValueError, RecursionError) as error:
            raise DeckpilotError(f"it is not valid JSON ({error}); correct it") from error
        scale, angle = (_number(label, key) for key in Pose._fields)
        if math.isnan(scale) or math.isnan(angle):
            return None
        if abs(angle) > 2 * math.tau:
            raise DeckpilotError(f"its angle is {angle:g}; give radians, not degrees")
    if abs(scale) * unit.per_metre > _MAX_SCALE:
        raise UnitError(f"{path}: a scale of {scale:g} px/{unit} is not plausible; check --unit")
    return Pose(scale * unit.per_metre, angle)


def write_heights(path: Path, heights: Heights, image: Path | None = None) -> None:
    """They get the georeferencing of `image`."""
    centimetres = heights * np.float32(100)
    np.clip(centimetres, 0, NO_DATA - 1, out=centimetres)
    np.nan_to_num(centimetres, copy=False, nan=NO_DATA)
    plane = np.rint(centimetres, out=centimetres).astype(np.uint16)
    rasters.write_plane(path, plane, NO_DATA, image)


def write_pose(path: Path, pose: Pose) -> None:
    label = {"scale": pose.scale / 100, "angle": pose.angle % math.tau}
    path.write_text(json.dumps(label) + "\n", "utf-8")


def check_shapes(path: Path, other: Path) -> None:
    (rows, columns), (other_rows, other_columns) = map(rasters.image_shape, (path, other))
    if (rows, columns) != (other_rows, other_columns):
        raise DeckpilotError(
            f"{path} is {columns}x{rows} but {other} is {other_columns}x{other_rows}; "
            "make them the same size"
        )


def _number(label: object, key: str) -> float:
    value = label.get(key) if isinstance(label, dict) else None
    if not isinstance(value, float):
        raise DeckpilotError(
            f'it has no number called "{key}"; write it as {{"scale": 0.01, "angle": 1.57}}'
        )
    return value
