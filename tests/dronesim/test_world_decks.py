"""The world's frames, and the emulated deck against the firmware image."""

from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

from deckpilot import geometry
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import Firmware, FirmwareDeck, ModelDeck, PerfectDeck
from deckpilot.dronesim.flight import PAPER_PLAN, simulate
from deckpilot.dronesim.rooms import room_for
from deckpilot.dronesim.scenarios import Scenario, script_for
from deckpilot.dronesim.world import World
from deckpilot.evaluate.models import load_model, load_network
from deckpilot.firmware import messages as m
from deckpilot.firmware.build import build
from deckpilot.firmware.frames import FrameAssembler
from deckpilot.firmware.native import micros
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.states import states_for

HOST_AHEAD = 2**32 / 1e6 - 1.2  # the host's clock wraps on the way


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    build(load_network(Path("default")), folder)
    return folder


def hovering(scenario="stand"):
    world = World(Crazyflie(0), scenario, 0, distance=3)
    for _ in range(100):
        world.drone.set_hover(0, 0, 0, 1.5)
        world.step(0.01)
    return world


def dash(world, deck, seconds, *messages, attitude=True):
    """Accelerate forwards, and return what the deck sent."""
    received = []
    for message in messages:
        deck.send(message)
    for _ in range(round(seconds / 0.005)):
        world.drone.set_hover(1, 0, 0, 1.5)
        world.step(0.005)
        deck.advance(world.time)
        if attitude:
            true = world.drone.true
            deck.send(m.Attitude(7, micros(world.time + HOST_AHEAD), 0, true.pitch, true.roll))
        received += [(world.time, message) for message in deck.receive()]
    return received


def of_kind(kind, received):
    return [message for _, message in received if isinstance(message, kind)]


@pytest.mark.parametrize("kind", ["model", "firmware"])
def test_both_decks_speak_alike(kind, built):
    world, model = hovering(), load_model(built)
    deck = ModelDeck(world, model) if kind == "model" else FirmwareDeck(world, built)
    early = dash(world, deck, 0.1, m.SetCrop(1, 40), attitude=False)
    assert of_kind(m.Prediction, early)[-1].flags == m.Flag.STALE_ATTITUDE | m.Flag.NO_PEER_CLOCK

    dash(world, deck, 0.05, m.SetCrop(0, 65), m.SetCamera(30, 3, 1000))
    received = dash(world, deck, 0.3, m.SetStream(2), m.StatusRequest(5))
    status = of_kind(m.Status, received)[-1]
    assert (status.token, status.gimbal, status.frame_rate, status.bad_messages) == (5, 1, 30, 2)
    assert (status.stages, status.traits) == (
        ~m.Stage(0),
        m.Trait.POSE | m.Trait.PRESENCE | m.Trait.TAKES_PITCH,
    )

    predictions = {p.frame: (time, p) for time, p in received if isinstance(p, m.Prediction)}
    assert len(predictions) == pytest.approx(9, abs=1)
    for arrived, prediction in predictions.values():
        age = (micros(arrived + HOST_AHEAD) - prediction.peer_exposed_us) % 2**32 / 1e6
        assert 0.008 < age < 0.03
        assert prediction.pitch == pytest.approx(world.seen_from(arrived - age)[1].pitch, abs=0.005)
        rows_down = prediction.crop_row - 8 - geometry.CENTRE_CROP_ROW
        level = prediction.pitch + np.arctan(rows_down / geometry.FOCAL_PIXELS)
        assert (prediction.flags, prediction.pitch > 0.1, abs(level) < 0.01) == (0, True, True)

    assembler, session = FrameAssembler(), Session(model)
    frames = {part.frame: assembler.add(part) for part in of_kind(m.FramePart, received)}
    number = next(n for n, pixels in frames.items() if pixels is not None and n in predictions)
    _, prediction = predictions[number]
    image = geometry.reductions(frames[number][None], prediction.crop_row)[-2]
    states = states_for(session.signature, prediction.pitch, prediction.roll, prediction.crop_row)
    assert prediction.outputs == pytest.approx(session.run(image[None], states[None])[0], abs=1e-4)


def test_a_pose_model_takes_as_long_as_on_the_chip(built):
    def microseconds(deck):
        prediction = of_kind(m.Prediction, dash(world, deck, 0.15, m.StatusRequest(0)))[-1]
        return prediction.finished_us - prediction.captured_us

    world = hovering()
    on_chip = microseconds(FirmwareDeck(world, built))
    assert microseconds(ModelDeck(world, load_model(built))) == pytest.approx(on_chip, rel=0.05)


def test_a_silent_peer_gets_nothing_after_two_seconds():
    world = hovering()
    received = dash(world, PerfectDeck(world), 2.5, attitude=False)
    assert not received
    deck, began = PerfectDeck(world), world.time
    deck.advance(began)
    received = dash(world, deck, 2.5, m.StatusRequest(0), attitude=False)
    assert received[-1][0] - began == pytest.approx(2, abs=0.05)


def test_a_short_flight_of_the_firmware_image(built):
    plan = replace(PAPER_PLAN, settings=replace(PAPER_PLAN.settings, duration=0.5))
    flight = simulate(Firmware(built), "stand", 1, plan, distance=3, blind_landing=True)
    assert (flight.ended, flight.reason) == ("landed", "the time is up")
    assert flight.trajectory.distance.min() < 2.9


def test_the_frame_shows_the_person_where_the_truth_says():
    one, other = (World(Crazyflie(0), "stand", 0, subject=n, distance=3) for n in (1, 2))
    for world in (one, other):
        dash(world, PerfectDeck(world), 0.9, attitude=False)
    difference = np.abs(one.frame(0.9).astype(int) - other.frame(0.9))[1:-1, 1:-1]
    rows, columns = np.nonzero(difference > 25)
    state, tallest = one.drone.true, max(one, other, key=lambda world: world.actors[0].stature)
    pose = geometry.relative_pose(*tallest.heads(0.9)[0], np.array(state.position), state.yaw)
    row, column = geometry.project(pose[:3], state.pitch, state.roll)
    assert rows.min() == pytest.approx(row, abs=7)
    assert np.median(columns) == pytest.approx(column, abs=6)


def test_a_person_who_has_left_is_in_no_frame():
    one, other = (World(Crazyflie(0), "leave", 0, subject=n, distance=6) for n in (1, 2))
    assert not np.array_equal(one.frame(0), other.frame(0))
    one.began = other.began = -10
    assert not one.heads(0, hidden=False)
    assert np.array_equal(one.frame(0), other.frame(0))


def test_a_lab_is_tidy_whatever_the_seed():
    def ambient(lab):
        script = script_for(Scenario.STAND, Random(0), 6)
        return [room_for(script, Random(seed), lab=lab).ambient for seed in range(6)]

    assert min(ambient(lab=False)) < 1 <= min(ambient(lab=True))
