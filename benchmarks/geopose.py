"""Peak memory and time of `geopose predict`: python benchmarks/geopose.py [PRESET [SIDE]]

The networks are untrained, which changes neither figure. The command runs in a fresh process.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from deckpilot.geopose.checkpoint import save_network
from deckpilot.geopose.networks import HeightNetwork, PoseNetwork
from deckpilot.geopose.predict import HEIGHTS_FOLDER, pose_folder
from deckpilot.geopose.recipes import PRESETS
from deckpilot.train.runs import MODEL_FILE

LIMIT_BYTES = 2e9


def main(preset="full", side="2048"):
    recipe, side = PRESETS[preset], int(side)
    with tempfile.TemporaryDirectory() as name:
        run, image = Path(name), Path(name) / "noise.j2k"
        heights, pose = recipe.design(recipe.heights), recipe.design(recipe.pose)
        save_network(HeightNetwork(heights), run / HEIGHTS_FOLDER / MODEL_FILE)
        save_network(PoseNetwork(pose), run / pose_folder("both") / MODEL_FILE)
        noise = np.random.default_rng(0).integers(100, 116, (side, side, 3), np.uint8)
        Image.fromarray(noise).save(image)
        command = ["geopose", "predict", run, image, "-o", run / "out", "--device", "cpu"]
        subprocess.run([sys.executable, "-m", "deckpilot", *command], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = used.ru_utime + used.ru_stime
    print(f"{preset}, {side}x{side}: {peak / 1e9:.2f} GB at the peak, {seconds:.0f} core-seconds")
    return int(peak >= LIMIT_BYTES)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
