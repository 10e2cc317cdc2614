import math
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from deckpilot import geometry
from deckpilot.data.crops import head_in_crop, in_view
from deckpilot.data.dataset import Dataset
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model
from deckpilot.graph.onnx.session import Session
from deckpilot.scene.camera import SceneCamera, Viewpoint
from deckpilot.scene.people import random_person
from deckpilot.scene.places import laboratory
from deckpilot.scene.postures import kneel, standing
from deckpilot.scene.renderer import look
from deckpilot.scene.solids import ELLIPSOID, Material, Solids
from deckpilot.scene.takes import TakeOptions, render_take
from deckpilot.train.rendering import render_dataset

EYE = np.array([0, 0, 1.2])


def lamp_pixel(position, pitch, roll):
    """Where the renderer draws a small lamp that stands at `position` in the level frame."""
    lamp = Solids()
    lamp.add(ELLIPSOID, tuple(EYE + position), (0.15,) * 3, Material(0.0, glow=1))
    dark = replace(laboratory(Random(0)), solids=lamp.packed(), sky=0.0)
    light = look(dark, [], Viewpoint(EYE, 0, pitch, roll), SceneCamera()).light
    return (np.indices(light.shape) + 0.5).reshape(2, -1) @ light.ravel() / light.sum()


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (0.25, 0), (-0.2, 0.3)])
def test_labels_project_to_where_things_are_drawn(pitch, roll):
    position = np.array([2.0, 0.7, 0.3])
    expected = geometry.project(position, pitch, roll)
    np.testing.assert_allclose(lamp_pixel(position, pitch, roll), expected, atol=0.3)


def test_signs_of_position_and_attitude():
    row, column = lamp_pixel((2, 0.5, 0.5), 0, 0)
    assert (row < 80, column < 80) == (True, True)  # up and left
    assert lamp_pixel((2, 0, 0), 0.2, 0)[0] < 70  # looking down moves things up
    assert lamp_pixel((2, -1, 0), 0, 0.2)[0] < 75  # so does lowering the right side, on the right


@pytest.mark.parametrize("crop_row", [0, 16, 48, 64])
def test_a_crop_looks_like_the_pitch_that_the_paper_gives_it(crop_row):
    position, pitch = np.array([2.5, 0.2, 0.1]), 0.05
    cropped = lamp_pixel(position, pitch, 0)[0] - crop_row
    really_pitched = lamp_pixel(position, geometry.paper_pitch(pitch, crop_row), 0)[0] - 32
    assert abs(cropped - really_pitched) < 0.2 * abs(crop_row - 32)  # the paper's approximation
    assert head_in_crop(position, pitch, 0, crop_row)[0] == pytest.approx(cropped, abs=0.3)


def test_the_label_is_the_centre_of_the_drawn_head():
    random = Random(4)
    person = replace(random_person(random, stature=1.8), worn={"head": Solids().packed()})
    figure = person.posed(standing(random, gestures=False)).moved(1.5, 0.3, math.pi)
    backdrop = replace(laboratory(random), solids=Solids().packed(), sky=0.0)
    drawn = look(backdrop, [figure], Viewpoint(EYE, 0, 0, 0), SceneCamera()).light > 0
    pose = geometry.relative_pose(figure.head, figure.heading, EYE, 0)
    row, column = geometry.project(pose[:3], 0, 0)
    assert row - np.flatnonzero(drawn.any(axis=1))[0] == pytest.approx(0.125 * 87.5 / 1.5, abs=2)
    assert np.flatnonzero(drawn[int(row) - 1]).mean() + 0.5 == pytest.approx(column, abs=1.5)
    assert pose[3] == pytest.approx(0, abs=1e-6)
    assert figure.head[2] == pytest.approx(1.68, abs=0.04)
    kneeling = person.posed(standing(random) + kneel(random, upright=True))
    assert 1.1 < kneeling.head[2] < 1.4


def test_takes_cover_the_stated_ranges():
    frames = [frame for take in range(60) for frame in render_take(0, take, TakeOptions())]
    seen = [frame for frame in frames if frame.pose is not None]
    poses, pitch = np.array([f.pose for f in seen]), np.degrees([f.pitch for f in frames])
    _, columns = geometry.project(poses[:, :3], [f.pitch for f in seen], [f.roll for f in seen])
    assert len(seen) / len(frames) == pytest.approx(0.85, abs=0.04)
    assert np.mean(pitch == 0) == pytest.approx(0.2, abs=0.04)
    assert np.median(np.abs(pitch)) < 3 < 15 < np.abs(pitch).max()
    assert 0.5 <= poses[:, 0].min() < 0.7 < 6 < poses[:, 0].max() <= 6.5
    assert 0 <= columns.min() < 4 < 156 < columns.max() < 160
    assert np.histogram(poses[:, 3], 6, (-math.pi, math.pi))[0].min() > 10


def test_harsh_light_darkens_the_corners():
    def corners(harsh):
        options = TakeOptions(laboratory=True, harsh=harsh)
        images = np.array([next(render_take(1, take, options)).image for take in range(8)])
        return images[:, ::159, ::159].mean() / images[:, 60:100, 60:100].mean()

    assert corners(harsh=True) < 0.2 < corners(harsh=False)


def test_the_published_model_reads_rendered_laboratories(shared):
    options = TakeOptions(0, (1, 3.5), laboratory=True)
    frames = [frame for take in range(200) for frame in islice(render_take(0, take, options), 3)]
    frames = [f for f in frames if in_view(f.pose, f.pitch, f.roll, 32)]
    session = Session(load_model(shared / "data/frontnet/Frontnet160x32.pt"))
    images = np.array([frame.image[None, 32:128] for frame in frames])
    outputs = session.run(images, np.zeros((len(frames), 0), np.float32))
    x, y, z, phi = (np.corrcoef(outputs[:, n], [f.pose[n] for f in frames])[0, 1] for n in range(4))
    assert min(x, y) >= 0.85
    assert min(z, phi) > 0.25  # it reads these weakly, but their signs must be right


def test_a_data_set_depends_on_its_seed_and_not_on_the_processes(tmp_path):
    for name, frames, seed, jobs in (("a", 405, 3, 1), ("b", 405, 3, 2), ("c", 5, 4, 1)):
        render_dataset(tmp_path / name, frames, seed, jobs=jobs)
    a, b, c = (Dataset(tmp_path / name) for name in "abc")
    assert len(a) == 405
    np.testing.assert_array_equal(a.pose, b.pose)
    np.testing.assert_array_equal(a.frame(404)[0], b.frame(404)[0])
    assert not np.array_equal(a.frame(0)[0], c.frame(0)[0])
    with pytest.raises(DeckpilotError, match="already holds a data set"):
        render_dataset(tmp_path / "a", 5, 0)
