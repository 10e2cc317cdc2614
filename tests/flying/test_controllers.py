"""Users' controllers behind the pilot, in simulated time."""

import itertools
import math
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import deckpilot
from deckpilot import DeckpilotError, Land, Room, Velocity
from deckpilot.controllers import thread
from live_sim import until

HALL = Room(front=9, left=9, back=9, right=9)


def rehearse(controller, **options):
    return deckpilot.rehearse(None, controller, **{"scenario": HALL, "frames": 0} | options)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(thread, "HANG_SECONDS", 1.0)


def test_it_sees_the_outputs_and_the_drone_and_its_wishes_are_flown_and_logged():
    seen = []

    def controller(now):
        seen.append(now)
        now.log(**{"=twice": 2 * now.time})
        if now.time > 6:
            return Land("enough")
        return Velocity(turn=3 * (math.pi / 2 - now.yaw)) if now.time < 2 else Velocity(0.3, up=0.1)

    flight = rehearse(controller, scenario="stand", multiranger=True)
    assert (flight.ended, flight.reason) == ("landed", "the controller ended it: enough")
    assert flight.trajectory.drone[-1, [0, 1, 3]] == pytest.approx((0, 1.2, math.pi / 2), abs=0.2)
    assert flight.highest_m == pytest.approx(0.31 + 0.4, abs=0.05)
    first = seen[0]
    assert first.outputs["x"] == first.output[0] == pytest.approx(2.5, abs=0.1)
    assert (first.time, first.age, first.height) == pytest.approx((0, 0.02, 0.31), abs=0.04)
    assert (first.ranges.back, first.ranges.front) == (pytest.approx(1.7, abs=0.5), math.inf)
    values = pd.read_csv(flight.log).query("kind == 'value'")
    assert set(values.name) == {"_=twice"}
    assert values.value.to_numpy() == pytest.approx([2 * now.time for now in seen], abs=1e-4)


def test_no_speed_holds_the_place_and_the_height():
    flight = rehearse(lambda now: Velocity(up=0.4 * (now.time < 1), turn=1), duration=12)
    path = flight.trajectory
    assert np.ptp(path.drone[(path.time > 2) & (path.time < 12), 2]) < 0.06
    assert flight.farthest_m < 0.15
    assert np.ptp(np.unwrap(path.drone[:, 3])) == pytest.approx(12, rel=0.1)


def test_a_wish_to_fly_blind_is_held_back_and_explained_unless_asked_for(capsys):
    held, free = (rehearse(lambda _: Velocity(left=0.4), duration=2, roam=r) for r in (False, True))
    assert (held.farthest_m < 0.15, free.farthest_m > 0.6) == (True, True)
    assert capsys.readouterr().err.count("roam=True") == 1


def spins(now):
    while True:
        pass


def prints_for_ever(now):
    while True:
        print("!")


@pytest.mark.parametrize(
    ("fault", "reason", "shown"),
    [
        (lambda now: 1 / 0, "raised ZeroDivisionError", "1 / 0"),
        (lambda now: sys.exit(), "raised SystemExit", "sys.exit"),
        (lambda now: "forward", "raised TypeError", "not 'forward'"),
        (lambda now: Velocity("fast"), "raised ValueError", "'fast'"),
        (spins, "hung", "in spins"),
        (prints_for_ever, "hung", "in prints_for_ever"),
    ],
)
def test_a_failure_lands_it_and_is_shown_afterwards(fault, reason, shown, capsys):
    flight = rehearse(lambda now: fault(now) if now.time > 1 else Velocity(0.5, up=0.2))
    assert (flight.ended, flight.reason) == ("landed", f"the controller {reason}")
    assert flight.farthest_m < 0.8
    assert shown in flight.traceback
    assert shown in capsys.readouterr().err
    until(lambda: "controller" not in [one.name for one in threading.enumerate()])


def test_a_slow_controller_is_rehearsed_with_its_delay(monkeypatch):
    clock = itertools.count(time.perf_counter(), 0.4)
    monkeypatch.setattr(thread, "time", type("Time", (), {"perf_counter": clock.__next__}))
    monkeypatch.setattr(thread, "HANG_SECONDS", 60)

    class Slow:
        def __call__(self, now):
            return Velocity(0.5)

    flight = rehearse(Slow)
    assert (flight.ended, flight.reason) == ("landed", "the controller is too slow")
    assert flight.farthest_m < 0.15


NUMBERS = st.sampled_from([0, 50, -50, 1e300]) | st.floats(-2, 2) | st.floats()
ANSWERS = st.builds(Velocity, NUMBERS, NUMBERS, NUMBERS, NUMBERS) | st.none()
ENDINGS = st.sampled_from([None, None, 7, Land(), Velocity([1, 2]), RuntimeError()])
ROUND = [Velocity(50, 0, 50, 0)] * 8 + [Velocity(50, 0, 50, 1)] * 8


@settings(max_examples=12)
@example(ROUND, 0.5, None, True, 1.0, 1.0, 0.6)
@example([Velocity(50, 0, 50), Velocity(-50, 0, -50)], 1.0, None, True, 2.0, 0.5, 0.5)
@given(
    st.lists(ANSWERS, min_size=1, max_size=6),
    st.sampled_from([0.03, 0.3, 1, 3]),
    ENDINGS,
    st.booleans(),
    st.floats(0.5, 2),
    st.floats(0.2, 1.1),
    st.floats(0.5, 1.5),
)
def test_no_controller_gets_past_the_pilot(answers, period, ending, roam, fence, speed, ceiling):
    def hostile(now):
        now.output[:] = math.nan
        if now.time < 6 or ending is None:
            return answers[int(now.time / period) % len(answers)]
        if isinstance(ending, Exception):
            raise ending
        return ending

    flight = rehearse(hostile, duration=8, roam=roam, fence=fence, speed=speed, ceiling=ceiling)
    assert flight.ended == "landed"
    assert flight.farthest_m <= fence
    assert flight.highest_m <= ceiling
    assert flight.fastest_m_s <= speed
    path = flight.trajectory
    assert path.drone[np.isin(path.phase, ("following", "holding")), 2].min() > 0.2


def test_the_follower_flies_through_the_same_interface():
    follow = deckpilot.Follow(distance=1.8)
    flight = rehearse(follow, scenario="stand", duration=6)
    assert flight.reason == "the time is up"
    path = flight.trajectory
    last = np.flatnonzero(np.equal(path.phase, "following"))[-1]
    assert (path.distance[last], path.height_above_head[last]) == pytest.approx(
        (1.8, -0.8), abs=0.1
    )
    ending = rehearse(follow, scenario="approach").reason  # the same object flies again
    assert ending == "the controller ended it: somebody came too near"


def test_avoid_slows_with_the_risk_and_brakes_past_seven_tenths():
    still = dict.fromkeys(("time", "age", "frame", "yaw", "pitch", "roll", "battery_volts"), 0)
    now = deckpilot.Observation(output=None, names=(), position=(0, 0, 0), height=0.4, **still)

    def settled(*output):
        return deckpilot.Avoid()(replace(now, time=9, output=np.array(output)))

    assert settled(0.5, 0.2) == pytest.approx((0.4, 0, 0.1, math.pi / 4))
    assert settled(-7, 0.75) == pytest.approx((0, 0, 0.1, -math.pi / 2))


@pytest.mark.parametrize(
    ("controller", "options", "words"),
    [
        ("dance", {}, "no controller"),
        (None, {}, "no controller"),
        ("hover", {"sped": 1}, "no setting 'sped'"),
        ("hover", {"speed": "fast"}, "give a number"),
        ("hover", {"speed": 50}, "speed must be"),
        ("hover", {"frames": -1}, "frames must be"),
        ("hover", {"preset": "wild"}, "no preset"),
    ],
)
def test_refusals(controller, options, words):
    with pytest.raises(DeckpilotError, match=words):
        rehearse(controller, **options)
