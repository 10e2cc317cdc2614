"""The colour camera, from the sensor's mosaic to predictions, recordings and `doctor`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

from deckpilot.choices import Camera, View
from deckpilot.data import bayer
from deckpilot.evaluate.feeding import feed_of
from deckpilot.evaluate.predict import Predictor
from deckpilot.firmware.build import build
from deckpilot.firmware.messages import Prediction, SensorRequest, SensorSample, Trait
from deckpilot.firmware.simulated import RunningImage
from deckpilot.gap8.deck import Sensor
from deckpilot.host.record import record
from image_rig import Rig
from networks import conv, random_network

MODELS = {
    "colour": ((3, 40, 56), Camera.COLOUR),
    "grey on colour": ((1, 200, 200), Camera.COLOUR),
    "grey": ((1, 40, 56), Camera.GREY),
}


def room(rows=324, columns=324):
    """Soft patches of colour, with noise."""
    random = np.random.default_rng(0)
    patches = Image.fromarray(random.integers(50, 210, (9, 9, 3), np.uint8))
    picture = np.asarray(patches.resize((columns, rows), Image.Resampling.BILINEAR))
    return (picture + random.integers(-3, 4, picture.shape)).astype(np.uint8)


def mosaic(picture):
    frame = picture[..., 1].copy()
    frame[::2, ::2], frame[1::2, 1::2] = picture[::2, ::2, 0], picture[1::2, 1::2, 2]
    return frame


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    @cache
    def built(name):
        (shape, camera), folder = MODELS[name], tmp_path_factory.mktemp("colour")
        network = random_network(shape, [conv(4, 4, 16, 0)], outputs=7)
        network = replace(network, signature=replace(network.signature, view=View.WHOLE))
        assert build(network, folder, camera=camera)[1] is None
        return folder

    return built


def showing(folder, sensor=None):
    image = RunningImage(folder, sensor=sensor)
    channels = 1 if sensor is Sensor.GREY else slice(None)

    def scene(shot):
        """A still picture counts as frozen, so a row that no network here reads flickers."""
        picture = room(shot.rows, shot.columns)[..., channels]
        picture[88] += len(image.deck.frames) % 7
        return picture

    image.deck.scene = scene
    return image


def test_demosaicing_takes_the_means_of_the_nearest_pixels():
    frame = np.arange(16, dtype=np.uint8).reshape(4, 4) ** 2
    picture = bayer.demosaic(frame, halved=False)
    assert picture[:, 1, 1].tolist() == [(0 + 4 + 64 + 100) / 4, (1 + 16 + 36 + 81 + 2) // 4, 25]
    assert picture[:, 2, 1].tolist() == [(64 + 100) / 2, 81, (25 + 169) / 2]
    assert picture[:, 0, 0].tolist() == [0, (1 + 16 + 1) // 2, 25]
    assert bayer.demosaic(frame, halved=True)[:, 1, 0].tolist() == [64, (81 + 144 + 1) // 2, 169]
    for halved in (False, True):
        plain = bayer.demosaic(mosaic(np.tile(np.uint8([200, 90, 7]), (6, 8, 1))), halved=halved)
        assert [set(plane.flat) for plane in plain] == [{200}, {90}, {7}]


@pytest.mark.parametrize(("name", "size"), [("colour", (162, 162)), ("grey on colour", (244, 324))])
def test_the_deck_predict_and_a_recording_agree(builds, tmp_path, name, size):
    folder = builds(name)
    rig = Rig(showing(folder))
    assert Trait.COLOUR_CAMERA & rig.booted.traits
    outputs = [m.outputs.tolist() for _, m in rig.image.run(0.08) if isinstance(m, Prediction)]
    assert len(outputs) >= 2

    def stop_at_first(so_far):
        if so_far.frames:
            raise KeyboardInterrupt

    record(rig, rig, tmp_path / "take", watch=stop_at_first)
    recorded, raw = tmp_path / "take/images/0000000.png", tmp_path / "raw.png"
    seen = room(324 if size == (162, 162) else 244)
    Image.fromarray(mosaic(seen)).save(raw)
    pixels = np.asarray(Image.open(recorded))
    assert pixels.shape == (*size, 3)
    assert np.abs(pixels.astype(int) - room(*size)).mean() < 4
    for model, path in (folder, raw), (folder, recorded), (folder / "model.onnx", recorded):
        [result] = Predictor(model).predict([path])
        assert outputs == [result.output.tolist()] * len(outputs)


def test_a_colour_model_takes_a_raw_frame_as_colour_and_a_grey_one_as_grey():
    signature = replace(random_network((3, 162, 162), []).signature, view=View.WHOLE)
    raw = mosaic(room())
    np.testing.assert_array_equal(feed_of(raw, signature).image, bayer.demosaic(raw, halved=True))
    grey = feed_of(room()[..., 1], signature).image
    assert (grey == grey[0]).all()


@pytest.mark.parametrize(
    ("frame", "sensor"),
    [
        (mosaic(room()), Camera.COLOUR),
        (room()[..., 1], Camera.GREY),
        (mosaic(room()) // 8, None),
        (np.full((324, 324), 128, np.uint8), None),
        (room()[..., 1] + np.uint8([0, 20] * 162), None),
        (np.tile(np.arange(60, 222, 0.5).astype(np.uint8), (324, 1)), Camera.GREY),
    ],
    ids=["colour", "grey", "dark", "plain", "striped", "sloping"],
)
def test_a_frame_shows_its_sensor_only_beyond_doubt(frame, sensor):
    assert bayer.sensor_of(bayer.sample_of(frame)) is sensor


@pytest.mark.parametrize("name", ["grey", "grey on colour"])
def test_the_deck_samples_an_unbinned_frame_and_carries_on(builds, name):
    image = showing(builds(name), Sensor.COLOUR)
    image.boot()
    image.send(SensorRequest(5))
    image.run(0.25)
    image.send(SensorRequest(5))
    messages = [message for _, message in image.run(0.07)]
    [sample] = (message for message in messages if isinstance(message, SensorSample))
    assert sample.rest == bayer.sample_of(mosaic(room(244))).astype("<u2").tobytes()
    assert sum(isinstance(message, Prediction) for message in messages) >= 2


@pytest.mark.parametrize(
    ("name", "sensor", "remedy"),
    [
        ("grey", Sensor.GREY, None),
        ("grey", Sensor.COLOUR, "--camera colour"),
        ("grey", Sensor.COLOUR_BINNING_ALIKE, "--camera colour"),
        ("colour", Sensor.COLOUR, None),
        ("colour", Sensor.GREY, "--camera grey"),
    ],
)
def test_doctor_fails_an_image_for_the_other_sensor(builds, monkeypatch, name, sensor, remedy):
    check = Rig(showing(builds(name), sensor)).deck_checks(monkeypatch)["camera"]
    assert check.verdict == ("failed" if remedy else "ok")
    assert (remedy or "") in (check.remedy or "")
