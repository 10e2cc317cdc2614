"""The C follower with an ideal drone, which moves exactly as it is told."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_drone import DT, LOST, IdealDrone

from deckpilot import geometry
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower.binding import Follower, check_deck, crop_for, duration_of
from deckpilot.firmware.follower_settings import PRESETS, FollowerSettings
from deckpilot.firmware.messages import Flag, Prediction, SetCrop, Status, Trait
from deckpilot.firmware.native import floats, micros
from deckpilot.firmware.pilot.binding import Phase

SAFE = PRESETS["safe"]
CIRCLING = replace(SAFE, roam=1, duration=0, height_offset=0, ceiling=2.1)


class Rig(IdealDrone):
    def __init__(self, settings=SAFE, head=(3.5, 0.5, 1.6), latency=0.05):
        super().__init__(settings)
        self.latency, self.exposures = round(latency / DT), []
        self.head, self.heading = np.array(head), math.atan2(head[1], head[0]) + math.pi
        self.see = lambda pose: (pose, 1.0)  # None: no prediction
        self.follower = Follower(self.pilot, settings, ~Trait(0), self.time(0))

    def control(self, tick):
        pose = geometry.relative_pose(self.head, self.heading, self.position, self.yaw)
        self.exposures.append(pose)
        exposed = tick - self.latency
        if exposed >= 0 and tick % 2 and (seen := self.see(self.exposures[exposed])):
            when, outputs = micros(self.time(exposed)), floats(*seen[0], seen[1])
            self.follower.observe(Prediction(0, 0, 0, 0, when, 0, 0, 0, 32, 0, outputs))
        self.follower.wish(self.time(tick))

    @property
    def distance(self):
        return math.dist(self.head[:2], self.position[:2])


@pytest.fixture
def following():
    rig = Rig()
    assert rig.run(10) is Phase.FOLLOWING
    return rig


@pytest.mark.parametrize("latency", [0.0, 0.2])
@pytest.mark.parametrize("preset", PRESETS)
def test_it_settles_facing_the_head_whatever_the_latency(preset, latency):
    rig = Rig(PRESETS[preset], latency=latency)
    assert rig.run(10) is Phase.FOLLOWING
    wanted = rig.settings.distance, 0, -rig.settings.height_offset
    np.testing.assert_allclose(rig.exposures[-1][:3], wanted, atol=0.01)
    assert min(math.dist(at[:2], rig.head[:2]) for at in rig.path) > rig.settings.distance - 0.03
    rig.assert_within_limits()


def test_it_approaches_slowly_enough_for_a_range_that_is_overstated():
    def see(pose):
        stretch = np.interp(pose[0], (1.1, 1.3, 1.7, 2.0), (1.2, 1.45, 1.4, 1.1))
        return pose * (stretch, stretch, stretch, 1), 1.0

    rig = Rig(PRESETS["paper"], head=(6, 0, 1.6))
    rig.see = see
    assert rig.run(10) is Phase.FOLLOWING
    assert min(6 - at[0] for at in rig.path) > 0.95


@pytest.mark.parametrize(("scale", "distance"), [(0.9, 2 / 0.9), (1.3, 2), (1.8, 2 * 1.6 / 1.8)])
def test_a_range_that_is_overstated_throughout_is_corrected_on_the_way_up(scale, distance):
    rig = Rig(head=(3, 0, 1.2))
    rig.see = lambda pose: (pose * (scale, scale, scale, 1), 1.0)
    assert rig.run(10) is Phase.FOLLOWING
    assert rig.distance == pytest.approx(distance, abs=0.05)


def test_without_a_climb_to_measure_by_the_range_is_believed():
    rig = Rig(head=(3, 0, 1.15))
    rig.see = lambda pose: (pose, len(rig.path) > 200)
    assert rig.run(10) is Phase.FOLLOWING
    assert rig.distance == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"see": lambda _: None}, "no fresh predictions"),
        ({"see": lambda pose: (pose * np.nan, 1.0)}, "no fresh predictions"),
        ({"latency": 40}, "no fresh predictions"),
        ({"positioning": LOST}, "no position estimate"),
        ({"head": np.array([0.5, 0, 1.0])}, "within 1 m"),
    ],
)
def test_it_refuses_to_take_off(change, reason):
    rig = Rig()
    vars(rig).update(change)
    assert rig.run(4) is Phase.REFUSED
    assert reason in rig.pilot.reason
    assert not np.any(rig.commands)


@pytest.mark.parametrize(
    "see",
    [
        lambda _: None,
        lambda pose: (pose, 0.5),
        lambda pose: (pose * np.nan, 1.0),
        lambda pose: (pose * 100, 1.0),
        lambda _, r=np.random.default_rng(0): (r.uniform((0.5, -3, -2, -3), (9, 3, 2, 3)), 1.0),  # noqa: B008
    ],
    ids=["silent", "absent", "NaN", "impossible", "wild"],
)
def test_it_holds_and_then_lands(following, see):
    before, following.see = following.position, see
    assert following.run(1.5) is Phase.HOLDING
    assert following.run(3) is Phase.HOLDING
    assert math.dist(before[:2], following.position[:2]) < 0.15
    assert following.position[2] == pytest.approx(0.35, abs=0.02)
    assert following.run(9) is Phase.LANDED
    assert following.position[2] < 0.05


def test_it_resumes_after_a_short_loss_and_ignores_single_outliers(following):
    before, count = following.position, iter(range(10**6))
    following.see = lambda pose: (pose + (next(count) % 4 == 0) * np.array([2, 1, 0, 0]), 1.0)
    assert following.run(2) is Phase.FOLLOWING
    assert math.dist(before, following.position) < 0.02
    following.see = lambda _: None
    assert following.run(3) is Phase.HOLDING
    following.see, following.head = lambda pose: (pose, 1.0), np.add(following.head, (0, 1, 0))
    assert following.run(0.5) is Phase.FOLLOWING


def test_the_battery_may_dip_but_not_stay_low(following):
    following.volts = 3.09
    following.run(0.9)
    following.volts = 3.11
    assert following.run(3) is Phase.FOLLOWING
    following.volts = 3.09
    assert following.run(1.1) is Phase.LANDING


def test_without_a_position_it_lands_by_the_clock(following):
    following.positioning = LOST
    assert following.run(0.5) is Phase.HOLDING
    assert following.run(0.7) is Phase.LANDING
    assert following.run(8) is Phase.LANDED
    assert following.position[2] == 0


def test_requests_and_the_time_limit(following):
    assert following.run(0.02, land=True) is Phase.LANDING
    assert following.run(0.02, taken_over=True) is Phase.YIELDED
    assert following.run(1) is Phase.YIELDED
    assert not np.any(following.commands[-100:])
    rig = Rig(replace(SAFE, duration=4))
    assert (rig.run(4.8), rig.run(0.8)) == (Phase.FOLLOWING, Phase.LANDING)


@pytest.mark.parametrize(
    ("turn", "moved"), [(0.8, (0.9, 1.6)), (2.0, (0, 0.1)), (math.pi, (0, 0.1))]
)
def test_it_circles_to_the_face_unless_the_person_turns_away(turn, moved):
    following = Rig(CIRCLING)
    following.run(10)
    before = following.position
    following.heading += turn
    for _ in range(100):
        following.run(0.1)
        assert following.distance == pytest.approx(2, abs=0.1)
    assert moved[0] <= math.dist(before, following.position) <= moved[1]
    assert abs(following.exposures[-1][3]) <= turn + 0.01


def test_it_backs_away_and_keeps_to_floor_ceiling_and_fence():
    rig = Rig(replace(CIRCLING, fence=2.0, floor=0.8, take_off_height=1, ceiling=1.7))
    rig.run(8)
    for step, seconds in (((-0.004, 0, 0), 5), ((0.005, 0, 0.001), 9), ((0, 0, -0.003), 7)):
        for _ in range(seconds * 100):
            rig.head = rig.head + step
            assert rig.run(DT) is Phase.FOLLOWING
            assert rig.distance > 1.5
    assert rig.position[2] == pytest.approx(0.8, abs=0.02)
    assert math.hypot(*rig.position[:2]) == pytest.approx(1.85, abs=0.02)
    rig.assert_within_limits()


def test_the_fence_does_not_steer_it_towards_the_person():
    rig = Rig(CIRCLING, head=(2, 0, 1.65))
    rig.run(6)
    for _ in range(300):
        rig.heading += 0.015
        assert rig.run(0.1) is Phase.FOLLOWING
        assert rig.distance > 1.9
    assert math.hypot(*rig.position[:2]) > 2.8


def test_it_climbs_before_it_sets_off():
    rig = Rig()
    rig.run(5)
    assert next(at[2] for at in rig.path if at[0] > 0.01) > 0.7


def test_by_default_it_does_not_circle(following):
    before = following.position
    following.heading += 0.8
    following.run(8)
    assert math.dist(before, following.position) < 0.01


def test_somebody_who_vanishes_while_near_lands_it():
    rig = Rig(head=(2, 0, 1.6))
    rig.run(5)
    for _ in range(200):
        rig.head = np.add(rig.head, (-0.003, 0, 0))
        assert rig.run(DT) is Phase.FOLLOWING
    rig.see = lambda pose: (pose, 0.0)
    rig.assert_ends(0.6, Phase.LANDING, "too near")


def test_it_ducks_from_somebody_near_and_rises_when_they_have_gone():
    following = Rig(replace(SAFE, duration=0))
    following.run(10)
    before, person = following.position, following.head
    following.head = np.add(before, (0.7, 0.1, 0.9))
    following.run(1.5)
    assert following.position[2] < 0.5
    following.head = person
    assert following.run(8) is Phase.FOLLOWING
    assert following.position[2] == pytest.approx(before[2], abs=0.05)
    assert following.position[0] < before[0] - 0.7  # they may only be overlooked
    following.run(15)
    assert following.position == pytest.approx(before, abs=0.05)


def test_a_low_head_that_comes_near_lands_it_at_once(following):
    following.head = np.add(following.position, (0.8, 0, 0))
    following.assert_ends(0.3, Phase.LANDING, "too near")


def test_somebody_seen_too_near_from_the_start_keeps_it_low():
    rig = Rig(head=(1.4, 0, 1.6))
    rig.assert_ends(6, Phase.LANDING, "too near")
    assert np.abs(rig.path).max(axis=0) == pytest.approx((0, 0, 0.35), abs=0.01)


def test_whoever_it_followed_is_remembered_when_it_sees_only_somebody_further_off():
    rig = Rig(head=(1.8, 0.5, 1.6))
    rig.run(3)
    rig.head = np.array([4.0, 0, 1.6])
    assert rig.run(26) is Phase.FOLLOWING
    assert math.dist(rig.position[:2], (1.8, 0.5)) > 1.49


def test_flagged_and_misshapen_predictions_are_left_out(following):
    now, pose = micros(following.time(len(following.path) - 1)), following.exposures[-1]
    sound = Prediction(0, 0, 0, 0, now, 0, 0, 0, 32, 0, floats(*pose, 1))
    assert not following.follower.observe(replace(sound, flags=Flag.REPEATED_FRAME))
    assert not following.follower.observe(replace(sound, rest=floats(*pose)))
    assert following.follower.observe(sound)


@pytest.mark.parametrize(
    ("stages", "traits", "words"),
    [(3, ~Trait(0), "bring-up"), (63, 0, "pose"), (63, Trait.POSE, "--blind-seconds")],
)
def test_decks_that_it_cannot_follow_with(stages, traits, words):
    with pytest.raises(DeckpilotError, match=words):
        check_deck(replace(Status(*[0] * 17), stages=stages, traits=traits), None)


def test_the_shorter_of_duration_and_blind_seconds_counts():
    assert [duration_of(SAFE, blind) for blind in (None, 5, 50)] == [30, 5, 30]
    assert duration_of(CIRCLING, 50) == 50


@pytest.mark.parametrize("offset", [-0.8, -0.3, 0, 0.3])
def test_the_crop_shows_a_tall_person_from_the_take_off_height(offset):
    settings = replace(SAFE, height_offset=offset, ceiling=2.3)
    first = crop_for(settings, ~Trait(0), True, 2.5).row
    for head in ((2.5, 0, 1.9 - settings.take_off_height), (settings.distance, 0, -offset)):
        assert first + 5 < geometry.project(np.array(head), 0, 0)[0] < first + 80


def test_the_gimbal_aims_towards_the_head():
    assert crop_for(SAFE, ~Trait(0), True, 2.5) == SetCrop(1, 14)
    assert crop_for(PRESETS["paper"], ~Trait(0), True, 6) == SetCrop(1, 32)
    assert (
        crop_for(SAFE, Trait.POSE, True, 2.5)
        == crop_for(SAFE, ~Trait(0), False, 2.5)
        == SetCrop(0, 32)
    )


def test_trims_undo_a_crooked_camera():
    rig, mount = (
        Rig(replace(SAFE, trim_pitch=0.1, trim_yaw=-0.08)),
        geometry.rotation(-0.08, 0.1, 0),
    )
    rig.see = lambda pose: (np.append(mount.T @ pose[:3], pose[3] + 0.08), 1.0)
    rig.run(12)
    np.testing.assert_allclose(rig.exposures[-1][:3], [2, 0, 0.8], atol=0.01)


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.floats(-8, 8) | st.floats(width=32)] * 5), min_size=1, max_size=6))
def test_no_prediction_breaks_a_limit(predictions):
    rig = Rig(PRESETS["paper"])
    rig.run(2)
    for *pose, presence in predictions:
        seen = pose, min(abs(presence), 1)
        rig.see = lambda _, seen=seen: seen
        rig.run(1)
    rig.assert_within_limits()


@pytest.mark.parametrize("change", [{"distance": 0.5}, {"max_speed": math.nan}, {"floor": 0.9}])
def test_unsafe_settings_are_refused(change):
    with pytest.raises(DeckpilotError):
        FollowerSettings(**change)
