"""A user's own model, through the commands with their defaults."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image

import deckpilot
from commands import failure, run, run_json
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction
from deckpilot.firmware.simulated import RunningImage
from user_models import EDGES, FRAMED_EDGES, edges, framed, framed_folder, graph, save

SCALE = "--input-scale", "1/255"
DARK = [16 / 255] * 4


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    save(folder / "float.onnx", edges(outputs=EDGES))
    save(folder / "frame.png", framed())
    frames = framed_folder(folder / "frames")
    run("quantize", folder / "float.onnx", "--calibrate", frames, *SCALE, "-o", folder / "q.onnx")
    run("build", folder / "q.onnx", "-o", folder / "build")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def predicted(model, image="frame.png", *options):
    return run_json("predict", model, image, *options)[0]["output"]


def quantize(model, *options, frames="frames"):
    return "quantize", model, "--calibrate", frames, "-o", "new.onnx", *options


def on_the_deck(folder, frame):
    image = RunningImage(Path(folder))
    image.deck.scene = lambda _: frame
    image.boot()
    return [m for _, m in image.run(0.06) if isinstance(m, Prediction)][-1].outputs.tolist()


def test_a_model_sees_the_whole_picture_everywhere():
    assert predicted("float.onnx", "frame.png", *SCALE) == pytest.approx(FRAMED_EDGES, abs=0.015)
    assert predicted("q.onnx") == pytest.approx(FRAMED_EDGES, abs=0.015)
    assert predicted("build") == pytest.approx(predicted("q.onnx"), abs=1e-6)
    assert on_the_deck("build", framed()) == predicted("build")
    assert deckpilot.load("q.onnx").run(framed()).output.tolist() == predicted("q.onnx")


@pytest.mark.parametrize("size", [(120, 160), (480, 640), (244, 324), (16, 24), (1000, 40)])
def test_any_size_is_an_input(size):
    save(Path("other.png"), framed(size))
    assert predicted("q.onnx", "other.png") == pytest.approx(FRAMED_EDGES, abs=0.02)
    assert predicted("q.onnx", "other.png", "--view", "middle")[0] < 0.3
    assert len(predicted("default", "other.png", "--pitch", 0)) == 5


def test_the_crop_is_there_for_the_asking():
    run(*quantize("float.onnx", *SCALE, "--view", "middle"))
    assert predicted("new.onnx") == pytest.approx(DARK, abs=0.005)
    run("build", "q.onnx", "-o", "build", "--view", "middle")
    assert on_the_deck("build", framed()) == predicted("build") == pytest.approx(DARK, abs=0.005)
    assert "give others to `build`" in failure("predict", "build", "frame.png", "--view", "whole")
    assert "no crop that can move" in failure("predict", "q.onnx", "frame.png", "--crop-row", 3)


def test_another_tools_pose_network_keeps_the_crop():
    save(Path("pose.onnx"), edges((96, 160), outputs=("x", "y", "z", "phi")))
    assert predicted("pose.onnx", "frame.png", *SCALE)[0] < 0.3


@pytest.mark.parametrize(
    "command",
    [
        quantize("float.onnx"),
        quantize("float.onnx", "--mean", "0.5", "--std", "0.5"),
        ("predict", "float.onnx", "frame.png"),
        ("evaluate", "float.onnx", "classes"),
    ],
)
def test_a_forgotten_input_scale_is_refused(command):
    for name in range(len(FRAMED_EDGES)):
        shutil.copytree("frames", f"classes/{name}")
    assert all(part in failure(*command) for part in ("--input-scale", "1/255", "1 for raw"))
    assert not Path("new.onnx").exists()


def test_python_needs_the_scale_too():
    model = deckpilot.load("float.onnx")
    for call in (lambda: model.quantize("frames"), lambda: model.run("frame.png")):
        with pytest.raises(DeckpilotError, match="input_scale"):
            call()
    assert model.scaled(1).run("frame.png").output[0] > 220
    int8 = model.scaled(1 / 255).quantize("frames")
    assert int8.run("frame.png").output == pytest.approx(FRAMED_EDGES, abs=0.015)
    assert all(error.mean < 0.01 < 0.1 < error.spread for error in int8.errors)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (edges(before=[("Div", [255], {})]), ()),
        (edges(before=[("Mul", [2 / 255], {}), ("Mul", [0.5], {})]), ()),
        (edges(gain=1 / 255), ()),
        (edges(), ("--std", "255")),
    ],
    ids=["divides", "multiplies", "in its weights", "a deviation in pixels"],
)
def test_a_scale_that_is_settled_is_not_asked_for(model, options):
    run(*quantize(save(Path("settled.onnx"), model), *options))
    assert predicted("new.onnx") == pytest.approx(FRAMED_EDGES, abs=0.015)


def test_a_needless_scale_is_refused():
    save(Path("divides.onnx"), edges(before=[("Div", [255], {})]))
    assert "scales raw pixels itself" in failure(*quantize("divides.onnx", *SCALE))
    weights = np.random.default_rng(0).normal(0, 0.01, (4, 1, 4, 4))
    steps = [("Conv", [weights, [1, -1, 2, 1]], {}), ("Relu", [], {}), ("Flatten", [], {})]
    save(Path("raw.onnx"), graph((1, 4, 4), steps, 4))
    assert "nearly constant" in failure(*quantize("raw.onnx", *SCALE))
    assert not Path("new.onnx").exists()
    run(*quantize("raw.onnx", "--input-scale", "1"))


def test_a_needless_scale_is_refused_on_another_tools_export_of_frontnet(shared):
    model = deckpilot.load(shared / "data/frontnet/Frontnet160x16.pt").onnx
    del model.metadata_props[:]
    assert deckpilot.load(save(Path("theirs.onnx"), model)).signature.view == "middle"
    assert "nearly constant" in failure(*quantize("theirs.onnx", *SCALE))


def test_the_error_is_measured_on_images_held_back_beside_the_spread():
    result = run_json(*quantize("float.onnx", *SCALE, frames=framed_folder(Path("many"), 32)))
    assert (result["images"], result["held_back"], result["widened"]) == (32, 4, False)
    held = [f"many/{name}" for name in np.array(sorted(map(str, range(32))))[[6, 7, 22, 23]]]
    exact, rounded = (
        np.array([predicted(model, f"{name}.png", *options) for name in held])
        for model, options in (("float.onnx", SCALE), ("new.onnx", ()))
    )
    errors = np.array([(error["mean"], error["spread"]) for error in result["errors"]])
    np.testing.assert_allclose(errors.T, [abs(exact - rounded).mean(0), exact.std(0)], atol=1e-6)


@pytest.mark.parametrize("level", [0, 3, 20])
def test_dark_calibration_frames_do_not_clip_ordinary_ones(level):
    for n in range(3):
        save(Path(f"dark/{n}.png"), np.full((32, 32), level, np.uint8))
    assert run_json(*quantize("float.onnx", *SCALE, frames="dark"))["widened"]
    assert predicted("new.onnx") == pytest.approx(FRAMED_EDGES, abs=0.015)
    assert not run_json(*quantize("float.onnx", *SCALE, "--narrow", frames="dark"))["widened"]


def test_a_model_that_quantising_ruins_is_not_written():
    """Its output is the small difference between two large channels."""
    first = [[[[1, 0]]], [[[1, 0.0005]]]], [0, 0]
    steps = [("Conv", first, {}), ("Relu", [], {}), ("Flatten", [], {})]
    save(Path("frail.onnx"), graph((1, 1, 2), [*steps, ("MatMul", [[[-2000], [2000]]], {})], 1))
    assert "ruins output 'output'" in failure(*quantize("frail.onnx", *SCALE))
    assert not Path("new.onnx").exists()


def test_a_colour_model_gets_grey_pixels_only_when_asked(capsys):
    save(Path("red.onnx"), edges(channels=3))
    random = np.random.default_rng(0)
    for n in range(8):
        save(
            Path(f"colour/{n}.png"),
            np.dstack([framed(bright=b) for b in random.integers(0, 256, (3, 4))]),
        )
    run(*quantize("red.onnx", *SCALE, frames="colour"))
    assert run_json("build", "new.onnx", "-o", "rgb")["image"] is None
    assert "--camera grey" in capsys.readouterr().err
    assert not Path("rgb/aideck.img").exists()
    assert predicted("rgb", "colour/0.png") == pytest.approx(predicted("new.onnx", "colour/0.png"))

    grey = run_json("build", "new.onnx", "-o", "rgb", "--camera", "grey")["grey"]
    greys = [
        save(Path(f"grey/{n}.png"), np.array(Image.open(f"colour/{n}.png").convert("L")))
        for n in range(8)
    ]
    before = np.array([predicted("new.onnx", f"colour/{n}.png") for n in range(8)])
    after = np.array([predicted("new.onnx", path) for path in greys])
    assert grey["change"] == pytest.approx(abs(after - before).mean(), abs=0.003)
    assert grey["same_answer"] == np.mean(before.argmax(1) == after.argmax(1)) < 1
    assert on_the_deck("rgb", np.array(Image.open(greys[0]))) == predicted("rgb", "colour/0.png")
    assert run_json("build", "new.onnx", "-o", "rgb", "--camera", "colour")["image"]
    assert predicted("rgb", "colour/0.png") == pytest.approx(before[0])
    assert run_json("build", "rgb", "-o", "rgb")["has_colour_camera"]
    assert deckpilot.load("rgb").build("again").bench.manifest.has_colour_camera


def test_four_channels_last_are_quantised():
    steps = [
        ("Transpose", [], {"perm": (0, 3, 1, 2)}),
        ("Conv", [np.eye(4)[:, :, None, None] / 255], {}),
        ("Relu", [], {}),
        ("GlobalAveragePool", [], {}),
        ("Flatten", [], {}),
    ]
    save(Path("four.onnx"), graph((8, 6, 4), steps, 4))
    Path("tensors").mkdir()
    np.save("tensors/0.npy", np.broadcast_to(np.uint8([51, 102, 153, 204]), (8, 6, 4)))
    np.save("tensors/1.npy", np.broadcast_to(np.uint8([204, 153, 102, 51]), (1, 8, 6, 4)))
    run(*quantize("four.onnx", frames="tensors"))
    assert predicted("new.onnx", "tensors/0.npy") == pytest.approx([0.2, 0.4, 0.6, 0.8], abs=0.01)


def test_a_dynamically_quantised_file_runs_and_is_otherwise_refused():
    save(Path("edges.onnx"), edges())
    quantize_dynamic("edges.onnx", "theirs.onnx", weight_type=QuantType.QUInt8)
    expected = predicted("edges.onnx", "frame.png", *SCALE)
    assert predicted("theirs.onnx", "frame.png", *SCALE) == pytest.approx(expected, abs=0.02)
    for command in (quantize("theirs.onnx"), ("build", "theirs.onnx", "-o", "other")):
        assert "another tool quantised it" in failure(*command)
        assert "give the float file to `deckpilot quantize`" in failure(*command)


def class_folders(names):
    """Each class has its own edge brightest, and the last holds one picture of the first."""
    for n, name in enumerate(names):
        for k, size in enumerate([(162, 162), (120, 160)]):
            save(Path("classes", name, f"{k}.png"), framed(size, np.roll([240, 30, 30, 30], n)))
    shutil.copy(Path("classes", names[0], "0.png"), Path("classes", names[-1], "stray.png"))
    Path("classes/.ipynb_checkpoints").mkdir()


@pytest.mark.parametrize(
    ("names", "options"),
    [("abcd", ()), (("Top", "BOTTOM", "left", "right"), ()), ("dcba", ("--classes", "d, c,b,a"))],
)
def test_a_classifier_is_scored_on_its_subfolders(names, options):
    class_folders(names)
    for model in (("float.onnx", *SCALE), ("q.onnx",)):
        scores = run_json("evaluate", model[0], "classes", *model[1:], *options)
        assert scores["accuracy"] == 8 / 9
        assert scores["confusion"] == [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0], [1, 0, 0, 2]]
    assert "88.9%" in run("evaluate", "q.onnx", "classes", *options)


def test_classes_that_could_be_matched_wrongly_are_refused():
    class_folders("ab")
    assert run_json(*quantize("float.onnx", *SCALE, frames="classes"))["images"] == 5
    assert "2 subfolders" in failure("evaluate", "q.onnx", "classes")
    assert "'b' is not among" in failure("evaluate", "q.onnx", "classes", "--classes", "a,x,y,z")
    assert "a subfolder for each class" in failure("evaluate", "q.onnx", "frames")
    assert "in no class's subfolder" in failure("evaluate", "q.onnx", ".")
    for n in range(11):
        save(Path(f"digits/{n}/0.png"), framed())
    save(Path("eleven.onnx"), graph((1, 1, 11), [("Div", [255], {}), ("Flatten", [], {})], 11))
    assert "10 before 2" in failure("evaluate", "eleven.onnx", "digits")


@pytest.mark.parametrize("end", [[], [("Sigmoid", [], {})]])
def test_one_output_chooses_between_two_classes(end):
    steps = [("Div", [25], {}), ("Sub", [5], {}), ("Flatten", [], {}), *end]
    save(Path("one.onnx"), graph((1, 1, 1), steps, 1))
    for name, level in {"dark/0": 10, "dark/1": 120, "light/0": 130}.items():
        save(Path(f"two/{name}.png"), np.full((9, 9), level, np.uint8))
    assert run_json("evaluate", "one.onnx", "two")["confusion"] == [[2, 0], [0, 1]]


def test_outputs_keep_their_names():
    assert run_json("predict", "build", "frame.png")[0]["names"] == list(EDGES)


def test_saving_spares_what_cannot_be_made_again():
    original, int8 = (
        Path("float.onnx").read_bytes(),
        deckpilot.load("float.onnx").quantize("frames", 1 / 255),
    )
    Path("link.onnx").symlink_to("float.onnx")
    shutil.copy("float.onnx", "copy.onnx")
    for name in ("float.onnx", "./link.onnx", "copy.onnx"):
        with pytest.raises(DeckpilotError, match="another name"):
            int8.save(name)
        assert Path(name).read_bytes() == original
    int8.save("q.onnx")


def test_a_rebuild_keeps_the_users_files_and_refuses_a_strangers_folder():
    Path("build/deck/mine.c").write_text("mine")
    run("build", "q.onnx", "-o", "build")
    assert Path("build/deck/mine.c").read_text() == "mine"
    Path("frames/build.json").write_text('{"cmake": true}')
    assert "other files" in failure("build", "q.onnx", "-o", "frames")
    assert Path("frames/build.json").read_text() == '{"cmake": true}'


@pytest.mark.parametrize("has_record", [True, False])
def test_a_build_whose_model_was_replaced_is_refused(has_record):
    if not has_record:
        Path("build/.deckpilot.json").unlink()
    assert predicted("build") == pytest.approx(FRAMED_EDGES, abs=0.015)
    run(*quantize(save(Path("other.onnx"), edges(gain=0.5, outputs=EDGES)), *SCALE))
    shutil.copy("new.onnx", "build/model.onnx")
    for command in (("predict", "build", "frame.png"), ("export", "build", "-o", "out.onnx")):
        assert "model.onnx does not match its folder" in failure(*command)


def test_a_compiler_that_crashes_fails_the_build_and_leaves_the_last_one(monkeypatch):
    from deckpilot.gap8 import toolchain

    def compiler(arguments, scratch, subject, run=toolchain.run_compiler):
        run([*arguments, *["--no-such-option"] * (subject == "aideck.elf")], scratch, subject)

    before = {path: path.read_bytes() for path in Path("build").rglob("*.*")}
    monkeypatch.setattr(toolchain, "run_compiler", compiler)
    assert "cannot compile aideck.elf" in failure("build", "q.onnx", "-o", "build")
    assert {path: path.read_bytes() for path in Path("build").rglob("*.*")} == before


def test_a_whole_view_has_a_version_that_older_releases_refuse():
    versions = [
        {entry.key: entry.value for entry in deckpilot.load(name).onnx.metadata_props}
        for name in ("q.onnx", "default")
    ]
    assert [found["deckpilot.format"] for found in versions] == ["2", "1"]
    assert json.loads(Path("build/build.json").read_text())["format"] == 2
