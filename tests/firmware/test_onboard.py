import math
from dataclasses import fields, replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from onboard_bench import Onboard, PerfectDeck

from deckpilot.evaluate.models import load_network
from deckpilot.firmware.build import build
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Attitude, Flag, Prediction, Status, StatusRequest, Trait
from deckpilot.firmware.simulated import RunningImage
from deckpilot.firmware.wire import Decoder
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.scene.takes import TakeOptions, render_take


@pytest.fixture
def app():
    return Onboard(PerfectDeck())


def assert_refused(app, reason):
    app.start(4)
    assert len(app.lines) == 1
    assert app.lines[0].startswith("refused")
    assert reason in app.lines[0]
    assert not app.calls
    assert not app.parameters.start


def test_unasked_it_only_forwards_attitude(app):
    app.craft.pitch, app.craft.roll = 10, 5  # nose up
    app.run(5)
    last = [message for message in app.sent if isinstance(message, Attitude)][-1]
    assert (last.pitch, last.roll) == pytest.approx((math.radians(-10), math.radians(5)))
    assert not app.calls


def test_follows_lands_when_asked_and_can_fly_again(app):
    app.start(12)
    to_head = app.deck.head - app.craft.position[:]
    assert math.hypot(*to_head[:2]) == pytest.approx(2, abs=0.1)
    assert to_head[2] == pytest.approx(0.8, abs=0.05)
    assert app.craft.yaw == pytest.approx(math.degrees(math.atan2(to_head[1], to_head[0])), abs=2)
    assert app.deck.status.gimbal
    app.parameters.start = 0
    app.run(12)
    assert app.lines[-2:] == ["landing: asked to stop", "landed: on the ground"]
    assert app.calls[:2] == ["take_control", "reset_estimator"]
    assert app.calls[-1] == "stop"
    assert set(app.calls[2:-1]) == {"set_velocity"}
    app.start(4)
    assert app.craft.position[2] > 0.5


@pytest.mark.parametrize("setting", fields(FollowerSettings), ids=lambda setting: setting.name)
def test_parameters_are_range_checked(setting):
    assert len(f"follow.{setting.name}") <= 25  # the firmware asserts on longer names
    for value in setting.metadata["low"] - 0.01, setting.metadata["high"] + 0.01, math.nan:
        app = Onboard(PerfectDeck())
        assert getattr(app.parameters, setting.name) == pytest.approx(setting.default)
        setattr(app.parameters, setting.name, value)
        app.start(0.1)
        assert app.lines == [f"refused: follow.{setting.name} is out of range"]


@pytest.mark.parametrize(
    ("part", "changes", "reason"),
    [
        ("craft", {"has_flow_deck": False}, "no position estimate"),
        ("craft", {"uses_kalman": False}, "no position estimate"),
        ("craft", {"position_variance": (0, 0, math.nan)}, "no position estimate"),
        ("craft", {"battery_volts": 3.8, "low_volts": 3.35}, "battery"),
        ("craft", {"battery_volts": 3.3}, "battery"),
        ("craft", {"is_grounded": True}, "supervisor"),
        ("craft", {"is_flying": True}, "flying already"),
        ("craft", {"is_outranked": True}, "pilot"),
        ("deck", {"silent": True}, "did not answer"),
        ("deck", {"flags": Flag.STALE_ATTITUDE}, "no fresh predictions"),
        ("deck", {"flags": Flag.NO_PEER_CLOCK}, "no fresh predictions"),
        ("parameters", {"blind_seconds": math.nan}, "blind_seconds"),
        ("parameters", {"floor": 1.5}, "take_off_height"),
    ],
)
def test_refusals(app, part, changes, reason):
    for name, value in changes.items():
        setattr(getattr(app, part), name, value)
    assert_refused(app, reason)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"traits": 0}, "pose"), ({"traits": Trait.POSE}, "presence"), ({"stages": 3}, "bring-up")],
)
def test_refused_decks(app, changes, reason):
    app.deck.status = replace(app.deck.status, **changes)
    assert_refused(app, reason)


def test_a_silent_deck_is_only_asked_for_its_status(app):
    app.deck.silent = True
    app.run(2)
    assert {type(message) for message in app.sent} == {StatusRequest}


def test_a_model_without_presence_flies_for_the_stated_time(app):
    app.deck.status = replace(app.deck.status, traits=Trait.POSE)
    app.deck.flags = Flag.STALE_ATTITUDE  # harmless, as it takes no pitch
    app.parameters.blind_seconds = 2
    app.start(15)
    assert app.lines[-2:] == ["landing: the time is up", "landed: on the ground"]
    assert not app.deck.status.gimbal


def test_external_positions_serve_until_they_stop(app):
    app.craft.has_flow_deck = False
    for _ in range(10):
        app.craft.external_position += 1
        app.start(0.5)
    app.run(3)
    assert app.lines[-1] == "landing: the position estimate was lost"


@pytest.mark.parametrize(("name", "value"), [("silent", True), ("presence", 0), ("flags", 1)])
def test_holds_then_lands(app, name, value):
    app.start(5)
    setattr(app.deck, name, value)
    app.run(15)
    assert [line.split(":")[0] for line in app.lines[-3:]] == ["holding", "landing", "landed"]
    assert app.calls[-1] == "stop"


@pytest.mark.parametrize(("name", "value"), [("is_outranked", 1), ("planner_is_disabled", 0)])
def test_gives_way_to_a_pilot_for_good(app, name, value):
    app.start(5)
    app.calls.clear()
    setattr(app.craft, name, value)
    app.run(0.01)
    assert app.calls.pop() == "set_velocity"  # outranked, while it waits to see the thrust
    app.run(0.01)
    setattr(app.craft, name, not value)
    app.run(5)
    assert app.lines[-1] == "yielded: a pilot took over"
    assert not app.calls


def test_it_ends_by_itself(app):
    app.start(40)
    assert app.lines[-2:] == ["landing: the time is up", "landed: on the ground"]


@pytest.mark.parametrize("has_asked", [False, True])
def test_a_client_that_disconnects_lands_it(app, has_asked):
    app.start(5)
    app.parameters.start = not has_asked
    app.run(0.5)
    app.calls.clear()
    app.craft.is_outranked, app.craft.planner_is_disabled, app.craft.thrust = True, False, 0
    app.run(5)
    assert set(app.calls[:-1]) == {"insist"}
    assert app.lines[-2:] == ["landing: asked to stop", "landed: on the ground"]


def test_a_flow_deck_that_measures_nothing_at_rest_takes_off(app):
    app.craft.velocity_variance, app.craft.position = (9, 9), (30, -4, 0)
    app.start(3)
    assert app.lines[-1] == "following: the person is seen"


def test_a_multiranger_stops_it(app):
    app.craft.has_multiranger, app.craft.ranges_mm = True, (400, *[32767] * 4)
    app.start(6)
    assert app.lines[-1] == "following: the person is seen"
    assert math.hypot(*app.craft.position[:2]) < 0.01


def test_a_departed_client_is_no_pilot(app):
    app.craft.is_outranked, app.craft.setpoint_age_ms = True, 60_000
    app.start(1)
    assert "take_control" in app.calls


def test_disarming_ends_the_flight_for_good(app):
    app.start(5)
    app.calls.clear()
    app.craft.can_fly = False
    app.run(0.01)
    app.craft.can_fly = True
    app.run(5)
    assert app.calls == ["stop"]


def test_no_setpoint_without_arming(app):
    app.armable = False
    app.start(4)
    assert set(app.calls) == {"take_control"}
    assert app.lines[-1] == "refused: it cannot be armed"


def test_damaged_packets_cost_only_themselves(app):
    random, sound = Random(0), app.deck.exchange

    def exchange(*arguments):
        packets = sound(*arguments)
        cut = [packet[: random.randrange(len(packet))] for packet in packets]
        return [random.randbytes(random.randrange(98)), *cut, *packets]

    app.deck.exchange = exchange
    app.start(8)
    assert app.lines[-1] == "following: the person is seen"


class ImageDeck:
    def __init__(self, folder):
        self.image, self.heard = RunningImage(folder), []
        self.image.boot()

    def exchange(self, packets, _):
        for data in packets:
            self.image.deck.send(Packet(Target.STM32, Target.GAP8, Function.APP, data))
        self.image.deck.run(0.01)
        route = Target.STM32, Function.APP
        answers = [
            p.data for _, p in self.image.deck.receive() if (p.destination, p.function) == route
        ]
        self.heard += Decoder().feed(b"".join(answers))
        return answers


def test_takes_off_with_the_flash_image(tmp_path):
    build(load_network(Path("default")), tmp_path)
    objects = (tmp_path / "stm32/Kbuild").read_text().split()[2::3]
    assert sorted(objects) == sorted(f"{path.stem}.o" for path in tmp_path.glob("stm32/*.c"))
    frame = next(f for f in render_take(0, 0, TakeOptions()) if f.pose is not None)
    deck = ImageDeck(tmp_path)
    noise = np.random.default_rng(0)
    pixels = np.pad(frame.image, 1, "edge")
    deck.image.deck.scene = lambda _: pixels ^ noise.integers(0, 2, pixels.shape, np.uint8)
    app = Onboard(deck)
    app.craft.pitch = -math.degrees(frame.pitch)
    app.start(1.0)
    predictions = [message for message in deck.heard if isinstance(message, Prediction)]
    assert predictions[-1].pitch == pytest.approx(frame.pitch, abs=1e-5)
    assert not predictions[-1].flags
    assert [message for message in deck.heard if isinstance(message, Status)][-1].gimbal
    assert app.lines[-1] == "taking off: all is ready"
    assert app.used
