import csv
import json
import math

import numpy as np
import pytest
from PIL import Image

from deckpilot.data.dataset import LABELS_FILE, Dataset, Label, write_labels
from front_end import count_refusals, refused
from small_datasets import make_dataset, row_numbers

CLEAN = """image,x_m,y_m,z_m,phi_deg,pitch_deg,roll_deg,subject,room
images/a.png,1.5,-0.25,0.125,45,9,-4.5,ann,lab
images/b.png,,,,,-18,0,,lab
images/c.png,2.25,0.5,0,270,0,0,bo,hall
"""
POSES = [[1.5, -0.25, 0.125, math.pi / 4], [math.nan] * 4, [2.25, 0.5, 0, -math.pi / 2]]
LINES = CLEAN.splitlines()


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(".", ",").replace(",png", ".png")


@pytest.fixture
def load(tmp_path):
    (tmp_path / "images").mkdir()
    for name in "abc":
        Image.fromarray(row_numbers()).save(tmp_path / f"images/{name}.png")

    def load(text):
        (tmp_path / LABELS_FILE).write_bytes(text.encode() if isinstance(text, str) else text)
        return Dataset(tmp_path)

    return load


SAVED = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "quoted commas": "\n".join(f'"{s}"'.replace(";", '","') for s in separated(";").splitlines()),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old mac": CLEAN.replace("\n", "\r"),
    "header": CLEAN.replace("image,x_m", "Image, X (m)").replace("phi_deg", "Phi [°]"),
    "order": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "extra columns": "\n".join(f"{n or ''},{line},{n or 'note'}" for n, line in enumerate(LINES)),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,\n  \n"),
    "title": "Flight 3; by Ann\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "radians": CLEAN.replace("pitch_deg", "pitch_rad")
    .replace(",9,", ",0.1570796,")
    .replace("-18", "-0.3141593"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_labels(load, form):
    dataset = load(SAVED[form])
    np.testing.assert_allclose(dataset.pose, POSES, atol=1e-6)
    np.testing.assert_allclose(np.degrees(dataset.pitch), [9, -18, 0], atol=1e-4)
    np.testing.assert_allclose(np.degrees(dataset.roll), [-4.5, 0, 0], atol=1e-4)
    assert dataset.subject.tolist() == [1, 0, 2]
    assert dataset.image_path(-1) == dataset.folder / "images/c.png"


def test_only_image_and_pose_are_needed(load):
    dataset = load("image,x_m,y_m,z_m,phi_deg\nimages/a.png,2,0,0,5\nimages/b.png\n")
    assert dataset.pose[0, 3] == pytest.approx(math.radians(5))
    assert np.isnan(dataset.pose[1]).all()
    assert not dataset.pitch.any()


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("c.png", "d.png", ("row 4", "images/d.png", "missing")),
        ("2.25", "nan", ("row 4", "x_m", "'nan'")),
        ("2.25", "2_25", ("row 4", "x_m")),
        ("2.25", "#N/A", ("row 4", "x_m")),
        (",,,,,", ",NaN,NaN,NaN,NaN,", ("row 3", "NaN")),
        ("0.125", "", ("row 2", "z_m is empty")),
        (",9,", ",,", ("row 2", "pitch_deg is empty")),
        ("-18", "-180", ("row 3", "pitch_deg", "±90")),
        ("pitch_deg", "pitch_rad", ("row 2", "pitch_rad is 9", "degrees")),
        ("phi_deg", "phi_rad", ("row 2", "phi_rad is 45")),
        ("-4.5", "-0.07", ("row 2", "roll_deg", "radians")),
        ("pitch_deg", "pitch", ("row 1", "pitch has no unit")),
        ("pitch_deg", "pich_deg", ("row 1", "pich_deg")),
        ("x_m", "x_mm", ("row 1", "x_mm")),
        ("z_m", "height", ("row 1", "no column z_m")),
        ("room", "pitch_rad", ("row 1", "pitch_deg and pitch_rad")),
        ("room", "crop_row", ("row 2", "crop_row")),
        ("2.25", "2250", ("row 4", "millimetres")),
        ("2.25", "2,25", ("row 4", "10 cells")),
        ("270,0,0,bo,hall", "27,5,0,0,,", ("row 4", "10 cells")),
        ("ann", '"ann', ("row 2", "quote")),
        ("images/c", "images/../../c", ("row 4", "within the data set")),
        ("images/c", "/images/c", ("row 4", "within the data set")),
        ("images/c", "C:\\images\\c", ("row 4", "within the data set")),
        ("image,", "file,", ("no header",)),
        pytest.param("lab", "x" * 100_000, ("100,000 characters",), id="long"),
    ],
)
def test_a_mistake_is_named_with_its_row(load, old, new, parts):
    with refused(LABELS_FILE, *parts):
        load(CLEAN.replace(old, new, 1))


def test_rows_are_numbered_as_in_a_spreadsheet(load):
    text = "title\n\n" + CLEAN.replace("hall", '"two\nlines"') + "\n" + (LINES[1] + "\n") * 3000
    with refused("row 3008", "gone.png"):
        load(text + "gone.png\n")


def test_other_encodings_and_empty_files_are_explained(load):
    with refused("UTF-8"):
        load(CLEAN.encode("utf-16"))
    with refused("no rows"):
        load(LINES[0])


def test_the_format_has_a_version(load, tmp_path):
    (tmp_path / "dataset.json").write_text('{"version": 2}')
    with refused("dataset.json", "upgrade"):
        load(CLEAN)
    (tmp_path / "dataset.json").write_text("[1]")
    with refused("dataset.json", "damaged"):
        load(CLEAN)


def test_written_labels_read_back_even_when_angles_are_small(tmp_path):
    dataset = make_dataset(tmp_path, [((2, 1, 0.5, 0.03), 0.002, -0.2), (None,)], [row_numbers()])
    np.testing.assert_allclose(dataset.pose, [[2, 1, 0.5, 0.03], [math.nan] * 4], atol=1e-5)
    np.testing.assert_allclose([dataset.pitch, dataset.roll], [[0.002, 0], [-0.2, 0]], atol=1e-5)
    assert json.loads((tmp_path / "dataset.json").read_text())["version"] == 1


def test_written_text_is_no_formula(tmp_path):
    Image.fromarray(row_numbers()).save(tmp_path / "=a.png")
    write_labels(tmp_path, [Label("=a.png", None, 0, 0, "=1+1", '@a,"b"')], {"seed": 3})
    (row,) = csv.DictReader((tmp_path / LABELS_FILE).read_text().splitlines())
    assert (row["image"], row["subject"], row["room"]) == ("./=a.png", "'=1+1", '\'@a,"b"')
    assert Dataset(tmp_path).recipe == {"seed": 3}


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_labels(tmp_path, (Label("a.png", None, 1 / n) for n in (1, 0)), {})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["clean", "semicolons", "quoted commas"])
def test_mutated_files_load_soundly_or_are_refused(load, tmp_path, form):
    def read(_):
        dataset = Dataset(tmp_path)
        assert np.isfinite([dataset.pitch, dataset.roll]).all()
        assert (np.isfinite(dataset.pose).sum(axis=1) % 4 == 0).all()

    assert 0 < count_refusals(SAVED[form].encode(), tmp_path / LABELS_FILE, read, 400) < 400
