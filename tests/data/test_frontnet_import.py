import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from commands import failure, run, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.data.frontnet_import import import_pickle
from deckpilot.data.pickled_frame import PickledFrame, numbers
from deckpilot.geometry import project
from front_end import count_refusals, scenes
from small_datasets import make_dataset, row_numbers

POSES = [[1.5, np.float64(-0.25), 0.125, 0.5], [2.0, 0.5, 0.0, -1.0], [3.0, 0.0, 0.25, 0.0]]


def images(size=(96, 160)):
    return scenes(3, (1, *size))[:, 0]


def frame(size=(96, 160), **columns):
    data = {"x": list(images(size)), "y": POSES, "t": [1, 2, 3]} | columns
    sizes = pd.DataFrame({"c": 1, "w": size[1], "h": size[0]}, index=[0])
    return pd.concat([pd.DataFrame(data), sizes], axis=1)


@pytest.fixture
def command(tmp_path):
    def command(content, protocol=4):
        (tmp_path / "set.pickle").write_bytes(pickle.dumps(content, protocol))
        return "import", tmp_path / "set.pickle", "-o", tmp_path / "data"

    return command


def assert_imported(folder, size=(96, 160)):
    dataset = Dataset(folder)
    np.testing.assert_allclose(dataset.pose, POSES, atol=1e-5)
    assert np.array_equal([dataset.frame(n)[0] for n in range(3)], images(size))
    return dataset


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_recording_keeps_its_pitch_and_sign(command, tmp_path, protocol):
    result = run_json(*command(frame((160, 160), p=[0.1, -0.2, 0.0]), protocol))
    assert result == {"frames": 3, "p_column": "pitch"}
    dataset = assert_imported(tmp_path / "data", (160, 160))
    np.testing.assert_allclose(dataset.pitch, [0.1, -0.2, 0], atol=1e-5)


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_the_layout_before_pandas_1_3(command, tmp_path):
    manager = frame()._mgr
    blocks = [{"values": b.values, "mgr_locs": b.mgr_locs.as_array} for b in manager.blocks]
    state = ([], [], [], {"0.14.1": {"axes": manager.axes, "blocks": blocks}})
    run(*command(Reduced(pd.DataFrame, (), {"_data": Reduced(type(manager), (), state)})))
    assert_imported(tmp_path / "data")


@pytest.mark.parametrize(
    "form",
    [np.ravel, np.asfortranarray, lambda x: x[..., None], lambda x: x.astype(">f4")],
)
def test_images_in_any_array_form(command, tmp_path, form):
    content = frame(x=[form(x) for x in images()], y=list(np.array(POSES)), note=list("abc"))
    run(*command(content, 5))
    assert_imported(tmp_path / "data")


def test_after_augmentation_p_is_the_crop_row(command, tmp_path):
    assert "first row" in run(*command(frame(p=[0, 17, 63])))
    dataset = assert_imported(tmp_path / "data")
    assert [dataset.frame(n)[1] for n in range(3)] == [0, 17, 63]
    assert not dataset.pitch.any()


def test_an_ambiguous_p_is_asked_for(command, tmp_path):
    arguments = command(frame(p=[0, 0, 0]))
    assert "--p-column" in failure(*arguments)
    for meaning, top in (("crop-row", 0), ("pitch", 32), ("ignore", 32)):
        run(*arguments, "--p-column", meaning)
        assert Dataset(tmp_path / "data").frame(0)[1] == top
    assert "not a pitch" in failure(*command(frame(p=[0, 9, 20])), "--p-column", "pitch")


def test_an_image_turned_anticlockwise_lifts_what_is_on_the_right(command, tmp_path):
    run(*command(frame(r=[10, 0, -10])))
    row, _ = project([2, -1, 0], 0, Dataset(tmp_path / "data").roll)
    assert row[0] < row[1] < row[2]


@pytest.mark.parametrize(
    ("content", "part"),
    [
        (frame(p=[3.5, -12.0, 0.0]), "--p-column ignore"),
        (frame((160, 160), p=[0, 17, 63]), "--p-column ignore"),
        (frame(y=[*POSES[:2], [np.nan] * 4]), "column y, index 2"),
        (frame(y=[[1500, 0, 0, 0]] * 3), "wrong unit"),
        (frame(y=[[1, 2, 3]] * 3), "3 values"),
        (frame(x=[*images()[:2], None]), "column x, index 2"),
        (frame(x=list(images() / 255)), "0-255"),
        (frame((48, 80)), "48, 80, 1"),
        (frame().drop(columns="y"), "no column 'y'"),
        (frame()[:0], "no complete rows"),
        ({"x": 1}, "not a pandas DataFrame"),
    ],
)
def test_a_refusal_leaves_nothing(command, tmp_path, content, part):
    message = failure(*command(content))
    assert "set.pickle" in message
    assert part in message
    assert [path.name for path in tmp_path.iterdir()] == ["set.pickle"]


def test_nothing_in_a_pickle_is_called(command, tmp_path):
    mark = tmp_path / "mark.npy"
    assert "not plain data" in failure(*command(Reduced(open, (str(mark), "w"))))
    assert "DataFrame" in failure(*command(Reduced(np.save, (str(mark), 1))))
    assert not mark.exists()


def test_pickles_add_to_a_set_and_none_is_there_twice(command, tmp_path):
    make_dataset(tmp_path / "data", [(None,)], [row_numbers()])
    for content in (frame(), frame(p=[0, 7, 64]), frame()):
        run(*command(content))
    dataset = Dataset(tmp_path / "data")
    assert [dataset.frame(index)[1] for index in range(1, len(dataset))] == [0, 7, 64, 32, 32, 32]
    assert np.isnan(dataset.pose[0]).all()


@pytest.mark.filterwarnings("ignore:invalid escape")
@pytest.mark.parametrize("protocol", [2, 5])
def test_mutated_pickles_are_read_or_refused(tmp_path, protocol):
    def read(path):
        content = PickledFrame(path)
        return [numbers(cell) for name in content.names for cell in content.column(name)]

    original = pickle.dumps(frame((2, 2), p=[0.1, 0.2, 0.3]), protocol)
    assert 0 < count_refusals(original, tmp_path / "set.pickle", read, 400) < 400


def test_mutated_pickles_import_whole_or_not_at_all(tmp_path):
    def read(path):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        import_pickle(path, tmp_path / "data")
        assert len(Dataset(tmp_path / "data")) == 3

    # One image three times over, at the end, so that the mutations hit the structure.
    content = frame(x=[images()[0]] * 3, p=[0.1, 0.2, 0.3])[["y", "p", "x"]]
    original = pickle.dumps(content, 4)
    assert count_refusals(original, tmp_path / "set.pickle", read, 200, span=700)
