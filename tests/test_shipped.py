"""The model that newcomers fly."""

import math
from pathlib import Path

import numpy as np
import pytest

from deckpilot.data.crops import in_view
from deckpilot.evaluate.models import load_model
from deckpilot.evaluate.predict import Predictor
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.states import states_for
from deckpilot.quantize.post_training import measure_error, quantize
from deckpilot.scene.takes import Cast, TakeOptions, render_take
from deckpilot.shipped import checkpoint_path

DEFAULT = Path("default")


@pytest.fixture(scope="module")
def rendered():
    """Centre crops that show a head, their states and their poses."""
    options = TakeOptions(0, (1.0, 3.5), math.radians(17), cast=Cast.ADULTS)
    frames = [
        frame
        for take in range(20)
        for frame in render_take(77, take, options)
        if in_view(frame.pose.astype(np.float32), frame.pitch, frame.roll, 32)
    ]
    pitch, roll = np.array([(frame.pitch, frame.roll) for frame in frames]).T
    states = states_for(Session(load_model(DEFAULT)).signature, pitch, roll, 32)
    images = np.array([frame.image[None, 32:128] for frame in frames])
    return images, states, np.array([frame.pose for frame in frames])


def test_it_finds_rendered_heads_as_its_float_form_does(rendered):
    images, states, poses = rendered
    int8, exact = (
        Session(load_model(path)).run(images, states)
        for path in (DEFAULT, checkpoint_path(DEFAULT))
    )
    assert (np.median(np.abs(int8 - exact), axis=0) < [0.02, 0.01, 0.01, 0.04, 0.005]).all()
    assert (np.median(np.abs(int8[:, :3] - poses[:, :3]), axis=0) < [0.15, 0.06, 0.04]).all()
    assert (int8[:, 4] > 0.5).mean() > 0.9


@pytest.mark.parametrize(("folder", "count", "seen"), [("frames", 3, True), ("streets", 11, False)])
def test_it_tells_real_people_from_real_streets(shared, folder, count, seen):
    results = Predictor(DEFAULT).predict(sorted((shared / "data" / folder).glob("*.pgm")), 0.0)
    assert [result.output[4] > 0.5 for result in results] == [seen] * count


def test_it_takes_few_real_empty_frames_for_a_person(shared):
    """It never saw this street."""
    frames = sorted((shared / "data/real/empty").glob("street_test_23_*"))
    results = Predictor(DEFAULT).predict(frames, 0.0)
    assert len(results) == 34
    assert np.mean([result.output[4] > 0.5 for result in results]) <= 0.05


def test_its_checkpoint_quantises(rendered):
    model, images = load_model(checkpoint_path(DEFAULT)), rendered[0]
    errors = measure_error(model, quantize(model, images[:60]), images[60:])
    assert max(error.mean for error in errors[:3]) < 0.03
