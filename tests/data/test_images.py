import numpy as np
import pytest
from PIL import Image

from deckpilot import geometry
from deckpilot.data.images import find_inputs, load_input
from front_end import count_refusals, refused, scenes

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
        (Image.new("L", (96, 160)), "is 96x160; this model takes 160x96 or 160x160"),
        (Image.new("1", (5000, 5000)), "scale it down"),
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
    assert [path.name for path in find_inputs(tmp_path)] == ["a.pgm", "b.PNG", "c.npy"]
