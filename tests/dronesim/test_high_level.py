"""The high-level commander, its memory and the parameters, as cflib's own classes ask for them."""

import math
import struct
from types import SimpleNamespace

import pytest
from cflib.crazyflie.high_level_commander import HighLevelCommander
from cflib.crazyflie.mem import CompressedSegment, CompressedStart, Poly4D

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.crtp import CrtpService
from deckpilot.dronesim.planner import PlanState
from deckpilot.host.links.telemetry import Info


class Client(HighLevelCommander):
    def __init__(self, protocol=12, **traits):
        self.drone, self.results = Crazyflie(0, **traits), []
        self.service = CrtpService(self.drone, protocol)
        platform = SimpleNamespace(get_protocol_version=lambda: protocol)
        super().__init__(SimpleNamespace(send_packet=self.send, platform=platform))

    def send(self, packet):
        self.results.append(self.service.answer(bytes([packet.header, *packet.data]))[-1])

    def upload(self, data):
        for at in range(0, len(data), 24):
            assert (
                self.service.answer(struct.pack("<BBI", 0x42, 0, at) + data[at : at + 24])[-1] == 0
            )

    def after(self, seconds):
        self.drone.step(seconds)
        return self.drone.planner.point


@pytest.fixture
def client():
    flying = Client()
    flying.takeoff(1, 2)
    flying.after(3)
    return flying


def test_plans_are_those_of_the_real_firmware():
    """The points are from planner.c of crazyflie-firmware 2a18fc29, under these commands."""
    client = Client()
    commands = {
        0: lambda: client.takeoff(1, 2, yaw=0.5),
        250: lambda: client.go_to(1, -1, 1.5, 3, 3),
        350: lambda: client.go_to(0.5, 0.5, 0, 1, 2, relative=True),
        450: lambda: client.go_to(0, 0, 1, -2, 2, linear=True),
        700: lambda: client.spiral(1.5, 0.5, 0.8, 0.3, 2, sideways=True),
        1000: lambda: client.spiral(1.5, 0.5, 0.8, 0.3, 2, clockwise=True),
        1300: lambda: client.land(0, 2, yaw=None),
    }
    expected = {
        100: (0.0, 0.0, 0.5, 0.25),
        330: (0.087, -0.087, 1.0435, 0.7174),
        420: (0.5858, -0.386, 1.2429, 1.7097),
        550: (0.3357, -0.0857, 1.1053, 3.077),
        800: (0.4099, -0.1673, 1.15, -1.25),
        1100: (1.2895, -0.1572, 1.45, -1.25),
        1400: (1.3979, -0.7006, 0.8, -2.0),
    }
    planner = client.drone.planner
    for tick in range(1401):
        planner.time = tick / 100
        commands.get(tick, lambda: None)()
        planner.tick((0, 0, 0, 0), (0, 0, 0))
        if tick in expected:
            assert planner.point[:3] == pytest.approx(expected[tick][:3], abs=1e-4)
            assert abs(math.remainder(planner.point[3] - expected[tick][3], math.tau)) < 0.004


@pytest.mark.parametrize("protocol", [7, 12])
def test_it_hovers_without_a_link_and_a_landing_stops_the_motors_without_a_lock(protocol):
    client = Client(protocol)
    client.takeoff(0.5, 1)
    client.after(2)
    client.go_to(1, 0.5, 1, 0, 2)
    client.after(12)
    assert client.drone.estimate.position == pytest.approx((1, 0.5, 1), abs=0.05)
    client.land(0, 3)
    client.after(7)
    assert client.drone.info == Info.ARMED | Info.AUTO_ARM | Info.CAN_FLY
    assert client.drone.airframe.hardest_impact < 1.2


def test_what_it_refuses(client):
    client.takeoff(1, 1)
    client.land(0, 2)
    client.land(0, 2)
    client.go_to(math.nan, 0, 0, 0, 1)
    client.drone.emergency_stop()
    client.go_to(0, 0, 1, 0, 1)
    assert client.results[1:] == [1, 0, 1, 8, 16]


def test_a_command_for_another_group_is_ignored(client):
    client.set_group_mask(1)
    client.stop(group_mask=2)
    assert client.drone.planner.is_active
    client.stop(group_mask=3)
    assert not client.drone.planner.is_active


def test_a_landing_before_the_next_tick_cancels_a_move(client):
    client.go_to(1, 0, 1, 0, 0)
    client.land(0, 6, yaw=None)
    assert abs(client.after(0.1)[0]) < 0.01
    client.go_to(1, 0, 1, 0, 0)
    client.after(0.01)
    client.land(0, 6, yaw=None)
    assert client.after(0.1)[:3] == pytest.approx((1, 0, 1), abs=1e-4)


def test_a_streamed_setpoint_erases_the_plan_and_outranks_the_next(client):
    client.drone.stop()
    assert client.drone.planner.plan is PlanState.IDLE
    client.go_to(0, 0, 1, 0, 1)
    client.after(1)
    assert client.drone.airframe.hardest_impact > 3


@pytest.mark.parametrize(
    ("options", "halfway"),
    [
        ({}, (0.5, 0.25, 1)),
        ({"time_scale": 2}, (0.25, 0.0625, 1)),
        ({"reversed": True, "relative_position": True}, (-0.5, -0.75, 1)),
    ],
)
def test_a_trajectory_from_memory(client, options, halfway):
    x, y, z = ([*terms, *[0] * (8 - len(terms))] for terms in ((0, 0.5), (0, 0, 0.25), (1,)))
    client.upload(Poly4D(2, *map(Poly4D.Poly, (x, y, z, [0] * 8))).pack())
    client.define_trajectory(3, 0, 1)
    client.start_trajectory(3, **options)
    assert client.after(1)[:3] == pytest.approx(halfway, abs=0.02)


def test_a_compressed_trajectory(client):
    parts = CompressedStart(0, 0, 1, 0), CompressedSegment(2, [1], [0, 1, 1], [], [math.pi / 2])
    client.upload(b"".join(part.pack() for part in parts))
    client.define_trajectory(0, 0, 1, type=1)
    client.start_trajectory(0)
    assert client.after(1) == pytest.approx((0.5, 0.5, 1, math.pi / 4), abs=0.01)
    assert client.after(2) == pytest.approx((1, 1, 1, math.pi / 2), abs=0.002)


def test_the_memory_has_its_bounds(client):
    client.upload(bytes(range(48)))
    assert client.service.answer(struct.pack("<BBIB", 0x41, 0, 46, 3))[-4:] == b"\0\x2e\x2f\0"
    assert client.service.answer(struct.pack("<BBI", 0x42, 0, 4095) + b"ab")[-1] == 5
