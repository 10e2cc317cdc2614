"""Model files from file to flash image: python benchmarks/architectures.py FILE_OR_FOLDER...

A float file is calibrated on made-up pictures, as one that was trained on pixels from 0 to 1. Each
build runs on the simulated GAP8, and is compared with onnxruntime on the int8 file.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np

import deckpilot
from deckpilot.evaluate.checking import check
from deckpilot.frontends.files import SUFFIXES
from deckpilot.frontends.scaling import InputScaling
from deckpilot.graph.onnx.file import is_integer_model
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.quantize.post_training import quantize
from deckpilot.quantize.probes import probe_images

COLUMNS = "model", "input", "MACs", "cycles", "MAC/cycle", "result"


def measure(path, folder, view, gvsoc):
    model = deckpilot.load(path, view=view)
    signature = model.signature
    channels, rows, columns = signature.image_shape
    verdict, images = check(path), probe_images(32, signature.image_shape)
    row = [path.stem, f"{columns}x{rows}x{channels}", f"{verdict.macs or 0:,}"]
    if not verdict.cycles:
        return [*row, "", "", verdict.problems[0].partition(";")[0]]
    if not is_integer_model(model.onnx):
        # Not `Model.quantize`, which refuses what it ruins: deep untrained networks are chaotic.
        model = deckpilot.Model(
            network_to_onnx(quantize(model.onnx, images, InputScaling(1 / 255)))
        )
    build = model.build(folder, camera="grey")
    image = images[0, :1].repeat(channels, axis=0)
    if not signature.takes_pictures:
        own = signature.own_input
        image = np.random.default_rng(0).integers(-100, 100, own.shape).astype(own.dtype)
    on_chip = build.run(image, gvsoc=gvsoc)
    is_equal = np.allclose(on_chip.output, model.run(image).output, 1e-5, 1e-5)
    result = f"library: {build.no_image_because}" if build.no_image_because else "flash image"
    speed = f"{on_chip.cycles:,}", f"{verdict.macs / on_chip.cycles:.1f}"
    return [*row, *speed, result.partition(";")[0] if is_equal else "DIFFERS from onnxruntime"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--gvsoc", action="store_true", help="run on GVSoC instead")
    parser.add_argument("--view", help="`middle` for models that were trained on a crop")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # untrained networks draw doubts about their scale
    print("|", " | ".join(COLUMNS), "|")
    for given in options.models:
        for path in sorted(given.iterdir()) if given.is_dir() else [given]:
            if path.suffix.lower() not in SUFFIXES:
                continue
            with tempfile.TemporaryDirectory() as folder:
                try:
                    row = measure(path, Path(folder), options.view, options.gvsoc)
                except deckpilot.DeckpilotError as error:
                    row = [path.stem, *[""] * 4, str(error).partition(";")[0]]
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
