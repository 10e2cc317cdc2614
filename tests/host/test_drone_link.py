"""cflib under our driver, against the simulator."""

import math
import queue
import threading
import time

import pytest

from deckpilot.dronesim.planner import PlanState
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import StatusRequest
from deckpilot.host.links import connect, crtp
from deckpilot.host.links.telemetry import HEALTH, DroneClock, Info, Telemetry
from live_sim import listening, relayed, simulator, until


@pytest.mark.parametrize("protocol", [7, 10, 12])
def test_arming_signs_and_stopping_in_each_protocol(protocol, capfd, recwarn):
    with simulator(protocol, auto_arm=False) as sim, connect(sim.uri) as (drone, _):
        drone.arm()
        until(lambda: (state := drone.next_state(0.02)) and state.can_fly)
        drone.go_to((3, 0, 1), 1)
        until(lambda: drone.has_replied)

        def forwards_and_left():
            state = drone.next_state(0.02)
            return state and state.pitch > 0.1 and state.yaw > 0.1 and state

        state = until(forwards_and_left)
        assert state.positioning.problem() is None
        assert state.time <= drone.now()
        assert min(sim.drone.true.yaw, sim.drone.true.velocity[0]) > 0
        drone.land(0, 9)
        until(lambda: sim.drone.planner.plan is PlanState.LANDING)
        drone.stop()
        until(lambda: not sim.drone.supervisor.armed)
        drone.emergency_stop()
        until(lambda: (state := drone.next_state(0.02)) and state.is_stopped)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


def test_after_a_reset_the_state_and_the_commands_come_back():
    with simulator() as sim, relayed(sim.uri) as relay, connect(relay.uri) as (drone, deck):
        relay.reset()
        drone.go_to((0, 0, 0), 0)
        until(lambda: deck.stream.reconnections)
        since = drone.now()
        until(lambda: (state := drone.next_state(0.02)) and state.time > since)
        deck.send(StatusRequest(5))
        assert until(deck.receive)[0].token == 5
        drone.emergency_stop()
        until(lambda: sim.drone.info & Info.LOCKED)


def test_nothing_blocks_or_spins_once_the_peer_is_gone():
    threads = set(threading.enumerate())
    with simulator() as sim:
        link = connect(sim.uri, sim.uri.removeprefix("tcp://"))
        drone, deck = link.__enter__()
        assert len(sim._clients) == 1
    until(lambda: not drone.next_state(0.05))
    used = time.process_time()
    for _ in range(25):
        drone.go_to((0, 0, 0), 0)
        deck.send(StatusRequest(0))
        assert drone.next_state(0.02) is None
    assert time.process_time() - used < 0.25  # processor time, which load does not raise
    drone.emergency_stop()
    link.__exit__(None, None, None)
    until(lambda: set(threading.enumerate()) <= threads)


def test_a_driver_that_blocks_as_the_radios_does_holds_up_no_caller(monkeypatch):
    with simulator() as sim, connect(sim.uri) as (drone, _):
        release, sent = threading.Event(), []
        with monkeypatch.context() as patch:
            patch.setattr(
                crtp.TcpDriver, "send_packet", lambda _, p: (release.wait(), sent.append(p))
            )
            for speed in range(100):
                drone.go_to((speed, 0, 0), 0)
            assert not sent
            release.set()
            until(lambda: any(bytes(p.data[4:8]) == b"\0\0\xc6B" for p in sent))  # 99.0
        assert sum(packet.port == 8 for packet in sent) <= 2


def test_the_radio_outlasts_a_long_fade_until_it_is_closed():
    radio = crtp.radio_driver()  # never connected
    radio.out_queue, radio._radio, radio.link_error_callback = queue.Queue(1), True, pytest.fail
    assert radio.send_packet("first")
    threading.Timer(2.3, radio.out_queue.get).start()
    assert radio.send_packet("second")
    radio._radio = None
    assert not radio.send_packet("third")


def test_a_silent_peer_is_given_up_and_gets_crtp_back(monkeypatch):
    monkeypatch.setattr(crtp, "ANSWER_SECONDS", 0.2)
    with listening() as (listener, uri):
        with pytest.raises(DeckpilotError, match="does not answer"), connect(uri):
            pass
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            heard = stream.read()
    assert heard.startswith(b"\x04\x00\x59\x01\x21\x01")
    assert heard.endswith(b"\x04\x00\x59\x01\x21\x00")


def test_the_clock_follows_the_quickest_packet_across_a_wrap_and_a_reboot():
    clock = DroneClock()
    assert clock.host_time(2**24 - 20, 100.050) == 100.050
    assert clock.host_time(2**24 - 10, 100.052) == 100.052
    assert clock.host_time(0, 100.500) == pytest.approx(100.062, abs=1e-4)
    assert clock.host_time(9000, 109.100) == pytest.approx(109.062, abs=3e-3)
    assert clock.host_time(5, 120.0) == 120.0


@pytest.mark.parametrize(
    ("deck", "estimator", "health", "problem"),
    [
        ("bcFlow2", "2", {"kalman.varX": 100}, None),
        ("bcFlow2", "2", {"kalman.varPX": 3}, None),  # on a plain floor, before the reset
        ("bcLighthouse4", "2", {"kalman.varPX": 3}, "converged"),
        ("bcFlow2", "2", {"kalman.varZ": math.nan}, "converged"),
        ("bcFlow2", "1", {}, "Kalman"),
        ("bcLighthouse4", "2", {}, None),
        ("bcLighthouse4", "2", {"kalman.varX": 100}, "converged"),
        ("bcZRanger2", "2", {}, "no positioning"),
        ("bcAI", "2", {"locSrvZ.tick": 77}, None),
    ],
)
def test_when_a_position_is_valid(deck, estimator, health, problem):
    telemetry = Telemetry({"deck": {deck: "1"}, "stabilizer": {"estimator": estimator}})
    telemetry.take_health(dict.fromkeys(HEALTH, 0.001), 0)
    telemetry.take_health(dict.fromkeys(HEALTH, 0.001) | health, 0.1)
    found = telemetry.positioning(0.2).problem()
    assert problem in found if problem else found is None
    assert telemetry.positioning(5).problem()


@pytest.mark.parametrize(
    "parameters", [{"stabilizer": {"controller": "2"}}, {"posCtlPid": {"yKp": "4.0"}}]
)
def test_a_controller_that_is_not_the_stock_one_is_named(parameters):
    assert next(iter(parameters)) in Telemetry(parameters).control_problem
