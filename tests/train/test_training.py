import csv
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from commands import failure, run, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.shipped import checkpoint_path
from deckpilot.train import loop
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.frontnet import Architecture, grown, untrained
from deckpilot.train.machines import Worker
from deckpilot.train.pose.task import PRESETS, pose_task

SMALL = ("--variant", "160x16", "--batch-size", 32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "data"
    run("render", "-o", folder, "--frames", 200, "--lab", "--distance", 1, 3)
    return folder


def metrics(folder):
    with (folder / "metrics.csv").open() as file:
        return [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def test_training_learns_keeps_the_best_and_fine_tunes(data, tmp_path):
    result = run_json("train", data, "-o", tmp_path / "a", *SMALL, "--epochs", 20)
    rows = metrics(tmp_path / "a")
    assert rows[-1]["validation_loss"] < 0.75 * rows[0]["validation_loss"]
    best = min(row["validation_loss"] for row in rows)
    assert result["best"]["validation_loss"] == pytest.approx(best, rel=1e-5)
    run("train", data, "-o", tmp_path / "b", "--from", result["model"], "--epochs", 1)
    assert load_checkpoint(tmp_path / "b/model.pt").architecture.variant == "160x16"
    assert metrics(tmp_path / "b")[0]["validation_loss"] < 0.9 * rows[0]["validation_loss"]


def test_a_model_grows_deeper_without_forgetting_and_its_new_blocks_learn(data, tmp_path):
    fine = load_checkpoint(checkpoint_path(Path("default")))
    inputs = 255 * torch.rand(3, 1, 96, 160), *torch.zeros(3, 3)
    assert torch.equal(grown(fine, "deep", seed=0)(*inputs), fine(*inputs))
    command = "train", data, "--from", "default", "--epochs", 1, "--batch-size", 32
    run(*command, "-o", tmp_path / "a", "--variant", "deep")
    deep = load_checkpoint(tmp_path / "a/model.pt")
    assert deep.residual1.bn2.weight.any()
    assert deep.residual3.bn2.weight.any()
    assert "already trained" in run(*command, "-o", tmp_path / "a", "--variant", "deep")
    assert "cannot grow" in failure(*command, "-o", tmp_path / "b", "--variant", "160x32")


@pytest.mark.parametrize("preset", PRESETS)
def test_an_interrupted_run_ends_with_the_same_weights(data, tmp_path, monkeypatch, preset):
    recipe, store = PRESETS[preset], FrameStore([Dataset(data)], tmp_path)
    schedule = replace(recipe.schedule, epochs=2, batch_size=40)
    recipe = replace(recipe, architecture=replace(recipe.architecture, variant="160x16"), copies=1)

    def train(name, stop_at=None):
        task = pose_task(store, recipe)

        def batch(epoch, samples, load=task.batch):
            if (epoch, samples.start) == stop_at:
                raise KeyboardInterrupt
            return load(epoch, samples)

        task.batch = batch
        loop.fit(task, schedule, tmp_path / name, Worker(torch.device("cpu")))
        return task.model.state_dict()

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("resumed", stop_at=(1, 40))
    torch.testing.assert_close(train("resumed"), train("whole"), rtol=0, atol=0)


def test_a_finished_run_goes_on_with_more_epochs_or_more_data(data, tmp_path):
    folder = tmp_path / "run"
    options = ("-o", folder, *SMALL, "--epochs")
    run("train", data, *options, 2)
    before, model = metrics(folder), (folder / "model.pt").read_bytes()
    run("train", data, *options, 4)
    assert metrics(folder)[:2] == before
    assert metrics(folder)[3]["validation_loss"] < before[1]["validation_loss"]
    assert (folder / "model-2-epochs.pt").read_bytes() == model
    assert "epochs is 4, not 3" in failure("train", data, *options, 3)

    model = (folder / "model.pt").read_bytes()
    run("render", "-o", tmp_path / "more", "--frames", 40, "--seed", 1)
    assert "more than its 4 epochs" in failure("train", data, tmp_path / "more", *options, 4)
    assert run_json("train", data, tmp_path / "more", *options, 5)["best"]["epoch"] == 5
    assert (folder / "model.pt").read_bytes() != model


def test_a_run_is_not_taken_for_one_on_corrected_data(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    command = ("train", copy, "-o", tmp_path / "run", *SMALL, "--epochs", 1)
    run(*command)
    labels = (copy / "labels.csv").read_text()
    header, first, rest = labels.split("\n", 2)
    cells = first.split(",")
    cells[header.split(",").index("roll_deg")] = "11"
    (copy / "labels.csv").write_text("\n".join([header, ",".join(cells), rest]))
    assert "other frames or labels" in failure(*command)
    (copy / "labels.csv").write_text(labels)
    assert "already trained" in run(*command)
    shutil.copy(copy / "images/0000001.png", copy / "images/0000000.png")
    assert "other frames or labels" in failure(*command)


def test_the_threshold_leaves_one_empty_validation_frame_in_fifty(data, tmp_path):
    run("render", "-o", tmp_path / "judge", "--frames", 220, "--seed", 1, "--empty", 0.9)
    store = FrameStore([Dataset(data), Dataset(tmp_path / "judge")], tmp_path)
    model = untrained(PRESETS["fast"].architecture, 0)
    model.cells.conv.bias.data[0] = -2.5
    task = pose_task(store, PRESETS["fast"], model, last_validates=True)
    task.objective.eval()
    with torch.no_grad():
        task.validate(torch.device("cpu"))
    task.save_model(tmp_path / "model.pt")
    scores = run_json("evaluate", tmp_path / "model.pt", tmp_path / "judge")
    assert scores["presence"]["false_alarm_rate"] == pytest.approx(0.02, abs=0.005)


def test_the_paper_preset_and_its_guards(data, tmp_path):
    command = ("train", data, "-o", tmp_path / "run", "--preset", "paper", *SMALL, "--epochs")
    run(*command, 1)
    assert load_checkpoint(tmp_path / "run/model.pt").architecture == Architecture("160x16", True)
    assert "seed is 0, not 1" in failure(*command, 1, "--seed", 1)
    assert "already holds other files" in failure("train", data, "-o", data)
    for rate in (1e6, 1e30):
        wild = ("train", data, "-o", tmp_path / str(rate), *SMALL, "--learning-rate", rate)
        assert "lower the learning rate" in failure(*wild)
    run("render", "-o", tmp_path / "nobody", "--frames", 20, "--empty", 1)
    assert "shows a person" in failure("train", tmp_path / "nobody", "-o", tmp_path / "other")


def test_two_processes_under_torchrun(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    training = ["-m", "deckpilot", "train", data, "-o", tmp_path / "run", *SMALL, "--epochs", 4]
    done = subprocess.run(
        [sys.executable, "-m", *launcher.split(), *map(str, training)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.stdout.count("Wrote") == 1, done.stderr
    rows = metrics(tmp_path / "run")
    assert rows[3]["validation_loss"] < rows[0]["validation_loss"]


def test_batches_for_a_gpu_arrive_in_order():
    loaded = loop.prefetched(lambda step: (step, [step * step]), range(3, 40))
    assert list(loaded) == [(step, [step * step]) for step in range(3, 40)]
