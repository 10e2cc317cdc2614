import json
import math
from contextlib import suppress

import numpy as np
import pytest
from geopose_cases import write_labels
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from commands import failure
from deckpilot.errors import DeckpilotError
from deckpilot.geopose import cleaning, formats, rasters
from deckpilot.geopose.catalogue import read_catalogue
from deckpilot.geopose.places import split_by_place
from deckpilot.geopose.render import render
from deckpilot.geopose.store import Store
from deckpilot.geopose.units import Unit

NOISE = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)


@pytest.fixture
def data(tmp_path):
    folder, heights = tmp_path / "train", np.full((64, 64), 250, np.uint16)
    heights[0, 0] = 65535
    for name in ("ARG_abcdef", "ARG_ABCDEF1"):
        write_labels(folder, name, heights, 0.01, 1.5)
        Image.fromarray(NOISE).save(folder / f"{name}_RGB.j2k")
    return folder


def test_the_challenges_files_are_read_in_metres(data):
    (data.parent / "metadata.csv").write_text("id;city;gsd\nabcdef;ARG;0,31\nABCDEF1;ARG;0,4\n")
    view = read_catalogue(data)[1]
    assert (view.city, view.pixel_size, view.pose) == ("ARG", 0.31, (1.0, 1.5))
    assert np.isnan(view.heights()[0, 0])
    assert view.heights()[1, 1] == 2.5
    assert np.array_equal(rasters.read_rgb(view.image), NOISE)


def test_the_original_release_is_in_metres_and_names_its_places(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "JAX_Tile_163_RGB_010.tif")
    Image.fromarray(np.full((64, 64), 7, np.float32)).save(tmp_path / "JAX_Tile_163_AGL_010.tif")
    (tmp_path / "JAX_Tile_163_VFLOW_010.json").write_text('{"scale": 1, "angle": 2}')
    (view,) = read_catalogue(tmp_path)
    assert (view.place, view.pose, view.heights().max()) == ("JAX_Tile_163", (1, 2), 7)


def _truncate(path):
    path.write_bytes(path.read_bytes()[:4000])


def _writing(text):
    return lambda path: path.write_text(text)


def _saving(pixels):
    return lambda path: Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("ARG_abcdef_RGB.j2k", _truncate, "damaged"),
        ("ARG_abcdef_RGB.j2k", _writing("<html>"), "damaged"),
        ("ARG_abcdef_RGB.j2k", _saving(NOISE[..., 0]), "8-bit RGB"),
        ("ARG_abcdef_AGL.tif", _truncate, "damaged"),
        ("ARG_abcdef_AGL.tif", lambda path: path.unlink(), "no such file"),
        ("ARG_abcdef_AGL.tif", _saving(np.zeros((64, 65), np.uint16)), "is 65x64 but"),
        ("ARG_abcdef_AGL.tif", _saving(np.zeros((64, 64), np.float32)), "--unit"),
        ("ARG_abcdef_VFLOW.json", lambda path: path.unlink(), "label is missing"),
        ("ARG_abcdef_VFLOW.json", _writing('{"scale": 0.01,'), "not valid JSON"),
        ("ARG_abcdef_VFLOW.json", _writing('{"scale": 0.01}'), '"angle"'),
        ("ARG_abcdef_VFLOW.json", _writing('{"scale": 0.01, "angle": 90}'), "radians"),
        ("metadata.csv", _writing("id,city,gsd\nabcdef,ARG,0.3\n"), "no row for ARG_ABCDEF1"),
        ("metadata.csv", _writing("id,city,gsd\nabcdef,ARG,fine\n"), "row 2"),
    ],
)
def test_a_bad_file_is_named(data, file, damage, cause):
    damage(data / file)
    message = failure("geopose", "train", data, "-o", data.parent / "run", "--crop", 64)
    assert file in message
    assert cause in message
    assert not (data.parent / "run").exists()


def test_an_unknown_no_data_value_is_not_taken_for_a_height(tmp_path):
    Image.fromarray(np.array([[3, -9999]], np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(DeckpilotError, match=r"a\.tif holds a height of -9999 m"):
        formats.read_heights(tmp_path / "a.tif", Unit.M)


JSON_VALUES = st.none() | st.booleans() | st.floats() | st.integers() | st.just("1")


@settings(max_examples=50)
@given(st.dictionaries(st.sampled_from(["scale", "angle"]), JSON_VALUES) | JSON_VALUES)
def test_any_label_is_finite_unknown_or_refused(tmp_path_factory, label):
    path = tmp_path_factory.getbasetemp() / "fuzz_VFLOW.json"
    path.write_text(json.dumps(label))
    with suppress(DeckpilotError):
        assert all(map(math.isfinite, formats.read_pose(path, Unit.M) or ()))


def test_shrinking_masks_first_and_rescales_the_scale(data, tmp_path):
    store = Store(read_catalogue(data), tmp_path / "cache", reduction=8, clean=False)
    assert np.array_equal(store.get(0, "measured"), np.full((8, 8), 2.5))
    assert store.poses[0] == (1 / 8, 1.5)
    assert np.isnan(cleaning.shrunk_heights(np.full((2, 2), np.nan, np.float32), 2)).all()


@pytest.mark.parametrize(
    ("city", "pixels", "becomes"),
    [("ARG", 500, 30), ("ATL", 99, 3), ("ATL", 101, 50), ("JAX", 5, 50), ("OMA", 5, 50)],
)
def test_outliers_follow_the_papers_text(city, pixels, becomes):
    heights = np.full((1, 2000), 3, np.float32)
    heights[0, :pixels], heights[0, -1] = 50, np.nan
    cleaned = cleaning.without_outliers(heights, city)
    np.testing.assert_array_equal(cleaned, np.where(heights == 50, becomes, heights))


def test_written_heights_are_clamped_not_wrapped(tmp_path):
    formats.write_heights(tmp_path / "a.tif", np.array([[-1, 1.234, 700, np.nan]], np.float32))
    with Image.open(tmp_path / "a.tif") as image:
        assert np.asarray(image).tolist() == [[0, 123, 65534, 65535]]
        assert image.info["compression"] == "tiff_adobe_deflate"


def test_places_are_found_from_the_heights_and_never_split(tmp_path):
    render(tmp_path / "data", places=12, views=2, side=96)
    named = [view.place for view in read_catalogue(tmp_path / "data")]
    table = tmp_path / "data/metadata.csv"
    table.write_text(table.read_text().replace("place", "unused"))
    views = read_catalogue(tmp_path / "data")
    found = Store(views, tmp_path / "cache", reduction=1, clean=False).places()
    assert len(set(found)) == len(set(zip(found, named, strict=True))) == 12
    parts = [{named[index] for index in part} for part in split_by_place(views, found)]
    assert list(map(len, parts)) == [4, 4, 4]
    tested = split_by_place(views, found, "ATL").test
    assert tested == [index for index, view in enumerate(views) if view.city == "ATL"]
