"""The pilot alone, under controllers that wish for anything."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_drone import FLOW, LOST, IdealDrone

from deckpilot.firmware.pilot.binding import Phase, Positioning, Wish, take_off_volts
from deckpilot.firmware.pilot.settings import PilotSettings

DEFAULT, NO_READING = PilotSettings(), math.nan


class Rig(IdealDrone):
    def __init__(self, settings=DEFAULT):
        super().__init__(settings)
        self.wish, self.options, self.is_thinking = (Wish.HOLD,), {}, True

    def control(self, tick):
        if self.is_thinking:
            self.pilot.wish(self.time(tick), *self.wish, **self.options)

    def move(self, seconds, velocity, yaw_rate=0.0):
        self.wish = Wish.MOVE, velocity, yaw_rate
        self.run(seconds)
        return self.position[:2]


@pytest.fixture
def rig():
    hovering = Rig()
    assert hovering.run(3) is Phase.HOLDING
    return hovering


def test_unless_told_to_move_it_waits_low_until_its_time_is_up(rig):
    rig.assert_ends(30, Phase.LANDING, "the time is up")
    assert len(rig.path) / 100 == pytest.approx(31, abs=0.5)
    assert np.abs(rig.path).max(axis=0) == pytest.approx((0, 0, 0.35), abs=0.01)
    rig.assert_ends(3, Phase.LANDED, "on the ground")
    assert rig.position[2] == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"is_thinking": False}, "no fresh predictions"),
        ({"positioning": LOST}, "no position estimate"),
        ({"positioning": Positioning()}, "no position estimate"),
        ({"positioning": FLOW._replace(uses_kalman=False)}, "no position estimate"),
        ({"volts": 3.59}, "battery"),
        ({"volts": 3.84, "more": {"low_volts": 3.35}}, "battery"),
        ({"position": np.array([0, 0, 0.75])}, "floor"),
        ({"more": {"can_fly": False}}, "cannot be armed"),
        ({"more": {"is_stopped": True}}, "supervisor"),
        ({"wish": (Wish.LAND,), "options": {"reason": "not now"}}, "not now"),
        ({"wish": (Wish.LAND,)}, "as wished"),
    ],
)
def test_it_refuses_to_take_off(change, words):
    rig = Rig()
    vars(rig).update(change)
    rig.assert_ends(4, Phase.REFUSED, words)


def test_it_waits_until_a_slow_drone_is_armed():
    rig = Rig()
    rig.more = {"can_fly": False}
    assert rig.run(2) is Phase.ARMING
    assert not np.any(rig.commands)
    rig.more = {}
    assert rig.run(0.05) is Phase.TAKING_OFF


@pytest.mark.parametrize("is_reset", [True, False])
def test_a_flow_deck_that_measures_nothing_at_rest_flies_after_a_reset(is_reset):
    rig = Rig()
    rig.positioning, rig.position = FLOW._replace(speed_x=9, speed_y=9), np.array([40.0, -7, 0])
    assert (rig.run(0.1), rig.pilot.needs_reset) == (Phase.SETTLING, True)
    rig.positioning = FLOW
    if is_reset:
        rig.position = np.zeros(3)
        assert rig.run(3) is Phase.HOLDING
        assert rig.position == pytest.approx((0, 0, 0.35), abs=0.02)
        rig.positioning = FLOW._replace(speed_x=9)
        rig.assert_ends(1.1, Phase.LANDING, "position estimate was lost")
    else:
        rig.assert_ends(4, Phase.REFUSED, "not reset")


def test_the_drones_own_low_voltage_counts(rig):
    assert take_off_volts(DEFAULT, 3.35) == pytest.approx(3.85)
    rig.volts = 3.3
    assert rig.run(2) is Phase.HOLDING
    rig.more = {"low_volts": 3.35}
    rig.assert_ends(1.1, Phase.LANDING, "battery")


@pytest.mark.parametrize("velocity", [(-0.5, 0, 0), (0, 0.5, 0), (-0.3, -0.3, 0)])
def test_it_goes_nowhere_unseen_unless_it_may_roam(rig, velocity):
    assert math.hypot(*rig.move(4, velocity)) < 0.01
    roaming = Rig(replace(DEFAULT, roam=1))
    roaming.run(3)
    assert math.hypot(*roaming.move(4, velocity)) > 1.4


def test_it_keeps_within_the_cameras_view(rig):
    x, y = rig.move(4, (0.2, 0.4, 0))
    assert (x, y / x) == pytest.approx((0.8, math.tan(math.radians(30))), abs=0.03)


def test_it_backs_along_the_way_that_it_came(rig):
    rig.move(3, (0.5, 0, 0))
    rig.move(1, (0, 0, 0), 1.0)
    rig.move(3, (0.5 * math.cos(1), 0.5 * math.sin(1), 0))
    rig.move(1, (0, 0, 0))
    outward = np.array(rig.path)[:, :2]
    rig.move(12, (-0.5 * math.cos(1), -0.5 * math.sin(1), 0))
    back = np.array(rig.path[len(outward) :: 10])[:, :2]
    assert np.linalg.norm(back[:, None] - outward, axis=2).min(axis=1).max() < 0.1
    assert math.hypot(*back[-1]) < 0.03


def test_of_a_long_trail_it_remembers_the_last_part():
    rig = Rig(replace(DEFAULT, fence=30, max_speed=1.5, duration=0))
    rig.run(3)
    assert rig.move(20, (1.5, 0, 0))[0] > 28
    assert 7 < rig.move(25, (-1.5, 0, 0))[0] < 10


def test_a_multiranger_stops_it_short_of_what_it_shows():
    rig = Rig(replace(DEFAULT, roam=1))
    rig.run(3)

    def between_walls(seconds, velocity):
        for _ in range(seconds * 10):
            x, _, z = rig.position
            rig.more = {"ranges": (1.2 - x, NO_READING, x + 1.5, NO_READING, 1.1 - z)}
            rig.move(0.1, velocity)
        return rig.position

    assert between_walls(5, (0.5, 0, 0.5)) == pytest.approx((0.7, 0, 0.6), abs=0.03)
    assert between_walls(7, (-0.5, 0, 0)) == pytest.approx((-1, 0, 0.6), abs=0.03)
    assert between_walls(2, (0, 0.5, 0))[1] > 0.7


def test_a_head_is_remembered_after_it_has_left_the_picture(rig):
    for _ in range(6):
        rig.pilot.note_head((1.8, 0.5, 1.7), 1.5)
    assert math.dist(rig.move(20, (0.5, 0, 0)), (1.8, 0.5)) == pytest.approx(1.5, abs=0.02)


def test_a_stray_sighting_in_the_picture_soon_fades(rig):
    rig.pilot.note_head((1.5, 0, 0.5), 1.5)
    assert rig.move(0.9, (0.5, 0, 0))[0] < 0.01
    assert rig.move(3, (0.5, 0, 0))[0] > 1


@pytest.mark.parametrize("kind", [Wish.HOLD, Wish.MOVE])
def test_it_ducks(rig, kind):
    rig.move(3, (0, 0, 0.5))
    assert rig.position[2] > 1.1
    rig.wish, rig.options = (kind,), {"duck": True}
    rig.run(4)
    assert rig.position[2] == pytest.approx(0.35, abs=0.02)


def test_a_controller_that_hangs_makes_it_hold_and_land(rig):
    rig.move(2, (0.5, 0, 0))
    rig.is_thinking = False
    rig.assert_ends(0.32, Phase.HOLDING, "stale")
    rig.assert_ends(5.1, Phase.LANDING, "stayed stale")
    assert rig.position[0] < 1.3  # 0.9 m flown, 0.15 m on the stale wish and 0.2 m to stop


def test_the_motors_run_until_it_is_down_however_high_a_gap_has_left_it(rig):
    rig.is_heard = False
    rig.assert_ends(1.1, Phase.LANDING, "link")
    assert rig.run(5) is Phase.LANDING
    rig.is_heard, rig.position = True, np.array([0.75, 0, 1.8])
    rig.assert_ends(6, Phase.LANDED, "on the ground")
    assert rig.position == pytest.approx((0.75, 0, 0), abs=0.01)


def test_a_drone_that_stays_unheard_is_not_called_landed(rig):
    rig.is_heard = False
    rig.assert_ends(8.1, Phase.CUT_OFF, "by itself")


def test_after_a_pause_of_the_computer_it_does_not_take_off_again(rig):
    rig.path += [rig.position] * 500
    rig.assert_ends(0.01, Phase.LANDING, "link")


@pytest.mark.parametrize("change", [{"positioning": LOST}, {"ground": 0.7}])
def test_without_a_height_or_on_a_table_it_still_comes_to_rest(rig, change):
    rig.move(3, (0, 0, 0.5))
    vars(rig).update(change)
    rig.wish = (Wish.LAND,)
    rig.assert_ends(8, Phase.LANDED, "no further")
    assert rig.path[-200][2] == rig.ground


@pytest.mark.parametrize(
    ("change", "phase", "words"),
    [
        ({"more": {"is_stopped": True}}, Phase.CRASHED, "supervisor"),
        ({"more": {"can_fly": False}}, Phase.CRASHED, "supervisor"),
        ({"position": np.array([3.8, 0, 0.4])}, Phase.LANDING, "strayed"),
        ({"position": np.array([0, 0, 2.0])}, Phase.LANDING, "strayed"),
    ],
)
def test_what_ends_a_flight_at_once(rig, change, phase, words):
    vars(rig).update(change)
    rig.assert_ends(0.01, phase, words)


def test_a_drone_that_does_not_climb_is_landed():
    rig = Rig()
    for _ in range(480):
        rig.position = np.zeros(3)
        rig.run(0.01)
    assert rig.pilot.reason == "it did not climb"


_NUMBERS = st.floats(-50, 50) | st.floats()


@settings(max_examples=30)
@given(st.booleans(), st.lists(st.tuples(*[_NUMBERS] * 4), min_size=1, max_size=5))
def test_no_wish_breaks_a_limit(roam, wishes):
    rig = Rig(replace(DEFAULT, roam=roam, fence=1, max_speed=1))
    rig.run(1.5)
    for *velocity, yaw_rate in wishes:
        rig.move(1.5, velocity, yaw_rate)
    rig.assert_within_limits()
    assert rig.position[2] > 0.29
