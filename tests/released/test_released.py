import csv
import json
from pathlib import Path

import numpy as np
import pytest

from commands import run, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.firmware import wire
from released_files import RELEASED, unpack

EXPECTED = json.loads((RELEASED / "expected.json").read_text())
ATTITUDE = ("--pitch", 5, "--roll", 2)


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    unpack(tmp_path)
    monkeypatch.chdir(tmp_path)


def predicted(model):
    attitude = () if model == "middle.onnx" else ATTITUDE
    return run_json("predict", model, "ramp.png", *attitude)[0]["output"]


def expected(model, tolerance=1e-4):
    return pytest.approx(EXPECTED["predict"][model][0]["output"], abs=tolerance)


def contents(folder):
    return {path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("model", EXPECTED["predict"])
def test_models_and_builds_predict_as_they_did(model):
    assert predicted(model) == expected(model)


def test_a_checkpoint_exports_and_a_float_file_quantises():
    run("export", "checkpoint.pt", "-o", "exported.onnx")
    assert predicted("exported.onnx") == pytest.approx(predicted("checkpoint.pt"), abs=1e-4)
    run("quantize", "float.onnx", "--calibrate", "dataset", "-o", "again.onnx")
    assert predicted("again.onnx") == expected("float.onnx", 0.1)


def test_a_build_is_profiled_and_built_again_with_nothing_lost():
    assert run_json("profile", "build")
    for name in ("stm32/mine.c", "deck/mine.c", "network.c"):
        Path("build", name).write_text(f"/* {name} */")
    before = contents("build")
    run("build", "int8.onnx", "-o", "build")
    assert before <= contents("build")
    assert Path("build/stm32/mine.c").exists()
    assert predicted("build") == expected("build")


def test_a_data_set_scores_as_it_did():
    scores = run_json("evaluate", "int8.onnx", "dataset")
    assert scores["mae"] == pytest.approx(EXPECTED["evaluate"]["mae"], abs=1e-4)
    assert scores["samples"].items() >= EXPECTED["evaluate"]["samples"].items()


def test_a_training_run_opens_with_its_command():
    options = "--from", "checkpoint.pt", "--epochs", 2, "--batch-size", 4
    assert run_json("train", "dataset", "-o", "run", *options)["best"] == EXPECTED["train"]["best"]
    assert predicted("run/model.pt") == expected("run/model.pt")


@pytest.mark.parametrize("output", ["new", "imported"])
def test_a_recording_imports_as_it_did(output):
    before = Dataset(Path("imported"))
    options = "--mocap", "recording/mocap.csv", "--offset", 2, "-o", output
    assert run_json("import", "recording", *options).items() >= EXPECTED["import"].items()
    after = Dataset(Path(output))
    assert np.array_equal(after.pose, before.pose)
    assert np.array_equal(after.frame(5)[0], before.frame(5)[0])


def test_a_flight_log_reports_as_it_did():
    assert run_json("report", "flight.csv").items() >= EXPECTED["report"].items()


def test_a_listen_file_says_its_version():
    """No command reads these, so a user's program tells the layouts apart by this column."""
    with Path("listen.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["format"] for row in rows} == {"1"}
    assert all(np.isfinite(float(row[f"output_{n}"])) for row in rows for n in range(5))


def test_a_geopose_run_resumes_and_predicts_as_it_did():
    options = "--width", 0.01, "--crop", 64, "--epochs", 1, "--batch-size", 4
    run("geopose", "train", "cities", "-o", "geopose", *options)
    (then,), before = EXPECTED["geopose"], sorted(Path("predictions").glob("*_AGL.tif"))
    (now,) = run_json("geopose", "predict", "geopose", then["input"], "-o", "new")
    for key in ("scale_px_per_m", "angle_deg"):  # some processors compute in bfloat16
        assert now[key] == pytest.approx(then[key], rel=0.03)
    run("geopose", "predict", "geopose", max(Path("cities").glob("*_RGB*")), "-o", "predictions")
    assert before[0].exists()
    assert run_json("geopose", "score", "predictions", "predictions")["score"] == 1


def test_wire_messages_decode_whole():
    messages = wire.Decoder().feed(Path("wire.bin").read_bytes())
    assert [type(message).__name__ for message in messages] == [n for n, _ in EXPECTED["wire"]]
    for message, (_, fields) in zip(messages, EXPECTED["wire"], strict=True):
        for name, value in fields.items():
            assert getattr(message, name) == (bytes(value) if name == "rest" else value)
