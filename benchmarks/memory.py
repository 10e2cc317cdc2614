"""Peak memory of loading and reading a data set at two sizes: python benchmarks/memory.py [FRAMES]

Each size is measured in a fresh process. The rows share 100 noise images, since nothing caches one.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from deckpilot.cli.common import print_table
from deckpilot.data.dataset import Dataset, Label, write_labels

IMAGES = 100
FRAMES_PER_SUBJECT = 10


def write(folder, frames):
    random = np.random.default_rng(0)
    (folder / "images").mkdir(exist_ok=True)
    names = [f"images/{index:07d}.png" for index in range(IMAGES)]
    for name in names:
        Image.fromarray(random.integers(0, 256, (160, 160), np.uint8)).save(folder / name)
    rows = (
        Label(names[n % IMAGES], random.uniform(1, 3, 4), 0.1, 0.1, f"s{n // FRAMES_PER_SUBJECT}")
        for n in range(frames)
    )
    write_labels(folder, rows, {})


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def measure(folder):
    start = time.process_time()
    dataset = Dataset(folder)
    seconds, loaded = time.process_time() - start, peak_megabytes()
    for index in range(len(dataset)):
        dataset.frame(index)
    return [f"{len(dataset):,}", f"{seconds:.2f}", f"{loaded:.0f}", f"{peak_megabytes():.0f}"]


def main():
    frames, rows = int(sys.argv[1]) if len(sys.argv) > 1 else 5_000, []
    for size in (frames, 10 * frames):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), size)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                rows.append(pool.apply(measure, [Path(folder)]))
    print_table(["frames", "load (CPU s)", "peak after loading (MB)", "after reading (MB)"], rows)


if __name__ == "__main__":
    main()
