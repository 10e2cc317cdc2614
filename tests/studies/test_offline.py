import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from commands import failure, run
from deckpilot import geometry
from deckpilot.data.dataset import Dataset, Label, write_labels
from deckpilot.data.store import FrameStore
from deckpilot.scene.sessions import Sessions
from deckpilot.studies.offline import runs
from deckpilot.studies.offline.plan import CONTENDERS, PLANS, RENDERED_SETS, Candidate, Head
from deckpilot.studies.offline.scores import PITCH_BINS, plain_views, score, swept_views
from deckpilot.studies.offline.tables import ablation_table, gains_table, growth_table, r2_table
from deckpilot.studies.offline.task import CopiesTask
from deckpilot.train.heads import level_pose

TINY = ("--seeds", 1, "--epochs", 1, "--variant", "160x16")
TWO = ("--only", "stateless", "--only", "stateful")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offline") / "study"
    with pytest.MonkeyPatch.context() as patch:
        for name, sessions in RENDERED_SETS.items():
            frames, people = (12, 3) if sessions.frames > 5000 else (3, 1)
            patch.setitem(RENDERED_SETS, name, replace(sessions, frames=frames, people=people))
        patch.setitem(PLANS, "fast", replace(PLANS["fast"], swept_frames=1))
        yield folder, run("study", "offline", "-o", folder, *TINY)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


def r2_rows(folder):
    with (folder / "r2.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_study_writes_its_figures_and_numbers(finished):
    folder, printed = finished
    page, rows = (folder / "index.html").read_text("utf-8"), r2_rows(folder)
    assert page.count("data:image/png") == 5
    assert "12 rendered frames" in page
    assert "first less last" in page
    assert len(rows) == len(CONTENDERS) * (4 + len(PITCH_BINS) + 5 + 5)
    plain = {row["model"]: row["z"] for row in rows if row["test_set"] == "plain"}
    assert len(set(plain.values())) == len(CONTENDERS) - 2  # three people fill only three rooms
    assert all(name in printed for name in plain)
    for fault in ("wrong", "late"):
        moved = {r["model"] for r in rows if r["test_set"] == fault and r["z"] != plain[r["model"]]}
        assert moved == {one.name for one in CONTENDERS if one.head is not Head.STATELESS}


def test_only_unfinished_runs_are_done_and_they_come_out_the_same(finished, copy, monkeypatch):
    shutil.rmtree(copy / "runs/stateful-0")
    (copy / "runs/stateless-0/scores.json").write_text("{")
    fitted, fit = [], runs.fit
    monkeypatch.setattr(runs, "fit", lambda *a: (fitted.append(a[2].name), fit(*a)))
    assert run("study", "offline", "-o", copy, *TINY).split("\n")[1:] == finished[1].split("\n")[1:]
    assert fitted == ["stateless-0", "stateful-0"]


def test_runs_on_given_data_can_be_shared_among_processes(finished, tmp_path):
    data = "--data", finished[0] / "data", "--test", finished[0] / "test"
    run("study", "offline", "-o", tmp_path, *data, *TINY, *TWO, "--jobs", 2)
    before, after = (
        [float(r[a]) for r in r2_rows(f) if r["test_set"] == "plain" for a in "xyz"][:6]
        for f in (finished[0], tmp_path)
    )
    np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-3)


def test_a_study_by_an_earlier_protocol_is_left_as_it_is(copy):
    settings, page = copy / "runs/stateful-0/run.json", (copy / "index.html").read_bytes()
    recorded = json.loads(settings.read_text())
    del recorded["protocol"]
    settings.write_text(json.dumps(recorded))
    assert "another version's protocol" in failure("study", "offline", "-o", copy, *TINY)
    shutil.rmtree(copy / "runs")
    (copy / "data/dataset.json").write_text('{"recipe": {"command": "render"}}')
    assert "another version's protocol" in failure("study", "offline", "-o", copy, *TINY)
    assert (copy / "index.html").read_bytes() == page


def test_mistakes_are_named(copy, tmp_path):
    study, data = ("study", "offline", "-o"), copy / "data"
    assert "epochs is 1, not 2" in failure(*study, copy, *TINY, "--epochs", 2)
    assert "other files" in failure(*study, data)
    new = tmp_path / "new"
    assert "both --data and --test" in failure(*study, new, "--data", data)
    assert "training set too" in failure(*study, new, "--data", data, "--test", data)
    assert "not a data set" in failure(*study, new, "--data", data, "--test", tmp_path)
    assert "no Frontnet '7'" in failure(*study, new, "--variant", 7)
    assert "no 'big'; use stateless" in failure(*study, new, "--only", "big")
    given = "--data", data, "--test", copy / "test"
    assert "has rendered data" in failure(*study, new, *given, "--only", "stateless-most")
    assert not new.exists()


def test_models_differ_only_in_head_and_augmentation():
    recipes = [PLANS["paper"].recipe(contender, seed=2) for contender in CONTENDERS]
    assert len(set(recipes)) == 5
    assert {(r.schedule.epochs, r.schedule.learning_rate, r.schedule.seed) for r in recipes} == {
        (100, 1e-3, 2)
    }
    assert not any(r.architecture.cells or r.architecture.presence for r in recipes)


def task_of(folder, head, preset):
    recipe = PLANS[preset].recipe(Candidate(head, True), 0)
    return CopiesTask(FrameStore([Dataset(folder / "data")], folder), head, recipe, folder)


def test_there_are_ten_copies_which_are_made_once(finished):
    def images(task, epoch):
        return {image.numpy().tobytes() for image in task.batch(epoch, range(task.epoch_size))[0]}

    fast, paper = (task_of(finished[0], Head.STATEFUL, preset) for preset in ("fast", "paper"))
    assert images(fast, 0) == images(fast, 10) != images(fast, 1)
    all_ten = set().union(*(images(fast, epoch) for epoch in range(10)))
    assert images(paper, 0) == images(paper, 1) == all_ten
    assert len(images(paper, 0)) > 9 * fast.epoch_size


@pytest.mark.parametrize("head", [Head.GEOMETRIC, Head.GEOMETRY_ONLY])
def test_a_geometric_target_gives_the_pose_with_the_states_that_the_model_gets(finished, head):
    _, states, pose, sighting, _ = task_of(finished[0], head, "fast").batch(0, range(8))
    torch.testing.assert_close(level_pose(sighting, *states.split(1, 1)), pose, atol=1e-4, rtol=0)
    assert (states[:, 1:].std(dim=0) > 0).tolist() == [head is Head.GEOMETRIC] * 2


def test_sessions_are_runs_of_similar_frames_with_an_estimated_attitude():
    sessions = Sessions(1000, people=2, rooms=2)
    frames, people, rooms = zip(*sessions.render(range(498, 502)), strict=True)
    assert people == ("person0", "person0", "person1", "person1")
    assert rooms == ("room0", "room0", "room1", "room1")
    assert abs(frames[0].pose - frames[1].pose).max() < 0.5
    [(alone, *_)] = sessions.render(range(501, 502))
    assert np.array_equal(alone.image, frames[3].image)
    pitch, late = (np.degrees(sessions.attitudes(delay)[0]) for delay in (0, 0.2))
    assert np.radians(pitch[498:502]) == pytest.approx([frame.pitch for frame in frames])
    assert late[101:500] == pytest.approx(pitch[100:499])
    assert pitch[:100].std() == pytest.approx(1, abs=0.3)  # on the cart, this is all error
    assert 3 < pitch[100:500].std() < 7


def test_a_session_tilts_into_its_acceleration():
    session, _ = next(Sessions(10, 1, 1)._parts(range(10)))
    times, flown = np.arange(0, 20, 0.02), np.array(True)
    (drone, _, yaw), tilt = session._layout(times, flown), session._attitude(times, flown)
    thrust = geometry.rotation(yaw, *tilt)[1:-1, :, 2].T
    assert 9.81 * thrust[:2] / thrust[2] == pytest.approx(np.diff(drone, 2) / 0.02**2, abs=0.1)


def test_tables_give_medians_ranges_and_gains():
    results = {
        contender: [
            dict.fromkeys(("plain", "strangers"), [r2 + n * n * step] * 4) | {"swept": [r2] * 4}
            for r2, step in ((0.1, 0.09), (0.5, 0.1), (0.2, 0.11))
        ]
        for n, contender in enumerate(CONTENDERS)
    }
    assert r2_table(results, "plain").rows[1][:2] == ["stateful", "0.310 (0.190 to 0.600)"]
    gains = {tuple(row[:2]): row[-1] for row in gains_table(results).rows}
    assert gains["pitch input", "plain"] == "+0.100 (+0.075 to +0.125)"  # t is 4.303
    assert gains["augmentation", "swept"] == "+0.000 (+0.000 to +0.000)"
    growth = [(row[0], row[-1][:6]) for row in growth_table(results).rows if row[1] == "plain"]
    assert [gain for _, gain in growth] == ["+0.400", "+1.500", "+1.900", "-1.500"]
    assert [row[-1][:6] for row in ablation_table(results).rows[:2]] == ["+1.600", "+2.700"]


def read(pixels, attitudes):
    """Reads the pose from the pixels, and gets z wrong when told that the camera looks down."""
    pitch = geometry.paper_pitch(attitudes[..., 0], attitudes[..., 2])
    value = pixels[:, 0, 0] / 1000 + 0 * pitch
    return np.stack([3 + value, value, value + (pitch > 0.06), value + 2 * np.pi], axis=-1)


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

    scores = score(read, store, swept, [np.full((2, 22), 0.1)])
    np.testing.assert_allclose(scores["plain"], 1, atol=1e-3)
    z_by_pitch = dict(zip(PITCH_BINS, np.array(scores["by_pitch"])[:, 2], strict=True))
    assert all(z > 0.999 if pitch < 6 else z < 0 for pitch, z in z_by_pitch.items())
    assert [r2[2] > 0.999 for r2 in scores["by_error"]] == [True] * 3 + [False] * 2
    assert scores["by_delay"][0][2] < 0
