import math

import numpy as np
import onnx
import pytest

from commands import failure, run, run_json
from deckpilot.evaluate.bench import RunResult
from deckpilot.evaluate.quantizing import calibration_images
from deckpilot.evaluate.scores import Presence, Samples, collect, score
from deckpilot.graph.signature import PITCH, POSE, PRESENCE, Signature
from deckpilot.train.checkpoint import save_checkpoint
from deckpilot.train.frontnet import Architecture, untrained
from front_end import SMALL, every_feature, export, scenes
from small_datasets import make_dataset, row_numbers

NOBODY = [math.nan] * 4


def samples(truth, outputs, in_view):
    zeros = np.zeros(len(truth))
    return Samples(np.float32(truth), np.float32(outputs), zeros, zeros, np.array(in_view), zeros)


WORKED = samples(
    [[1, 0, 0, -1], [2, 0, 1, 1], [3, 0, 2, 3], [9, 9, 9, 0], NOBODY, NOBODY],
    [
        [1.5, 0, 1, -1 + math.tau, 0.9],
        [2, 0.3, 1, 0.5, 0.8],
        [2.5, 0, 1, 0, 0.1],
        *([0, 0, 0, 0, presence] for presence in (0.9, 0.7, 0.2)),
    ],
    [True] * 3 + [False] * 3,
)


def test_a_worked_example():
    scores = score(WORKED)
    assert scores.r2 == pytest.approx({"x": 0.75, "y": None, "z": 0, "phi": 0.875}, abs=1e-6)
    assert scores.mae == pytest.approx({"x": 1 / 3, "y": 0.1, "z": 2 / 3, "phi": 0.25}, abs=1e-6)
    assert scores.samples == {"total": 6, "in_view": 3, "phi": 2, "empty": 2, "out_of_view": 1}
    assert scores.presence == Presence(accuracy=3 / 5, recall=2 / 3, false_alarm_rate=1 / 2)


def test_scores_without_samples_are_undefined():
    scores = score(WORKED[WORKED.truth[:, 0] > 5])
    assert {*scores.r2.values(), *scores.mae.values()} == {None}
    assert scores.presence == Presence(None, None, None)


class Echo:
    """Gives the first pixel as x and the state as y, with its outputs in another order."""

    signature = Signature((1, 96, 160), (PITCH,), (PRESENCE, *POSE))

    def run(self, image, states):
        return RunResult(np.float32([1, image[0, 0, 0], states[0], 0, 0]))


def test_each_crop_comes_with_its_own_pitch(tmp_path):
    labels = [((2, 0, 0, 0), 0.1), (None,), ((2, 0, 0, 0), 0, 0, "", "", 10)]
    dataset = make_dataset(tmp_path, labels, [row_numbers(n) for n in (160, 120, 96)])
    centre, every = collect(Echo(), dataset), collect(Echo(), dataset, all_pitches=True)
    assert centre.crop_row.tolist() == [32, 32, 10]
    assert centre.outputs[:, 0].tolist() == [32, 12, 0]
    assert every.crop_row.tolist() == [*range(65), *range(20, 45), 10]
    first = every[every.frame == 0]
    assert first.outputs[:, 0].tolist() == list(range(65))
    expected = 0.1 + np.radians(np.linspace(-17, 17, 65))
    np.testing.assert_allclose(first.outputs[:, 1], expected, atol=1e-5)


def test_crops_that_lose_the_head_are_not_scored(tmp_path):
    # Half a focal length above the axis is row 36.25.
    dataset = make_dataset(tmp_path, [((2, 0, 1, 0),)], [row_numbers()])
    counts = score(collect(Echo(), dataset, all_pitches=True)).samples
    assert (counts["in_view"], counts["out_of_view"]) == (37, 28)


def test_calibration_spreads_over_frames_and_rows(tmp_path):
    make_dataset(tmp_path, [(None,)] * 600, [row_numbers()])
    images = calibration_images(tmp_path, Architecture().signature)
    assert images.shape == (512, 1, 96, 160)
    assert {0, 32, 64} <= set(images[:, 0, 0, 0].tolist())


def test_every_form_of_a_model_is_scored_alike(tmp_path):
    data, checkpoint, int8, built = (tmp_path / n for n in ("data", "m.pt", "m.onnx", "build"))
    labels = [((1 + n, 0.1 * n, 0, 0.2 * n), 0.05 * n) for n in range(3)] + [(None,)]
    make_dataset(data, labels, scenes(4, (1, 160, 160))[:, 0])
    save_checkpoint(untrained(Architecture("80x32", stateful=True), seed=0), checkpoint)
    assert run_json("quantize", checkpoint, "--calibrate", data, "-o", int8)["images"] == 4
    run("build", int8, "-o", built)
    original, integer, chip = (run_json("evaluate", m, data) for m in (checkpoint, int8, built))
    assert chip["mae"] == pytest.approx(integer["mae"], abs=1e-4)
    assert integer["mae"] == pytest.approx(original["mae"], abs=0.1)
    assert (chip["r2"]["z"], chip["presence"], chip["samples"]["in_view"]) == (None, None, 3)
    table = run("evaluate", int8, data, "--all-pitches")
    assert "260 crops" in table
    assert "undefined" in table


def test_a_model_that_gives_no_pose_is_refused(tmp_path):
    onnx.save(export(every_feature(), SMALL, states=2), tmp_path / "other.onnx")
    message = failure("evaluate", tmp_path / "other.onnx", tmp_path)
    assert "other.onnx" in message
    assert "not a pose" in message
