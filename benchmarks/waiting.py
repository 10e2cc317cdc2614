"""What users wait for, through the command and through Python, in seconds of CPU time.

`python benchmarks/waiting.py [IMAGES] [MOBILENET...]`. Each time through the command includes
Python's start. The networks are untrained, and the images are 324x244 JPEG files.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import mobilenets
from PIL import Image

import deckpilot
from deckpilot.evaluate.checking import check
from deckpilot.evaluate.classes import score_classes
from deckpilot.frontends.scaling import InputScaling
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.quantize.probes import probe_images

CALIBRATION_IMAGES = 32
CLASSES = [f"class{n:04}" for n in range(mobilenets.CLASSES)]


def seconds(action):
    before = sum(os.times()[:4])
    action()
    return sum(os.times()[:4]) - before


def command(*arguments):
    line = [sys.executable, "-m", "deckpilot", *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def write_images(folder, count):
    pictures = probe_images(CALIBRATION_IMAGES, (3, 244, 324)).transpose(0, 2, 3, 1)
    for name in CLASSES:
        (folder / name).mkdir(parents=True)
    files = [folder / CLASSES[n % len(CLASSES)] / f"{n}.jpg" for n in range(count)]
    for n, file in enumerate(files):
        Image.fromarray(pictures[n % len(pictures)]).save(file)
    return files


def steps(folder, files):
    """Each one's name, and its two ways."""
    source, model, few, many = (folder / n for n in ("float.onnx", "int8.onnx", "few", "many"))
    scale = "--input-scale", "1/255"
    return {
        "check": (
            command("check", source, *scale),
            lambda: check(source, scaling=InputScaling(1 / 255)),
        ),
        "quantize": (
            command("quantize", source, "--calibrate", few, *scale, "-o", model),
            lambda: deckpilot.load(source).quantize(few, 1 / 255),
        ),
        "build": (
            command("build", model, "-o", folder / "build"),
            lambda: deckpilot.load(model).build(folder / "build"),
        ),
        "predict": (
            command("predict", model, *files, "--json"),
            lambda: deckpilot.Predictor(model).predict(files),
        ),
        "evaluate": (
            command("evaluate", model, many, "--json"),
            lambda: score_classes(deckpilot.Predictor(model), many),
        ),
    }


def main(count="1000", *names):
    warnings.simplefilter("ignore")  # untrained networks draw doubts
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_images(folder / "few", CALIBRATION_IMAGES)
        files = write_images(folder / "many", int(count))
        for network in names or ("v1_0.25_128", "v1_1.0_128", "v2_1.0_224"):
            save_onnx(mobilenets.float_model(network, bias=2)[0], folder / "float.onnx")
            for step, ways in steps(folder, files).items():
                typed, called = map(seconds, ways)
                print(
                    f"{network:12} {step:9} {typed:6.1f} s, {called:6.1f} s in Python", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
