import sys

import numpy as np
import pytest
from PIL import Image

from deckpilot import geometry
from deckpilot.data.images import find_inputs, read_pixels
from front_end import count_refusals, load_input, refused, scenes

SHAPE = (1, 96, 160)
GREY = scenes(1, SHAPE)[0, 0]
IMAGE = Image.fromarray(GREY)


def shuffled_palette():
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    return image


FORMS = {
    **{f"grey.{suffix}": IMAGE for suffix in ("png", "pgm", "bmp", "tif", "gif", "PNG")},
    **{f"{mode}.png": IMAGE.convert(mode) for mode in ("RGB", "RGBA", "LA")},
    **{f"deep.{end}": Image.fromarray(GREY * np.uint16(257)) for end in ("png", "pgm", "tif")},
    "shifted.png": Image.fromarray(GREY * np.uint16(256)),
    "rgb.ppm": IMAGE.convert("RGB"),
    "float.tif": IMAGE.convert("F"),
    "palette.png": shuffled_palette(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name):
    FORMS[name].save(tmp_path / name)
    loaded = load_input(tmp_path / name, SHAPE)
    assert loaded.dtype == np.uint8
    np.testing.assert_array_equal(loaded, GREY[None])


@pytest.mark.parametrize(("name", "tolerance"), [("a.png", 0), ("a.tif", 0), ("a.jpg", 2)])
def test_exif_rotation_is_applied(tmp_path, name, tolerance):
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"quality": 100} if tolerance else {}
    Image.fromarray(np.rot90(GREY)).convert("RGB").save(tmp_path / name, exif=exif, **options)
    assert np.abs(load_input(tmp_path / name, SHAPE).astype(int) - GREY).max() <= tolerance


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "RGB", "I;16"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_tiff_is_turned_upright(tmp_path, orientation, mode, compression):
    turned = GREY.T if orientation > 4 else GREY
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [0], 7: [0, 1], 8: [1]}.get(orientation, [])
    stored = np.flip(turned, flips)
    image = Image.fromarray(stored * np.uint16(257) if mode == "I;16" else stored).convert(mode)
    image.save(tmp_path / "a.tif", tiffinfo={0x0112: orientation}, compression=compression)
    np.testing.assert_array_equal(load_input(tmp_path / "a.tif", SHAPE)[0], GREY)


DEEP_FORMS = {
    "a.png": {"driver": "PNG"},
    "a.pnm": {"driver": "PNM"},
    "a.jp2": {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100},
    "a.tif": {},
    "planar.tif": {"interleave": "band", "compress": "deflate"},
    "big-endian.tif": {"endianness": "big", "bigtiff": "yes"},
}


def write_bands(path, values, **options):
    rasterio = pytest.importorskip("rasterio")
    count, height, width = values.shape
    with rasterio.open(
        path,
        "w",
        options.pop("driver", "GTiff"),
        width,
        height,
        count,
        dtype=values.dtype,
        **options,
    ) as image:
        image.write(values)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", DEEP_FORMS)
@pytest.mark.parametrize("channels", [1, 3])
def test_10_to_14_bits_in_16_are_read_at_their_brightness_or_refused(tmp_path, name, channels):
    pixels, path = scenes(1, (channels, 40, 50))[0], tmp_path / name
    pixels[:, 0, 0] = 240
    for bits in (10, 11, 12, 14, 16):
        write_bands(path, np.rint(pixels * ((2**bits - 1) / 255)).astype("u2"), **DEEP_FORMS[name])
        np.testing.assert_array_equal(read_pixels(path, channels), pixels)
    write_bands(path, pixels.astype("u2") * 5, **DEEP_FORMS[name])
    with refused(name, "how many of the 16 bits", "8 bits"):
        read_pixels(path, channels)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "options"), [("a.tif", {"nbits": 12}), ("a.pnm", {"driver": "PNM", "maxval": 4095})]
)
def test_a_dark_image_that_states_its_depth_stays_dark(tmp_path, channels, name, options):
    dark = scenes(1, (channels, 40, 50))[0] // 4
    write_bands(tmp_path / name, np.rint(dark * (4095 / 255)).astype("u2"), **options)
    np.testing.assert_array_equal(read_pixels(tmp_path / name, channels), dark)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_deep_colour_is_refused_without_its_reader(tmp_path, monkeypatch):
    write_bands(tmp_path / "a.png", np.full((3, 4, 4), 4095, "u2"), driver="PNG")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("16 bits", "install"):
        read_pixels(tmp_path / "a.png", 1)


def test_a_colour_model_gets_channels_first(tmp_path):
    pixels = scenes(1, (3, 5, 7))[0]
    Image.fromarray(pixels.transpose(1, 2, 0)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load_input(tmp_path / "a.png", (3, 5, 7)), pixels)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", ">f8"])
@pytest.mark.parametrize("leading", [(), (1,), (1, 1)])
def test_tensors(tmp_path, dtype, leading):
    np.save(tmp_path / "a.npy", GREY.astype(dtype).reshape(*leading, *GREY.shape))
    np.testing.assert_array_equal(load_input(tmp_path / "a.npy", SHAPE), GREY[None])


def halved(x):
    x = x.astype(int)
    return (x[::2, ::2] + x[::2, 1::2] + x[1::2, ::2] + x[1::2, 1::2] + 2) // 4


@pytest.mark.parametrize(
    ("size", "reduce"),
    [
        ((96, 160), lambda x: x),
        ((160, 160), lambda x: x[geometry.CENTRE_CROP_ROW : 128]),
        ((120, 160), lambda x: x[12:108]),
        ((162, 162), lambda x: x[33:129, 1:161]),
        ((122, 162), lambda x: x[13:109, 1:161]),
        ((324, 324), lambda x: halved(x)[33:129, 1:161]),
        ((244, 324), lambda x: halved(x)[13:109, 1:161]),
    ],
)
def test_camera_frames_are_reduced_as_on_the_deck(tmp_path, size, reduce):
    frame, path = scenes(1, (1, *size))[0, 0], tmp_path / "frame.png"
    Image.fromarray(frame).save(path)
    np.testing.assert_array_equal(load_input(path, SHAPE)[0], reduce(frame))
    np.testing.assert_array_equal(load_input(path, (1, 48, 80))[0], halved(reduce(frame)))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.new("1", (9000, 9000)), "scale it down"),
        (Image.fromarray(GREY.astype(np.uint16)), "scale of a 16-bit"),
    ],
)
def test_unsuitable_images(tmp_path, image, cause):
    image.save(tmp_path / "a.png")
    with refused("a.png", cause):
        load_input(tmp_path / "a.png", SHAPE)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (GREY / 255, "not normalised"),
        (GREY - 128.0, "raw 0-255"),
        (GREY * np.nan, "nan"),
        (np.dstack([GREY] * 2), "(96, 160, 2)"),
        (GREY.astype(str), "raw 0-255"),
        (GREY.astype(object), "damaged"),
    ],
)
def test_unsuitable_tensors(tmp_path, tensor, cause):
    np.save(tmp_path / "a.npy", tensor)
    with refused("a.npy", cause):
        load_input(tmp_path / "a.npy", SHAPE)


def test_missing_and_truncated_files(tmp_path):
    path = tmp_path / "a.pgm"
    with refused(path, "not a file"):
        load_input(path, SHAPE)
    IMAGE.save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with refused(path, "damaged"):
        load_input(path, SHAPE)


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.jpg", "a.npy"])
def test_mutated_files_are_read_or_refused(tmp_path, name):
    path = tmp_path / name
    np.save(path, GREY) if name == "a.npy" else IMAGE.save(path)
    assert count_refusals(path.read_bytes(), path, lambda p: load_input(p, SHAPE), 60, span=200)


def test_finding_inputs(tmp_path):
    with refused(tmp_path, "no images"):
        find_inputs(tmp_path)
    with refused("absent", "give a folder"):
        find_inputs(tmp_path / "absent")
    for name in ("b.PNG", "a.pgm", "c.npy", "._a.pgm", "Thumbs.db", "labels.csv"):
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    for name in ("class/d.png", ".cache/e.png", "__MACOSX/f.png"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "class/loop").symlink_to(tmp_path)
    assert [path.name for path in find_inputs(tmp_path)] == ["a.pgm", "b.PNG", "c.npy", "d.png"]
