"""Children, seated people, groups, and photographs behind them."""

import math
from random import Random

import numpy as np
import pytest
from PIL import Image

from commands import failure, run
from deckpilot import geometry
from deckpilot.data.dataset import Dataset
from deckpilot.data.others import everybody
from deckpilot.scene import postures
from deckpilot.scene.body import template
from deckpilot.scene.people import random_person
from deckpilot.scene.takes import Cast, TakeOptions, render_take


def frames_of(options, takes, photographs=()):
    return [frame for take in range(takes) for frame in render_take(0, take, options, photographs)]


@pytest.mark.parametrize(("stature", "heads_tall"), [(0.9, 5.0), (1.2, 6.1), (1.75, 7.5)])
def test_children_have_larger_heads_for_their_height(stature, heads_tall):
    body = template()
    on_head = body.weights[:, body.bones.index("head")] > 0.5
    people = [random_person(Random(seed), stature).points[: len(on_head)] for seed in range(10)]
    heights = np.mean([[np.ptp(p[:, 2]), np.ptp(p[on_head, 2])] for p in people], axis=0)
    assert heights[0] == pytest.approx(stature, abs=0.04)
    assert heights[0] / heights[1] == pytest.approx(heads_tall, rel=0.1)


def test_heads_are_as_high_as_those_of_people_who_sit_or_lie():
    for seed in range(8):
        random = Random(seed)
        person = random_person(random, 1.75)
        assert 1.1 < person.seated(postures.on_a_chair(random), random).head[2] < 1.4
        assert 0.65 < person.posed(postures.on_the_floor(random)).head[2] < 1.15
        assert person.posed(postures.lying(random)).head[2] < 0.9


def test_the_label_is_the_nearest_of_up_to_four_people():
    frames = frames_of(TakeOptions(0), 30)
    assert {len(frame.others) for frame in frames} == {0, 1, 2, 3}
    for frame in frames:
        assert all(math.hypot(*other[:2]) > math.hypot(*frame.pose[:2]) for other in frame.others)
    rows = [geometry.project(f.pose[:3], f.pitch, f.roll)[0] for f in frames if f.pose[0] < 1]
    assert any(not row >= 0 for row in rows)  # so near that the head is above the frame


def test_other_people_are_stored_with_the_data_set(tmp_path):
    run("render", "-o", tmp_path / "data", "--frames", 10, "--people", "pairs", "--empty", 0)
    stored = everybody(Dataset(tmp_path / "data"))
    for people, frame in zip(stored, frames_of(TakeOptions(0, cast=Cast.PAIRS), 1), strict=True):
        poses = [frame.pose, *frame.others]
        np.testing.assert_allclose(people[: len(poses)], poses, atol=1e-3)
        assert np.isnan(people[len(poses) :]).all()
    assert np.isfinite(stored[:, 1, 0]).sum() >= 5


@pytest.mark.parametrize("size", [(244, 324), (256, 512)])
def test_photographs_and_panoramas_stand_upright_behind_people(tmp_path, size):
    bright_above = np.linspace(250, 10, size[0])[:, None].repeat(size[1], axis=1).astype(np.uint8)
    frames = frames_of(TakeOptions(1), 10, [bright_above])
    plain = frames_of(TakeOptions(1), 10)

    def smooth_and_brighter_above(frame):
        middle = frame.image[70:90].astype(float)
        return np.abs(np.diff(middle.mean(0))).max() < 6 and middle[:5].mean() > middle[-5:].mean()

    assert np.mean([*map(smooth_and_brighter_above, frames)]) > 0.1
    assert np.mean([*map(smooth_and_brighter_above, plain)]) < 0.1


def test_backgrounds_come_from_subfolders_and_are_checked_first(tmp_path):
    (tmp_path / "room/images").mkdir(parents=True)
    command = ("render", "--frames", 30, "--backgrounds", tmp_path / "room", "-o")
    assert "holds no images" in failure(*command, tmp_path / "a")
    Image.new("RGB", (162, 162), "grey").save(tmp_path / "room/images/0.PNG")
    run(*command, tmp_path / "a")
    assert Dataset(tmp_path / "a").recipe["backgrounds"] == 1
    (tmp_path / "room/broken.jpg").write_text("no picture")
    assert "broken.jpg" in failure(*command, tmp_path / "b")
    assert not (tmp_path / "b").exists()
