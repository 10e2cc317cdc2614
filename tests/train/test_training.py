import csv
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from commands import failure, run, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.train import loop
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.frontnet import Architecture
from deckpilot.train.machines import Worker
from deckpilot.train.pose_task import PRESETS, PoseTask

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
    result = run_json("train", data, "-o", tmp_path / "a", *SMALL, "--epochs", 12)
    rows = metrics(tmp_path / "a")
    assert rows[-1]["training_loss"] < 0.75 * rows[0]["training_loss"]
    best = min(row["validation_loss"] for row in rows)
    assert result["best"]["validation_loss"] == pytest.approx(best, rel=1e-5)
    run("train", data, "-o", tmp_path / "b", "--from", result["model"], "--epochs", 1)
    assert load_checkpoint(tmp_path / "b/model.pt").architecture.variant == "160x16"
    assert metrics(tmp_path / "b")[0]["validation_loss"] < 0.9 * rows[0]["validation_loss"]


@pytest.mark.parametrize("preset", PRESETS)
def test_an_interrupted_run_ends_with_the_same_weights(data, tmp_path, monkeypatch, preset):
    recipe, store = PRESETS[preset], FrameStore(Dataset(data), tmp_path)
    schedule = replace(recipe.schedule, epochs=2, batch_size=40)
    recipe = replace(recipe, architecture=replace(recipe.architecture, variant="160x16"), copies=1)

    def train(name, stop_at=None):
        task = PoseTask(store, recipe)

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


def test_the_paper_preset_and_its_guards(data, tmp_path):
    command = ("train", data, "-o", tmp_path / "run", "--preset", "paper", *SMALL, "--epochs")
    run(*command, 1)
    assert load_checkpoint(tmp_path / "run/model.pt").architecture == Architecture("160x16", True)
    assert "epochs is 1, not 2" in failure(*command, 2)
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
    assert rows[3]["training_loss"] < rows[0]["training_loss"]


def test_batches_for_a_gpu_arrive_in_order():
    loaded = loop.prefetched(lambda step: (step, [step * step]), range(3, 40))
    assert list(loaded) == [(step, [step * step]) for step in range(3, 40)]
