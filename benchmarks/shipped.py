"""The model card's scores: python benchmarks/shipped.py MODEL... [--real FOLDER] [--sets FOLDER]

`--real` is what tools/sort_real_images.py wrote. The rendered sets are kept in `--sets`.
"""

import argparse
import csv
import math
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from deckpilot import geometry
from deckpilot.cli.common import print_table
from deckpilot.data.crops import in_view
from deckpilot.data.dataset import Dataset
from deckpilot.data.others import everybody
from deckpilot.evaluate.predict import Predictor
from deckpilot.evaluate.scores import collect, score
from deckpilot.graph.states import states_for
from deckpilot.scene.takes import Cast, TakeOptions
from deckpilot.train.rendering import render_dataset

PITCH = math.radians(17)
SETS = {  # frames, seed and scenes
    "mixed": (4000, 2, TakeOptions(0.5, pitch_range=PITCH)),
    "lab": (2000, 4, TakeOptions(0.5, pitch_range=PITCH, laboratory=True)),
    "children": (1000, 7, TakeOptions(0, (1, 3), PITCH, cast=Cast.CHILDREN)),
    "seated": (1000, 8, TakeOptions(0, (1, 3), PITCH, cast=Cast.SEATED)),
    "pairs": (2000, 9, TakeOptions(0, (0.5, 5), PITCH, cast=Cast.PAIRS)),
}
PEOPLE_CROP_ROW = 20  # holds every real head's centre
APART = 0.7


def run(predictor, crop, crop_row=geometry.CENTRE_CROP_ROW):
    return predictor.run(crop, states_for(predictor.signature, 0, 0, crop_row)).output


def crops_of(path):
    """24 level views of a panorama; a photograph and its mirror image, each as a whole frame."""
    image = Image.open(path).convert("L")
    if image.width != 2 * image.height:
        frame = np.array(ImageOps.fit(image, geometry.SENSOR_SIZES[1][::-1]))[None]
        return [geometry.reductions(view)[-2] for view in (frame, frame[..., ::-1])]
    fine = 2 * np.array(geometry.INPUT_SIZE)[:, None, None]
    down, right = (np.indices(fine.ravel()) + 0.5 - fine / 2) / (2 * geometry.FOCAL_PIXELS)
    rows = (0.5 + np.arctan2(down, np.hypot(1, right)) / math.pi) * image.height
    turns = ((np.arctan(right) / math.tau + n / 24) % 1 for n in range(24))
    views = (np.array(image)[rows.astype(int), (turn * image.width).astype(int)] for turn in turns)
    return [geometry.bin_2x2(view[None]) for view in views]


def real_rows(predictor, real):
    for part in ("test", "validation", "train"):
        said = defaultdict(list)
        for path in sorted((real / part).rglob("*.*")):
            kind = "panoramas" if path.suffix == ".jpg" else path.name.partition("_")[0]
            kind = kind if path.parent.name == part else "objects"
            said[kind] += [run(predictor, crop)[4] > 0.5 for crop in crops_of(path)]
        counts = (f"{kind} {sum(alarms)} of {len(alarms)}" for kind, alarms in said.items())
        yield f"real, {part}: false alarms", "; ".join(counts)
    for part in ("people_test", "people"):
        seen, errors = [], []
        for row in csv.DictReader((real / part / "heads.csv").read_text().splitlines()):
            frame = np.array(Image.open(real / part / row["image"]).convert("L"))[None]
            crop = geometry.reductions(frame, PEOPLE_CROP_ROW)[-2]
            x, y, _, _, presence = run(predictor, crop, PEOPLE_CROP_ROW)
            left = (frame.shape[2] / 2 - float(row["head_x"])) / (2 * geometry.FOCAL_PIXELS)
            seen.append(presence > 0.5)
            errors.append(abs(math.degrees(math.atan2(y, x) - math.atan(left))))
        yield f"real, {part}", f"{sum(seen)} of {len(seen)} seen; bearing {np.median(errors):.2f}°"


def rendered_rows(predictor, folder):
    data = Dataset(folder)
    samples = collect(predictor, data)
    scores, shown = score(samples), samples[samples.in_view]
    if folder.name == "pairs":
        people = everybody(data)[samples.frame]
        near, far = np.hypot(people[:, :2, 0], people[:, :2, 1]).T
        both = in_view(people[:, 1], data.pitch, data.roll, geometry.CENTRE_CROP_ROW)
        kept = samples.in_view & both & (far - near >= APART)
        gaps = np.linalg.norm(people[:, :2, :3] - samples.outputs[:, None, :3], axis=2)
        right = (gaps[:, 0] < gaps[:, 1]) & (samples.outputs[:, 4] > 0.5)
        yield "pairs: the nearer is given", f"{right[kept].mean():.1%} of {kept.sum()}"
    elif folder.name in ("children", "seated"):
        said, true = (np.hypot(*poses[:, :2].T) for poses in (shown.outputs, shown.truth))
        error, seen = np.median(np.abs(said / true - 1)), scores.presence.recall
        yield f"{folder.name}: median distance error", f"{error:.1%}; {seen:.1%} seen"
    else:
        presence = scores.presence
        yield f"{folder.name}: R²", ", ".join(f"{r2:.3f}" for r2 in scores.r2.values())
        yield f"{folder.name}: mean error", ", ".join(f"{mae:.2f}" for mae in scores.mae.values())
        shares = presence.accuracy, presence.recall, presence.false_alarm_rate
        yield f"{folder.name}: right, seen, false alarms", ", ".join(f"{s:.1%}" for s in shares)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--sets", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sets = options.sets or Path(scratch)
        for name, recipe in SETS.items():
            if not (sets / name).exists():
                render_dataset(sets / name, *recipe)
        for model in options.models:
            predictor = Predictor(model)
            rows = list(real_rows(predictor, options.real)) if options.real else []
            for folder in sorted(sets.iterdir()):
                rows += rendered_rows(predictor, folder)
            print_table([str(model), ""], rows)


if __name__ == "__main__":
    main()
