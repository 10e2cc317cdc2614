"""Satellite images and planes of heights as files, through rasterio."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError, naming
from deckpilot.geopose.pose import Heights, Pixels

try:
    import rasterio
    from rasterio._err import CPLE_BaseError
    from rasterio.enums import ColorInterp
    from rasterio.errors import RasterioError
except ModuleNotFoundError as missing:
    raise DeckpilotError(
        "satellite images need rasterio; run `pip install 'deckpilot[geopose]'`"
    ) from missing

MAX_SIDE = 13_000
# GDAL also reads formats that fetch from the network or run code, such as VRT.
_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG"]
_SETTINGS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # these two would read a file cut short as whole
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or each file of a folder would list all the others
}
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
# By the bits that sensors fill. A picture that stays lower may be a dim one of a deeper sensor.
_LEAST_TOPS = {depth: 0.75 * 2**depth for depth in (8, 10, 11, 12, 14)} | {16: 2**14}
_SAMPLED_SIDE, _ROWS_AT_ONCE = 1024, 256


def image_shape(path: Path) -> tuple[int, int]:
    with _opened(path) as raster:
        return raster.height, raster.width


def value_type(path: Path) -> np.dtype[Any]:
    with _opened(path) as raster:
        return np.dtype(str(raster.dtypes[0]))


def read_rgb(path: Path, bits: int | None = None) -> Pixels:
    """Deeper pixels are scaled to 8 bits. `bits` says how many of their 16 are in use."""
    with _opened(path) as raster:
        indices = _colour_bands(raster)
        bands = np.empty((raster.height, raster.width, 3), raster.dtypes[0])
        raster.read(indices, out=bands.transpose(2, 0, 1))
        declared = int(raster.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
        if bands.dtype == np.uint8 and not declared:
            return bands
        white = 2 ** (bits or declared) - 1 if bits or 0 < declared < 16 else None
        return _as_8_bits(bands, white or _white(bands, raster.nodata), raster.nodata)


def read_plane(path: Path) -> Heights:
    """NaN where the file marks a value as unknown."""
    with _opened(path) as raster:
        if raster.count > 1 or raster.colorinterp[0] == ColorInterp.palette:
            raise DeckpilotError("it holds colours or several bands; give one band of heights")
        plane: Heights = raster.read(1, out_dtype="float32")
        if raster.nodata:  # 0 is the ground, whatever a converter declared
            plane[plane == np.float32(raster.nodata)] = np.nan
        return plane


def write_plane(path: Path, plane: NDArray[np.uint16], no_data: int, like: Path | None) -> None:
    """As a TIFF that lies where the image `like` does on the map."""
    place = _georeferencing(like) if like else {}
    rows, columns = plane.shape
    # Written through Python, whose errors say that a disk is full.
    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile() as file:
        with file.open(
            "GTiff", columns, rows, 1, dtype="uint16", nodata=no_data, compress="deflate", **place
        ) as raster:
            raster.write(plane, 1)
        path.write_bytes(file.getbuffer())


def _georeferencing(path: Path) -> dict[str, Any]:
    """A map's grid, ground control points, or the polynomials that unprojected images come with."""
    with _opened(path) as raster:
        points, points_crs = raster.gcps
        place = {"crs": raster.crs or points_crs, "rpcs": raster.rpcs}
        if not raster.transform.is_identity:
            return place | {"transform": raster.transform}
        return place | {"gcps": points}


def _colour_bands(raster: Any) -> list[int]:
    kinds = list(raster.colorinterp)
    if all(colour in kinds for colour in _COLOURS):
        return [kinds.index(colour) + 1 for colour in _COLOURS]
    if len(kinds) == 3 or kinds[3:] == [ColorInterp.alpha]:
        return [1, 2, 3]
    if len(kinds) < 3:
        raise DeckpilotError("it is grey or has a palette; save it as 8-bit RGB or 16-bit RGB")
    raise DeckpilotError(
        f"it does not say which of its {len(kinds)} bands are red, green and blue; "
        "save those three alone, as with `gdal_translate -b 3 -b 2 -b 1`"
    )


def _white(bands: NDArray[Any], no_data: float | None) -> float:
    """The top of the bits that the picture fills, apart from fill and stray hot pixels."""
    values = bands[:: len(bands) // _SAMPLED_SIDE + 1, :: bands.shape[1] // _SAMPLED_SIDE + 1]
    fill = np.iinfo(bands.dtype).max if bands.dtype.kind in "iu" else np.inf
    values = values[(values > 0) & (values < fill) & (values != no_data)]
    top = values[values <= 4 * np.percentile(values, 99.9)].max() if len(values) else 0
    if not top or (bands.dtype.kind == "f" and top < 2):
        return 1.0
    for depth, least in _LEAST_TOPS.items():
        if least <= top < 2**depth:
            return float(2**depth - 1)
    raise DeckpilotError(
        f"it has {8 * bands.itemsize} bits a band, and its values, up to {top:g}, do not show how "
        "many are in use; give the sensor's depth, as in --bits 11, or stretch it to 8-bit RGB"
    )


def _as_8_bits(bands: NDArray[Any], white: float, no_data: float | None) -> Pixels:
    pixels = np.empty(bands.shape, np.uint8)
    for top in range(0, len(bands), _ROWS_AT_ONCE):
        part = bands[top : top + _ROWS_AT_ONCE]
        scaled = np.nan_to_num(np.where(part == no_data, 0, part * np.float32(255 / white)))
        pixels[top : top + _ROWS_AT_ONCE] = np.rint(scaled.clip(0, 255))
    return pixels


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with naming(path), ExitStack() as stack:
        if not path.is_file():
            raise DeckpilotError("there is no such file; restore it, or correct the name")
        file, name = stack.enter_context(path.open("rb")), str(path.absolute())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(rasterio.Env(**_SETTINGS))
        try:
            if name != name.encode(errors="replace").decode():  # GDAL takes only UTF-8 names
                name = stack.enter_context(rasterio.MemoryFile(file.read())).name
            with rasterio.DatasetReader(name, driver=_DRIVERS) as raster:
                if raster.width * raster.height > MAX_SIDE**2:
                    raise DeckpilotError(
                        f"it has over {MAX_SIDE}x{MAX_SIDE} pixels; cut it into parts"
                    )
                if "complex" in raster.dtypes[0]:
                    raise DeckpilotError("it holds complex numbers; give an optical image")
                yield raster
        except (RasterioError, ValueError, LookupError, CPLE_BaseError) as error:
            raise DeckpilotError(
                "it is damaged, or not a JPEG 2000, TIFF, PNG or JPEG image; copy it again"
            ) from error
