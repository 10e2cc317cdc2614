"""How a model trained on real frames reads rendered ones: python benchmarks/realism.py MODEL"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np

from deckpilot.cli.common import print_table
from deckpilot.data.crops import in_view
from deckpilot.evaluate.models import load_model
from deckpilot.graph.onnx.session import Session
from deckpilot.scene.takes import TakeOptions, render_take


def correlations(session, laboratory):
    options = TakeOptions(0, (1, 3.5), laboratory=laboratory)
    frames = [frame for take in range(400) for frame in islice(render_take(7, take, options), 3)]
    frames = [frame for frame in frames if in_view(frame.pose, frame.pitch, frame.roll, 32)]
    images = np.array([frame.image[None, 32:128] for frame in frames])
    outputs = session.run(images, np.zeros((len(frames), 0), np.float32))
    poses = np.array([frame.pose for frame in frames])
    return [f"{np.corrcoef(outputs[:, n], poses[:, n])[0, 1]:.2f}" for n in range(4)]


if __name__ == "__main__":
    model = Session(load_model(Path(sys.argv[1])))
    rows = [["--lab", *correlations(model, True)], ["default", *correlations(model, False)]]
    print_table(["rendering", "x", "y", "z", "phi"], rows)
