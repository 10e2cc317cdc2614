"""The shipped model's flash image on the simulated deck: python benchmarks/deck.py"""

import tempfile
from pathlib import Path

import numpy as np

from deckpilot.evaluate.models import load_network
from deckpilot.firmware.build import IMAGE_FILE, PROGRAM_FILE, build
from deckpilot.firmware.messages import Attitude, Prediction, SetCamera, Status, StatusRequest
from deckpilot.firmware.simulated import RunningImage
from deckpilot.gap8.program import Program

SECONDS = 2


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build(load_network(Path("default")), folder)
        program, size = Program.load(folder / PROGRAM_FILE), (folder / IMAGE_FILE).stat().st_size
        print(f"Image {size:,} bytes; L2 {program.l2_bytes:,}, loaded {program.loaded_bytes:,}")
        image = RunningImage(folder)
    image.boot()
    print(f"Booted in {image.deck.time:.2f} s; cluster at {image.deck.cluster_hz / 1e6:.1f} MHz")
    image.send(SetCamera(90, 0, 0))
    image.run(0.1)
    received = []
    for _ in range(SECONDS * 100):
        image.send(Attitude(1, round(image.deck.time * 1e6), 0, 0.1, 0.05))
        received += image.run(0.01)
    leaving = np.array([time for time, message in received if isinstance(message, Prediction)])
    last_pixels = np.array([frame[1] for frame in image.deck.frames])
    delays = leaving - last_pixels[np.searchsorted(last_pixels, leaving) - 1]
    image.send(StatusRequest(1))
    [status] = (message for _, message in image.run(0.02) if isinstance(message, Status))
    print(
        f"{1 / np.diff(leaving).mean():.1f} predictions/s, {status.dropped_frames} frames dropped"
    )
    print(f"From last pixel to sending: at most {delays.max() * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
