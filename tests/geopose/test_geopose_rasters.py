import os
from contextlib import suppress

import numpy as np
import pytest
import rasterio
from geopose_cases import write_raster
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from deckpilot.errors import DeckpilotError
from deckpilot.geopose import formats, rasters
from deckpilot.geopose.units import Unit

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PICTURE = np.random.default_rng(0).integers(240, size=(40, 50, 3), dtype=np.uint8)
LOSSLESS = {"reversible": True, "quality": 100}
LAYOUTS = {
    "a.png": {},
    "a.jp2": LOSSLESS,
    "a.j2k": LOSSLESS | {"driver": "JP2OpenJPEG"},
    "rgb.tif": {"photometric": "RGB"},
    "planes.tif": {"interleave": "band", "endianness": "big"},
    "tiles.tif": {"tiled": True, "compress": "lzw", "bigtiff": "yes"},
}


def deep(bits, picture=PICTURE):
    return np.rint(picture / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 10, 11, 12, 14, 16])
@pytest.mark.parametrize("name", LAYOUTS)
def test_16_bit_files_give_the_picture_whatever_bits_they_use(tmp_path, name, bits):
    write_raster(tmp_path / name, deep(bits), **LAYOUTS[name])
    assert np.array_equal(rasters.read_rgb(tmp_path / name), PICTURE)


@pytest.mark.parametrize(
    "values", [PICTURE / np.float32(255), np.float32(PICTURE), np.int16(deep(11))]
)
def test_other_types_of_value(tmp_path, values):
    write_raster(tmp_path / "a.tif", values)
    assert np.array_equal(rasters.read_rgb(tmp_path / "a.tif"), PICTURE)


@pytest.mark.parametrize(("fill", "no_data"), [(65535, None), (30000, 30000)])
def test_fill_and_hot_pixels_do_not_darken_the_picture(tmp_path, fill, no_data):
    values = deep(11)
    values[:10], values[10, 0, 0] = fill, 40000
    write_raster(tmp_path / "a.tif", values, nodata=no_data)
    assert np.array_equal(rasters.read_rgb(tmp_path / "a.tif")[11:], PICTURE[11:])


def test_a_dim_picture_keeps_the_depth_that_the_file_or_the_user_states(tmp_path):
    write_raster(tmp_path / "a.tif", deep(12, PICTURE // 4), nbits=12)
    write_raster(tmp_path / "b.tif", deep(12, PICTURE // 4))
    assert np.array_equal(rasters.read_rgb(tmp_path / "a.tif"), PICTURE // 4)
    assert np.array_equal(rasters.read_rgb(tmp_path / "b.tif", 12), PICTURE // 4)


def test_further_bands_need_their_colours_marked(tmp_path):
    write_raster(path := tmp_path / "a.tif", deep(11)[..., [2, 1, 0, 0]])
    with pytest.raises(DeckpilotError, match="which of its 4 bands"):
        rasters.read_rgb(path)
    with rasterio.open(path, "r+") as raster:
        raster.colorinterp = [ColorInterp[name] for name in ("blue", "green", "red", "undefined")]
    assert np.array_equal(rasters.read_rgb(path), PICTURE)


GRID = {"crs": "EPSG:32617", "transform": rasterio.Affine(0.3, 0, 435000, 0, -0.3, 3355000)}
POINTS = [GroundControlPoint(n, n * n, -81.5 + n / 1e4, 30.3, 0) for n in range(3)]
TERMS = [1.0] + [0.5] * 19
POLYNOMIALS = RPC(10, 500, 30.3, 0.1, TERMS, TERMS, 20, 20, -81.5, 0.1, TERMS, TERMS, 25, 25)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("a.tif", GRID),
        ("a.jp2", GRID),
        ("a.png", GRID),
        ("a.tif", {"crs": "EPSG:4326", "gcps": POINTS}),
        ("a.tif", {"rpcs": POLYNOMIALS}),
        ("a.tif", {}),
    ],
)
def test_heights_lie_where_the_image_does(tmp_path, name, place):
    def position(path):
        with rasterio.open(path) as raster:
            points, crs = raster.gcps
            return raster.crs, raster.transform, [(p.row, p.x, crs) for p in points], raster.rpcs

    write_raster(tmp_path / name, PICTURE, **place)
    formats.write_heights(tmp_path / "h.tif", np.ones((40, 50), np.float32), tmp_path / name)
    assert position(tmp_path / "h.tif") == position(tmp_path / name)


def test_heights_that_a_file_marks_as_unknown(tmp_path):
    write_raster(tmp_path / "a.tif", np.float32([[[3], [-99]]]), nodata=-99)
    np.testing.assert_array_equal(formats.read_heights(tmp_path / "a.tif", Unit.M), [[3, np.nan]])


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.png"), "zip:a!b?c=#.png", "é ü.png"])
def test_any_file_name(tmp_path, name):
    Image.fromarray(PICTURE).save(tmp_path / name)
    assert np.array_equal(rasters.read_rgb(tmp_path / name), PICTURE)


def test_formats_that_refer_to_other_files_are_not_read(tmp_path):
    (tmp_path / "a.tif").write_text(
        '<VRTDataset rasterXSize="1" rasterYSize="1"><VRTRasterBand band="1"/></VRTDataset>'
    )
    with pytest.raises(DeckpilotError, match="not a JPEG 2000"):
        rasters.image_shape(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".jp2", ".tif"])
def test_damaged_files_are_read_or_refused(tmp_path, suffix, capfd):
    Image.fromarray(PICTURE).save(path := tmp_path / f"a{suffix}")
    sound, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    sound[: len(sound) * 2 // 3].tofile(path)
    with pytest.raises(DeckpilotError, match="damaged"):
        rasters.read_rgb(path)
    for _ in range(int(os.environ.get("DECKPILOT_EXAMPLES", 30))):
        mutated = sound.copy()
        mutated[random.integers(200, size=2)] = random.integers(256, size=2)
        mutated.tofile(path)
        with suppress(DeckpilotError):
            assert rasters.read_rgb(path).dtype == np.uint8
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("bits", [10, 11, 12, 14])
def test_a_dim_picture_of_unknown_depth_is_refused(tmp_path, bits):
    write_raster(tmp_path / "a.png", deep(bits, PICTURE // 3))
    with pytest.raises(DeckpilotError, match=r"16 bits.*--bits"):
        rasters.read_rgb(tmp_path / "a.png")
