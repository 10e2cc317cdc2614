"""`deckpilot sim` against cflib as it comes, with its own TCP driver."""

import math
import re
import signal
import subprocess
import sys

import cflib.crtp
import pytest
from cflib.crazyflie import Crazyflie as Client
from cflib.crazyflie.log import LogConfig
from cflib.crazyflie.mem import MemoryElement, Poly4D
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from cflib.crtp.tcpdriver import TcpDriver
from cflib.positioning.motion_commander import MotionCommander
from cflib.utils.multiranger import Multiranger
from hypothesis import given
from hypothesis import strategies as st

from commands import failure
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.crtp import CrtpService
from deckpilot.host.links.telemetry import Info
from live_sim import listening, simulator, until


@pytest.fixture(autouse=True)
def only_tcp(monkeypatch):
    monkeypatch.setattr(cflib.crtp, "CLASSES", [TcpDriver])


def logged(client, *names):
    rows, block = [], LogConfig("test", 10)
    for name in names:
        block.add_variable(name)
    block.data_received_cb.add_callback(lambda _, values, __: rows.append(values))
    client.log.add_config(block)
    block.start()
    return rows


def test_the_command_serves_cflib_twice_and_ends_quietly():
    command = [sys.executable, "-m", "deckpilot", "sim", "--port", "0", "--perfect"]
    pipe = subprocess.PIPE
    # Tests that a shell started in the background would pass on an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            uri = re.search(r"tcp://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            for before, after in [("0", "1"), ("1", "0")]:
                with SyncCrazyflie(uri, Client()) as link:
                    parameters = link.cf.param
                    assert parameters.get_value("commander.enHighLevel") == before
                    parameters.set_value("commander.enHighLevel", after)
                    until(lambda p=parameters, a=after: p.values["commander"]["enHighLevel"] == a)
                    assert until(logged(link.cf, "pm.vbat").copy)[0]["pm.vbat"] > 4
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1] == ""
        finally:
            process.kill()


def test_motion_commander_flies_and_silence_locks():
    with simulator(auto_arm=False) as sim, SyncCrazyflie(sim.uri, Client()) as link:
        rows = logged(link.cf, "stateEstimate.pitch", "stateEstimate.yaw", "supervisor.info")
        link.cf.supervisor.send_arming_request(True)
        until(lambda: link.cf.supervisor.is_armed)
        motion = MotionCommander(link)
        motion.take_off(0.5, 1.0)
        try:
            motion.start_linear_motion(0.8, 0, 0, 45)
            until(lambda: sim.drone.true.position[0] > 0.2)
        finally:
            motion._thread.stop()
        assert min(row["stateEstimate.pitch"] for row in rows) < -5  # nose down
        assert 0 < sim.drone.true.yaw < math.pi
        assert sim.drone.true.position[2] > 0.2
        until(lambda: rows[-1]["supervisor.info"] & Info.LOCKED)


def test_cflib_finds_the_trajectory_memory_the_parameters_and_the_ranges():
    with simulator(multiranger=True) as sim, SyncCrazyflie(sim.uri, Client()) as link:
        memory = link.cf.mem.get_mems(MemoryElement.TYPE_TRAJ)[0]
        memory.trajectory = [Poly4D(1.0)]
        assert memory.write_data_sync()
        parameters, states = link.cf.param, []
        parameters.set_value("pid_attitude.pitch_kd", 0.125)
        until(lambda: parameters.get_value("pid_attitude.pitch_kd") == "0.125")
        parameters.persistent_store("pid_attitude.pitch_kd", lambda *_: states.append(None))
        until(lambda: states)
        parameters.persistent_get_state("pid_attitude.pitch_kd", lambda _, s: states.append(s))
        assert until(lambda: states[-1]) == (True, 0, 0.125)
        with Multiranger(link) as ranger:
            assert 0.5 < until(lambda: ranger.back) <= 2.1


def test_a_port_in_use_is_named():
    with listening() as (listener, _):
        port = listener.getsockname()[1]
        assert f"port {port}" in failure("sim", "--port", port, "--perfect")


_HIGH_LEVEL = st.builds(
    lambda command, rest: (0x80, bytes([command, 0]) + rest),
    st.integers(3, 13),
    st.binary(min_size=22, max_size=22),
)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=30)) | _HIGH_LEVEL, max_size=20))
def test_no_packet_breaks_the_service(packets):
    service = CrtpService(Crazyflie(0))
    for header, data in packets:
        assert len(service.answer(bytes([header]) + data) or b"") <= 31
        service.drone.step(0.01)
        assert all(len(packet) <= 31 for packet in service.tick())
    assert all(map(math.isfinite, service.drone.true.position))
