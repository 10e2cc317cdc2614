import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from commands import failure, run
from deckpilot import geometry
from deckpilot.data.dataset import Dataset, Label, write_labels
from deckpilot.data.store import FrameStore
from deckpilot.studies import offline, offline_runs
from deckpilot.studies.offline_plan import CONTENDERS, PLANS
from deckpilot.studies.offline_report import gains_table, r2_table
from deckpilot.studies.offline_scores import PITCH_BINS, plain_views, score, swept_views
from deckpilot.train.frontnet import Architecture

TINY = ("--seeds", 1, "--epochs", 1, "--variant", "160x16")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(offline, "RENDERED_SETS", {"data": (30, 1), "test": (4, 2)})
        return folder, run("study", "offline", "-o", folder, *TINY)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


def test_a_study_writes_its_figures_and_numbers(finished):
    folder, printed = finished
    page = (folder / "index.html").read_text("utf-8")
    assert page.count("data:image/png") == 4
    assert "30 rendered frames" in page
    with (folder / "r2.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(CONTENDERS) * (2 + len(PITCH_BINS))
    plain = {row["model"]: float(row["z"]) for row in rows if row["test_set"] == "plain"}
    assert len(set(plain.values())) == len(CONTENDERS)
    assert all(name in printed for name in plain)


def test_only_unfinished_runs_are_done_and_they_come_out_the_same(finished, copy, monkeypatch):
    shutil.rmtree(copy / "runs/stateful-0")
    (copy / "runs/stateless-0/scores.json").write_text("{")
    fitted, fit = [], offline_runs.fit
    monkeypatch.setattr(offline_runs, "fit", lambda *a: (fitted.append(a[2].name), fit(*a)))
    assert run("study", "offline", "-o", copy, *TINY).split("\n")[1:] == finished[1].split("\n")[1:]
    assert fitted == ["stateless-0", "stateful-0"]


def test_runs_can_be_shared_among_processes(finished, copy):
    for name in ("stateful-0", "geometric-augmented-0"):
        (copy / "runs" / name / "scores.json").unlink()
    run("study", "offline", "-o", copy, *TINY, "--jobs", 2)
    before, after = (
        np.genfromtxt(folder / "r2.csv", delimiter=",") for folder in (finished[0], copy)
    )
    np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-3)


def test_mistakes_are_named(copy, tmp_path):
    study, data = ("study", "offline", "-o"), copy / "data"
    assert "epochs is 1, not 2" in failure(*study, copy, *TINY, "--epochs", 2)
    assert "other files" in failure(*study, data)
    new = tmp_path / "new"
    assert "both --data and --test" in failure(*study, new, "--data", data)
    assert "training set too" in failure(*study, new, "--data", data, "--test", data)
    assert "not a data set" in failure(*study, new, "--data", data, "--test", tmp_path)
    assert "no Frontnet '7'" in failure(*study, new, "--variant", 7)
    assert not new.exists()


def test_models_differ_only_in_head_and_augmentation():
    recipes = [PLANS["paper"].recipe(contender, seed=2) for contender in CONTENDERS]
    assert len(set(recipes)) == 5
    assert {(r.schedule.epochs, r.schedule.learning_rate, r.schedule.seed) for r in recipes} == {
        (100, 1e-3, 2)
    }
    assert not any(r.architecture.cells or r.architecture.presence for r in recipes)


def test_tables_give_medians_ranges_and_gains():
    results = {
        contender: [{"plain": [r2 + n / 10] * 4, "swept": [r2] * 4} for r2 in (0.1, 0.5, 0.2)]
        for n, contender in enumerate(CONTENDERS)
    }
    assert r2_table(results, "plain").rows[1][:2] == ["stateful", "0.300 (0.200 to 0.600)"]
    assert gains_table(results).rows[0][2:] == ["+0.20 / +0.20 / +0.20", "+0.00 / +0.00 / +0.00"]


class Reader(torch.nn.Linear):
    """Reads the pose from the pixels, and gets z wrong when told that the camera looks down."""

    signature = Architecture(stateful=True).signature

    def forward(self, images, pitch):
        value = images[:, 0, 0, 0] / 1000
        return torch.stack([3 + value, value, value + (pitch > 0.1), value + 2 * torch.pi], dim=1)


def test_scores_go_to_the_bin_of_their_pitch(tmp_path):
    labels = []
    for n in range(20):
        Image.new("L", geometry.FRAME_SIZE, n).save(tmp_path / f"{n}.png")
        labels.append(Label(f"{n}.png", np.array([3, 0, 0, 0]) + n / 1000))
    write_labels(tmp_path, [*labels, Label("0.png", None), Label("1.png", (1, 5, 0, 0))], {})
    store = FrameStore([Dataset(tmp_path)], tmp_path)
    plain, swept = plain_views(store), swept_views(store)
    assert (len(plain.rows), len(swept.rows)) == (20, 20 * 65)
    assert len(swept_views(store, 4).rows) == 4 * 65

    scores = score(Reader(1, 1), store, plain, swept)
    np.testing.assert_allclose(scores["plain"], 1, atol=1e-3)
    z_by_pitch = dict(zip(PITCH_BINS, np.array(scores["by_pitch"])[:, 2], strict=True))
    assert all(z > 0.999 if pitch < 6 else z < 0 for pitch, z in z_by_pitch.items())
