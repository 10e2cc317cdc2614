import math
import os

import numpy as np
import pytest
from captures import FRAME_TIMES, OFFSET, Take, save

from commands import failure, run
from deckpilot.data.dataset import Dataset
from small_datasets import make_dataset, row_numbers

FRAMES = len(FRAME_TIMES)


@pytest.fixture
def command(tmp_path):
    def arguments(seed, subject, offset=OFFSET):
        take, folder = Take(seed, 20), tmp_path / f"take{seed}"
        if not folder.exists():
            take.record(folder)
            save(folder / "mocap.csv", take.plain())
        options = "--offset", offset, "--subject", subject, "-o", tmp_path / "set"
        return "import", folder, "--mocap", folder / "mocap.csv", *options

    return arguments


def test_a_second_import_adds_and_keeps_the_users_files(command, tmp_path):
    run(*command(1, "anna"))
    first = Dataset(folder := tmp_path / "set")
    for name in ("notes.txt", "images/mine.png"):
        (folder / name).write_text("mine")
    run(*command(2, "ben"))
    both = Dataset(folder)
    assert np.bincount(both.subject).tolist() == [0, FRAMES, FRAMES]
    assert np.array_equal(both.pose[:FRAMES], first.pose)
    assert len({both.image_path(index) for index in range(len(both))}) == 2 * FRAMES
    assert (folder / "notes.txt").exists()
    assert (folder / "images/mine.png").read_text() == "mine"


@pytest.mark.parametrize("seed", [1, 2])
def test_a_repeated_import_corrects_its_own_rows_only(command, tmp_path, seed):
    folder = tmp_path / "set"
    for number in (1, 2, seed):
        run(*command(number, "anna"))
    assert not (folder / "kept").exists()
    before, text = Dataset(folder), (folder / "labels.csv").read_bytes()
    run(*command(seed, "Anna", OFFSET + 0.05))
    after = Dataset(folder)
    assert len(after) == len(before) == 2 * FRAMES
    assert np.array_equal(after.pose[:FRAMES], before.pose[:FRAMES])
    assert not np.array_equal(after.pose[FRAMES:], before.pose[FRAMES:])
    assert (folder / "kept/1/labels.csv").read_bytes() == text


def test_a_hand_made_set_keeps_its_form(command, tmp_path):
    make_dataset(folder := tmp_path / "set", [(None,)], [row_numbers()])
    image = Dataset(folder).image_path(0).relative_to(folder)
    (folder / "dataset.json").unlink()
    text = f'Mine\nNote;Image;X (m);Y (m);Z (m);phi_rad\n"é; a";{image};1,5;0;0;0,5\n'
    (folder / "labels.csv").write_text(text, "utf-8-sig")
    run(*command(1, "anna"))
    lines = (folder / "labels.csv").read_text("utf-8").splitlines()
    assert lines[0] == "\ufeffMine"
    assert lines[2] == f'"é; a";{image};1,5;0;0;0,5;0;0;'
    assert "." not in lines[3].replace(".png", "")
    run(*command(1, "anna")[:-1], tmp_path / "alone")
    both, alone = Dataset(folder), Dataset(tmp_path / "alone")
    assert np.allclose(both.pose, [[1.5, 0, 0, 0.5], *alone.pose], atol=1e-5)
    assert np.allclose(both.pitch, [0, *alone.pitch])


def test_a_failed_import_changes_nothing(command, tmp_path):
    run(*command(1, "anna"))
    before = sorted(os.walk(tmp_path / "set"))
    arguments = command(2, "ben")
    (tmp_path / "take2/images/0000040.png").unlink()
    assert "is missing" in failure(*arguments)
    assert sorted(os.walk(tmp_path / "set")) == before


@pytest.mark.parametrize(
    "spellings",
    [
        ("Anna", "anna", "ANNA "),
        ("Zo\u00eb", "Zoe\u0308", "ZO\u00cb"),
        ("Anna B", "anna\u00a0 b", "Anna_B\u200b"),
        ("Wei\u00df", "WEISS", "\uff37eiss"),
        ("7", "07", "7.0"),
    ],
)
def test_one_subjects_spellings_stay_on_one_side(tmp_path, spellings):
    names = [*spellings, "ben", "70", "s7"]
    make_dataset(tmp_path, [((1, 0, 0, math.pi / 2), 0, 0, n) for n in names], [row_numbers()] * 6)
    assert Dataset(tmp_path).subject.tolist() == [1, 1, 1, 2, 3, 4]
