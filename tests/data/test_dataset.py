import numpy as np
import pytest
from PIL import ExifTags, Image

from deckpilot.data.dataset import Dataset
from front_end import load_input, refused
from small_datasets import make_dataset, row_numbers

POSE = (2, 0, 0, 1)


@pytest.mark.parametrize(
    ("size", "rows", "top"),
    [
        *(((side, side), 160, 0) for side in (160, 162, 324)),
        *((size, 120, 20) for size in ((120, 160), (122, 162), (244, 324))),
        ((96, 160), 96, 32),
    ],
)
def test_frames_are_reduced_as_on_the_deck(tmp_path, size, rows, top):
    dataset = make_dataset(tmp_path, [(POSE,)], [row_numbers(*size)])
    pixels, first = dataset.frame(0)
    assert (pixels.shape, pixels.dtype, first) == ((rows, 160), np.uint8, top)
    if size != (120, 160):
        assert (pixels[32 - top :][:96] == load_input(tmp_path / "0.png", (1, 96, 160))).all()


def test_a_cropped_image_keeps_its_row(tmp_path):
    dataset = make_dataset(tmp_path, [(POSE, 0, 0, "", "", 0), (POSE,)], [row_numbers(96)])
    assert [dataset.frame(index)[1] for index in (0, 1)] == [0, 32]


def test_a_bad_image_is_named_with_its_row(tmp_path):
    dataset = make_dataset(tmp_path, [(POSE,)] * 2, [row_numbers(48, 80), row_numbers()])
    (tmp_path / "1.png").write_bytes(b"")
    with refused("row 2", "0.png", "80x48"):
        dataset.frame(0)
    with refused("row 3", "1.png", "damaged"):
        dataset.frame(1)


def test_a_folder_without_labels_is_refused(tmp_path):
    with refused(tmp_path, "labels.csv"):
        Dataset(tmp_path)


def with_subjects(folder, subjects):
    return make_dataset(folder, [(POSE, 0, 0, str(name)) for name in subjects], [row_numbers()])


def test_no_subject_is_on_both_sides(tmp_path):
    dataset = with_subjects(tmp_path, [n % 20 for n in range(200)])
    train, validation = dataset.split(0.2, seed=0)
    assert sorted([*train, *validation]) == list(range(200))
    assert len(validation) == 40
    assert not set(dataset.subject[train]) & set(dataset.subject[validation])
    assert validation.tolist() == dataset.split(0.2, seed=0)[1].tolist()
    assert validation.tolist() != dataset.split(0.2, seed=1)[1].tolist()


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_neither_side_is_empty(tmp_path, share):
    assert all(map(len, with_subjects(tmp_path, "aaaaabbb").split(share, seed=0)))


@pytest.mark.parametrize("name", ["", "ann"])
def test_one_recording_is_split_in_runs(tmp_path, name):
    _, validation = with_subjects(tmp_path, [name] * 1000).split(0.1, seed=0)
    assert len(validation) == 100
    assert (np.diff(validation) > 1).sum() <= 1


def test_frames_without_a_subject_fall_on_both_sides(tmp_path):
    dataset = with_subjects(tmp_path, [*"abcd" * 10, *[""] * 40])
    assert [(dataset.subject[side] == 0).sum() for side in dataset.split(0.25, 0)] == [30, 10]


@pytest.mark.parametrize("size", [(96, 160), (122, 162), (244, 324), (160, 160)])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG"])
def test_images_that_are_stored_turned(tmp_path, kind, orientation, turns, size):
    dataset = make_dataset(tmp_path, [(None,)], [row_numbers(*size)])
    pixels, top = dataset.frame(0)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(row_numbers(*size), turns)).save(tmp_path / "0.png", kind, exif=exif)
    assert dataset.frame(0)[1] == top
    assert np.abs(dataset.frame(0)[0].astype(int) - pixels).max() <= 2
