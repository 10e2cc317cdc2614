import math

import numpy as np
import pytest

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.host.links.telemetry import Info


def run(drone, seconds, command=lambda: None):
    states = []
    for _ in range(round(seconds * 100)):
        command()
        drone.step(0.01)
        states.append(drone.true)
    return states


@pytest.fixture
def drone():
    """Hovering at 1 m."""
    drone = Crazyflie(0)
    run(drone, 8, lambda: drone.set_hover(0, 0, 0, 1))
    return drone


def test_a_velocity_step_is_like_rotorpys(drone):
    """rotorpy 3.0.0 under the same velocity loop: 90% after 0.54 s, 1.276 m/s, 18.2 degrees."""
    states = run(drone, 3, lambda: drone.set_velocity_world((1.2, 0, 0), 0))
    speeds = np.array([state.velocity[0] for state in states])
    assert np.argmax(speeds > 0.9 * 1.2) / 100 == pytest.approx(0.54, abs=0.06)
    assert speeds.max() == pytest.approx(1.276, abs=0.05)
    assert math.degrees(max(state.pitch for state in states)) == pytest.approx(18.2, abs=1.5)


def test_the_tilt_is_limited_and_going_left_lowers_the_left_side(drone):
    states = run(drone, 1, lambda: drone.set_velocity_world((0, 9, 0), 0))
    assert math.degrees(min(state.roll for state in states)) == pytest.approx(-20, abs=1)
    assert drone.true.position[1] > 0.5


def test_position_and_hover_setpoints(drone):
    run(drone, 5, lambda: drone.set_position((1, -1, 1.5), math.pi / 2))
    assert drone.estimate.position == pytest.approx((1, -1, 1.5), abs=0.05)
    run(drone, 2, lambda: drone.set_hover(0.5, 0, 0, 0.8))
    assert drone.true.velocity == pytest.approx((0, 0.5, 0), abs=0.1)
    assert drone.true.position[2] == pytest.approx(0.8, abs=0.06)


def test_silence_levels_it_out_then_locks_it(drone):
    run(drone, 2, lambda: drone.set_velocity_world((1, 0, 0), 0))
    assert run(drone, 0.45)[-1].velocity[0] > 0.9
    coasting = run(drone, 1.5)[-1]
    assert abs(coasting.pitch) < 0.015
    assert 0.4 < coasting.velocity[0] < 0.9
    assert drone.info & Info.FLYING
    assert not drone.info & Info.LOCKED
    run(drone, 3, lambda: drone.time > 12.1 and drone.set_hover(0, 0, 0, 1))
    assert drone.info == Info.LOCKED | Info.AUTO_ARM
    assert drone.airframe.hardest_impact > 3
    assert not drone.arm()


@pytest.mark.parametrize("notified", [False, True])
def test_only_the_whole_stop_sequence_leaves_it_able_to_fly(drone, notified):
    run(drone, 3, lambda: drone.set_velocity_world((0, 0, -0.4), 0))
    drone.stop()
    if notified:
        drone.notify_setpoint_stop()
    run(drone, 3)
    assert drone.airframe.hardest_impact < 0.6
    assert bool(drone.info & Info.CAN_FLY) == notified


def test_arming_and_the_emergency_stop():
    drone = Crazyflie(0, auto_arm=False)
    run(drone, 3, lambda: drone.set_hover(0, 0, 0, 1))
    assert (drone.info, drone.airframe.on_ground) == (Info.CAN_ARM, True)
    assert drone.arm()
    run(drone, 2, lambda: drone.set_hover(0, 0, 0, 1))
    assert drone.info == Info.ARMED | Info.CAN_FLY | Info.FLYING
    drone.emergency_stop()
    run(drone, 1, lambda: drone.set_hover(0, 0, 0, 1))
    assert drone.airframe.on_ground


@pytest.mark.parametrize(
    ("bad_motor", "flown", "seconds"), [(True, False, 2), (False, False, 30), (False, True, 5)]
)
def test_a_brushless_is_slow_to_arm_and_disarms_by_itself(bad_motor, flown, seconds):
    drone = Crazyflie(0, auto_arm=False)
    drone.supervisor.has_bad_motor = bad_motor
    drone.arm()
    run(drone, 0.1)
    assert drone.info == Info.ARMED
    if flown:
        run(drone, 1, lambda: drone.set_hover(0, 0, 0, 0.05))
        drone.notify_setpoint_stop()
    run(drone, seconds - 0.2)
    assert (drone.supervisor.armed, drone.supervisor.can_fly) == (True, not bad_motor)
    run(drone, 0.3)
    assert drone.info == Info.CAN_ARM


def test_on_a_plain_floor_the_estimate_is_lost_until_it_is_reset():
    drone = Crazyflie(0, plain_floor=True)
    run(drone, 3.06)
    assert drone.estimator.speed_variance == pytest.approx(0.1, abs=0.002)
    run(drone, 10)
    assert math.hypot(*drone.estimate.position[:2]) > 0.3
    drone.reset_estimator()
    run(drone, 0.01)
    assert max(math.hypot(*drone.estimate.position[:2]), drone.estimator.speed_variance) < 0.001


def test_a_missed_keep_alive_locks_it_even_on_the_ground():
    drone = Crazyflie(0)
    run(drone, 3, drone.supervisor.keep_alive)
    assert drone.info & Info.CAN_FLY
    run(drone, 1.1)
    assert drone.info & Info.LOCKED


def test_the_battery_sags_and_the_estimate_needs_positioning(drone):
    assert 3.6 < drone.battery_volts < drone.resting_volts - 0.3
    assert 0 < math.dist(drone.true.position, drone.estimate.position) < 0.15
    drone.positioning = False
    run(drone, 8, lambda: drone.set_hover(0, 0, 0, 1))
    assert math.dist(drone.true.position, drone.estimate.position) > 0.5
