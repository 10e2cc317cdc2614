"""Sorts the real images of the shipped model's recipe, which docs/model-card.md credits.

    python tools/sort_real_images.py REAL DREAMBOOTH/dataset OUT

REAL holds `panoramas/`, `empty/` and `people/`. Frames of one place or person are much alike, so
whole groups go to `train`, to `validation` (which sets the threshold) or to `test`.
"""

import shutil
import sys
from pathlib import Path

VALIDATION = (
    *("brown_photostudio_02.", "st_fagans_interior.", "modern_buildings_2.", "video_hall."),
    *("can/", "wolf_plushie/", "cat2/"),
)
TEST = (
    *("aerodynamics_workshop.", "lebombo.", "christmas_photo_studio_07.", "adams_place_bridge."),
    *("rooitou_park.", "street_test_23_", "robot_toy/", "teapot/", "dog5/"),
)
WITH_PEOPLE = ("backpack/", "clock/")
TEST_PEOPLE = ("face_", "worker_")


def copy(folder, name, target):
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(folder / name, target / name)


def main(real, dreambooth, out):
    for folder, pattern in ((real / "panoramas", "*"), (real / "empty", "*"), (dreambooth, "*/*")):
        for name in (path.relative_to(folder).as_posix() for path in folder.glob(pattern)):
            if not name.startswith(WITH_PEOPLE):
                held_out = "test" if name.startswith(TEST) else "validation"
                part = held_out if name.startswith(TEST + VALIDATION) else "train"
                copy(folder, name, out / part)
    header, *rows = (real / "people/heads.csv").read_text("utf-8").splitlines()
    for part, is_test in (("people", False), ("people_test", True)):
        kept = [row for row in rows if row.startswith(TEST_PEOPLE) == is_test]
        for row in kept:
            copy(real / "people", row.partition(",")[0], out / part)
        (out / part / "heads.csv").write_text("\n".join([header, *kept, ""]), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
