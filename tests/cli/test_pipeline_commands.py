import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from commands import failure, run, run_json
from deckpilot.train.checkpoint import save_checkpoint
from deckpilot.train.frontnet import Architecture, untrained


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A stateful checkpoint, frames, and the int8 model and build made from them."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "frames").mkdir()
    for index, size in enumerate([(96, 160), (162, 162), (244, 324)]):
        pixels = np.random.default_rng(index).integers(0, 256, (6, 8), np.uint8)
        Image.fromarray(pixels).resize(size[::-1]).save(folder / f"frames/{index}.png")
    save_checkpoint(untrained(Architecture("160x16", stateful=True), 0), folder / "model.pt")
    run("quantize", folder / "model.pt", "--calibrate", folder / "frames", "-o", folder / "q.onnx")
    run("build", folder / "q.onnx", "-o", folder / "build")
    return folder


def test_every_form_of_a_model_predicts_alike(work):
    frames = sorted((work / "frames").iterdir())
    run("export", work / "model.pt", "-o", work / "float.onnx")
    run("export", work / "build", "-o", work / "again.onnx")
    assert (work / "again.onnx").read_bytes() == (work / "q.onnx").read_bytes()
    results = {
        name: run_json("predict", work / name, *frames, "--pitch", "-9")
        for name in ("model.pt", "float.onnx", "q.onnx", "build")
    }
    outputs = {name: np.array([row["output"] for row in rows]) for name, rows in results.items()}
    np.testing.assert_allclose(outputs["float.onnx"], outputs["model.pt"], atol=1e-5)
    np.testing.assert_allclose(outputs["q.onnx"], outputs["model.pt"], atol=0.05)
    np.testing.assert_allclose(outputs["build"], outputs["q.onnx"], atol=1e-5)
    assert [row["input"] for row in results["build"]] == list(map(str, frames))
    assert [name for name, rows in results.items() if "cycles" in rows[0]] == ["build"]


def test_pitch_is_typed_in_degrees(work):
    [row] = run_json("predict", work / "model.pt", work / "frames/0.png", "--pitch", "15")
    image = torch.tensor(np.array(Image.open(work / "frames/0.png")), dtype=torch.float32)
    model = untrained(Architecture("160x16", stateful=True), 0)
    expected = model(image[None, None], torch.tensor([0.261799]))[0].detach()
    np.testing.assert_allclose(row["output"], expected, atol=1e-5)


def test_build_and_profile_report_their_figures(work, tmp_path):
    figures = run_json("build", work / "q.onnx", "-o", tmp_path, "--l1-limit", 20_000)
    assert figures["macs"] == 4_304_640 == run_json("profile", tmp_path)["macs"]
    assert figures["l1_bytes"] <= 20_000 < figures["l2_bytes"]
    assert "float tail" in run("profile", tmp_path)


@pytest.fixture(scope="module")
def bad(work):
    (work / "truncated.pt").write_bytes((work / "model.pt").read_bytes()[:5000])
    torch.save({"features.0.weight": torch.zeros(3)}, work / "foreign.pt")
    model = untrained(Architecture("160x16"), 0)
    model.conv.weight.data[0] = torch.nan
    save_checkpoint(model, work / "nan.pt")
    run("export", work / "model.pt", "-o", work / "floor.onnx")
    graph = onnx.load(work / "floor.onnx")
    next(node for node in graph.graph.node if node.op_type == "Relu").op_type = "Floor"
    onnx.save(graph, work / "floor.onnx")
    (work / "empty").mkdir()
    return work


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("quantize truncated.pt --calibrate frames -o out.onnx", "truncated.pt: it is truncated"),
        ("quantize foreign.pt --calibrate frames -o out.onnx", "not a Frontnet checkpoint"),
        ("quantize nan.pt --calibrate frames -o out.onnx", "'conv.weight' holds NaN"),
        ("quantize floor.onnx --calibrate frames -o out.onnx", "Floor"),
        ("quantize model.pt --calibrate empty -o out.onnx", "empty holds no images"),
        ("quantize q.onnx --calibrate frames -o out.onnx", "int8 already"),
        ("quantize floor.onnx --calibrate frames -o floor.onnx", "is the input model"),
        ("export model.pt -o model.pt", "must end in .onnx"),
        ("build model.pt -o out", "deckpilot quantize"),
        ("build q.onnx -o out --l1-limit 900", "are lacking; raise the L1 limit"),
        ("quantize model.pt --calibrate frames -o out.onnx --input-scale 1/255", "raw pixels"),
        ("predict model.pt frames/0.png --pitch 0 --input-scale 1/255", "raw pixels"),
        ("predict q.onnx frames/0.png --pitch 0 --output-scale 2", "only NEMO's"),
        ("predict build frames/0.png", "--pitch"),
        ("predict build frames/0.png --pitch nan", "between -90 and 90"),
        ("predict q.onnx frames/0.png --pitch 0 --gvsoc", "not a build folder"),
        ("predict build frames/0.png --pitch 0 --state pich=1", "state input called 'pich'"),
        ("predict missing.onnx frames/0.png", "no such file"),
        ("profile frames", "not a build folder"),
    ],
)
def test_bad_input_gets_its_cause_and_writes_nothing(bad, monkeypatch, command, cause):
    monkeypatch.chdir(bad)
    before = sorted(bad.iterdir())
    assert cause in failure(*command.split())
    assert sorted(bad.iterdir()) == before


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", "numpy"),
        ("build q.onnx -o build", "torch"),
        ("predict build frames/0.png --pitch 0", "torch"),
    ],
)
def test_heavy_modules_stay_unloaded(work, command, unwanted):
    program = (
        f"import sys; sys.modules['{unwanted}'] = None; import deckpilot.cli.main as m; m.main()"
    )
    done = subprocess.run([sys.executable, "-c", program, *command.split()], cwd=work)
    assert done.returncode == 0


def test_demo(tmp_path):
    assert "gives onnxruntime's outputs" in run("demo", "-o", tmp_path)
    assert "MAC/cycle" in (tmp_path / "report.html").read_text()
