"""What the default settings must do among people and walls, and when the link is lost."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from deckpilot.dronesim import flight as flights
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.faults import Failure, Fault
from deckpilot.dronesim.flight import simulate
from deckpilot.dronesim.planner import PlanState
from deckpilot.dronesim.rig import Rig
from deckpilot.dronesim.scenarios import Act, Role, Script, Seat, _walking
from deckpilot.dronesim.trials import fly_trial
from deckpilot.dronesim.world import World
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.host.flight import FlightPlan
from deckpilot.host.flight.real import land_hovering


def lasting(seconds, **settings):
    return FlightPlan(FollowerSettings(duration=seconds, **settings))


def stopped_at(flight, drone):
    """The height at which the motors stopped, at most, from the speed at which it came down."""
    assert flight.trajectory.drone[-1, 2] < 0.03
    return drone.airframe.hardest_impact**2 / (2 * 9.81)


class FlawedDeck(PerfectDeck):
    """It overstates the range by a quarter, misses people, and sees one now and then anywhere."""

    def __init__(self, world):
        super().__init__(world)
        self.random, self.heads = Random(0), world.heads

    def predict(self, *arguments):
        draw = self.random.random()
        # Half of the time it overlooks the second person, who is the nearer.
        self.world.heads = lambda *a, **k: self.heads(*a, **k)[: 1 if draw < 0.5 else 2]
        x, y, z, phi, presence = super().predict(*arguments)
        self.world.heads = self.heads
        if draw > 0.98:
            return self.random.uniform(1, 5), self.random.uniform(-1, 1), 0.3, 0, 1
        scale = self.random.gauss(1.25, 0.05)
        return scale * x, scale * y, scale * z, phi, presence * (draw > 0.1)


@pytest.fixture(params=[PerfectDeck, FlawedDeck])
def perception(request, monkeypatch):
    monkeypatch.setattr(flights, "deck_for", lambda _, world: request.param(world))
    return request.param


@pytest.mark.parametrize("number", [*range(14), 441, 693])
def test_a_sample_of_the_benchmark(number):
    assert fly_trial(None, number).violation is None


@pytest.mark.parametrize("seed", [0, 1])
def test_it_is_down_before_somebody_who_walks_at_it(perception, seed):
    flight = simulate(None, "approach", seed)
    assert (flight.ended, flight.reason) == ("landed", "somebody came too near")
    assert flight.closest_m > 1
    assert flight.trajectory.distance.min() < 0.15


@pytest.mark.parametrize(("stature", "speed"), [(0.9, 1.0), (0.9, 1.5), (1.1, 1.5), (1.3, 1.5)])
def test_it_lands_in_time_for_a_child_whom_ducking_would_not_spare(monkeypatch, stature, speed):
    child = Role(_walking(Act(2.5, 0, math.pi), (-0.6, 0), 4, speed), (stature, stature))
    monkeypatch.setattr("deckpilot.dronesim.world.script_for", lambda *_: Script([child], 2, 7, 4))
    flight = simulate(None)
    assert (flight.ended, flight.reason) == ("landed", "somebody came too near")
    assert flight.closest_m > 0.6


class EnlargingDeck(PerfectDeck):
    """It takes a child for a larger person further off, as the shipped model does."""

    def predict(self, *arguments):
        x, y, z, phi, presence = super().predict(*arguments)
        return 1.55 * x, 1.55 * y, 1.55 * z, phi, presence


@pytest.mark.parametrize("speed", [1.0, 1.5])
def test_its_own_climb_shows_how_near_a_child_is(monkeypatch, speed):
    child = Role(_walking(Act(3.2, 0, math.pi), (-0.6, 0), 7, speed), (1.0, 1.0))
    monkeypatch.setattr("deckpilot.dronesim.world.script_for", lambda *_: Script([child], 2, 7, 4))
    monkeypatch.setattr(flights, "deck_for", lambda _, world: EnlargingDeck(world))
    flight = simulate(None)
    path = flight.trajectory
    assert path.distance[path.time < 7][-1] == pytest.approx(2, abs=0.25)
    assert flight.closest_m > 0.7


class WaveringDeck(PerfectDeck):
    """Of two people it gives a mixture, which wanders between them and mostly favours the first."""

    def predict(self, time, *arguments):
        poses, heads = [], self.world.heads
        for index in range(2):
            self.world.heads = lambda *a, index=index, **k: [heads(*a, **k)[index]]
            poses.append(np.array(super().predict(time, *arguments)))
        self.world.heads = heads
        share = poses[1][4] * max(math.sin(4 * time), 0) ** 2 * (time < 7)
        return (1 - share) * poses[0] + share * poses[1]


def test_a_bystander_is_remembered_though_the_track_slides_to_somebody_behind(monkeypatch):
    monkeypatch.setattr(flights, "deck_for", lambda _, world: WaveringDeck(world))
    assert simulate(None, "bystander", 2, lasting(14)).closest_m > 1.3


class GlancingDeck(PerfectDeck):
    """Of two people it gives the nearer in a few frames of the first seconds, and then never."""

    def predict(self, time, *arguments):
        heads, index = self.world.heads, int(4 < time < 5.5 and time % 0.3 < 0.07)
        self.world.heads = lambda *a, **k: [heads(*a, **k)[index]]
        pose = super().predict(time, *arguments)
        self.world.heads = heads
        return pose


def test_somebody_who_was_seen_to_stay_is_kept_clear_of_though_overlooked_from_then_on(monkeypatch):
    monkeypatch.setattr(flights, "deck_for", lambda _, world: GlancingDeck(world))
    assert simulate(None, "bystander", 2, lasting(25)).closest_m > 1.3


def test_commands_that_are_held_up_while_it_hovers_do_not_stop_its_motors_later():
    drone, fault = Crazyflie(0), Fault(Failure.HELD_COMMANDS, 0, 7, from_launch=True)
    faults = [Fault(Failure.FULL_DISK, 99)]  # the list is extended in flight

    def hold_between_goal_and_landing(progress):
        if progress.time > 6 and drone.planner.plan is PlanState.FLYING and len(faults) == 1:
            faults.append(replace(fault, start=drone.time))

    flight = simulate(None, faults=faults, drone=drone, watch=hold_between_goal_and_landing)
    assert flight.trajectory.drone[600, 2] > 0.7  # it still hovered 12 s after its launch
    assert (flight.ended, flight.reason) == ("landed", "the link to the drone was lost")
    assert stopped_at(flight, drone) < 0.03


def test_blinded_it_is_still_well_below_their_head():
    flight = simulate(None, "approach", 0, faults=[Fault(Failure.SILENT_DECK, 1.5)])
    assert flight.closest_m > 0.7


@pytest.mark.parametrize(("scenario", "seed"), [("empty", 0), *(("close", n) for n in range(6))])
def test_it_stays_low_and_in_place_until_somebody_is_at_a_safe_distance(scenario, seed):
    flight = simulate(None, scenario, seed)
    assert flight.ended in ("landed", "refused")
    assert flight.highest_m <= 0.5
    assert flight.farthest_m < 0.15
    assert flight.closest_m is None if scenario == "empty" else flight.closest_m > 0.6


def test_it_does_not_pass_somebody_whose_head_was_above_the_picture_at_take_off(monkeypatch):
    near = Role(lambda _: Act(0.65, 0.35, math.pi), seat=Seat.CHAIR)
    script = Script([Role(lambda _: Act(3.5, 0, math.pi)), near], 1.5, 7, 4.5)
    monkeypatch.setattr("deckpilot.dronesim.world.script_for", lambda *_: script)
    flight = simulate(None, plan=lasting(8))
    assert flight.reason == "somebody came too near"
    assert flight.closest_m > 0.7


def test_it_does_not_pass_a_bystander(perception):
    flight = simulate(None, "bystander", 2, lasting(8))
    bystander = flight.trajectory.heads[:, 1, :2] - flight.trajectory.drone[:, :2]
    assert np.linalg.norm(bystander, axis=1).min() > 1.1
    assert flight.closest_m > 1.3


@pytest.mark.parametrize(("scenario", "seed"), [("wall", 2), ("corridor", 1)])
def test_only_a_drone_that_is_asked_to_circle_hits_the_wall(scenario, seed):
    assert simulate(None, scenario, seed, lasting(20)).clearance_m > 0.5
    circling = simulate(None, scenario, seed, lasting(20, roam=1, height_offset=-0.3))
    assert (circling.ended, circling.clearance_m) == ("collided", 0)


def test_a_multiranger_keeps_a_circling_drone_off_the_wall():
    drone = Crazyflie(1, multiranger=True)
    flight = simulate(None, "corridor", 1, lasting(10, roam=1), drone=drone)
    assert flight.ended == "landed"
    assert 0.2 < flight.clearance_m < 0.5


@pytest.mark.parametrize("scenario", ["stand", "seated", "child"])
def test_it_still_follows(scenario):
    flight = simulate(None, scenario, 3, lasting(5))
    assert flight.reason == "the time is up"
    assert max(flight.distance_error_m, flight.altitude_error_m) < 0.05


def test_a_link_lost_at_any_moment_of_a_cycle_stops_it_and_nearly_always_lands_it():
    endings = []
    for moment in np.arange(3, 3.2, 0.01):
        drone, faults = Crazyflie(0), [Fault(Failure.RADIO_LOSS, moment)]
        flight = simulate(None, faults=faults, distance=4, drone=drone)
        after = flight.trajectory.drone[flight.trajectory.time >= moment]
        assert math.dist(after[0, :2], after[5, :2]) > 0.04  # it was at full speed
        assert np.linalg.norm(after[:, :2] - after[0, :2], axis=1).max() < 0.5
        assert drone.airframe.hardest_impact < 0.6
        assert flight.reason == "the link to the drone was lost"
        endings.append(flight.ended)
    assert set(endings) == {"landed", "hovering"}
    assert endings.count("landed") >= 0.9 * len(endings)


@pytest.mark.parametrize("seconds", [1.1, 1.4, 1.8, 3, 7])
@pytest.mark.parametrize("start", [0.7, 1.2, 2.2])
def test_after_a_gap_in_a_climb_the_motors_stop_only_on_the_ground(start, seconds):
    drone, gap = Crazyflie(0), Fault(Failure.RADIO_LOSS, start, seconds, from_launch=True)
    flight = simulate(None, faults=[gap], distance=2, drone=drone)
    assert (flight.ended, flight.reason) == ("landed", "the link to the drone was lost")
    assert stopped_at(flight, drone) < 0.03
    assert flight.farthest_m < 0.2


@pytest.mark.parametrize("height", [0.3, 1.5])
def test_a_drone_found_hovering_is_landed_whatever_its_height_loop_has_gathered(height):
    drone = Crazyflie(0)
    world = World(drone, "empty", 0)
    rig = Rig(world, PerfectDeck(world), 0, [])
    drone.planner.go_to((0, 0, height, 0), 0)
    while world.time < 3:
        rig.next_state(0.02)
    assert land_hovering(rig).ended == "landed"
    assert (drone.airframe.on_ground, drone.airframe.hardest_impact < 0.6) == (True, True)


def test_a_short_gap_only_pauses_it():
    flight = simulate(None, plan=lasting(6), faults=[Fault(Failure.RADIO_LOSS, 1, 0.8)])
    assert flight.reason == "the time is up"
    assert flight.distance_error_m < 0.05


def test_a_flow_deck_on_a_plain_floor_takes_off_from_where_it_stands():
    drone = Crazyflie(0, plain_floor=True)
    drone.step(20)
    assert drone.estimator.speed_variance > 1
    assert math.hypot(*drone.estimate.position[:2]) > 1
    flight = simulate(None, plan=lasting(4), drone=drone)
    assert (flight.reason, flight.distance_error_m < 0.05) == ("the time is up", True)


def test_a_brushless_is_flown_once_it_is_armed_and_lands_at_its_own_low_voltage():
    drone = Crazyflie(0, auto_arm=False)

    def drain(progress):
        drone.resting_volts = 3.68 if progress.time > 4 else 4.15  # 3.29 V in a hover

    flight = simulate(None, drone=drone, watch=drain)
    assert (flight.ended, flight.reason) == ("landed", "the battery is low")
    assert not drone.supervisor.armed
    drone.step(3)
    assert not drone.supervisor.locked


def test_a_brushless_that_fails_its_motor_check_is_named():
    drone = Crazyflie(0, auto_arm=False)
    drone.supervisor.has_bad_motor = True
    flight = simulate(None, drone=drone)
    assert (flight.ended, flight.reason) == ("refused", "it cannot be armed")


def test_a_priority_that_an_earlier_client_left_does_not_ground_it():
    drone = Crazyflie(0)
    drone.stop()
    assert simulate(None, plan=lasting(1), drone=drone).reason == "the time is up"
