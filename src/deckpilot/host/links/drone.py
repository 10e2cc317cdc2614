"""The `Drone` of a real flight, on cflib."""

import math
import queue
import struct
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from cflib.crazyflie.log import LogConfig
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.pilot.binding import DroneState, Vector
from deckpilot.host.links import crtp
from deckpilot.host.links.streams import Outbox
from deckpilot.host.links.telemetry import CLIMB_BIAS, HEALTH, RANGES, STATE, Info, Telemetry

_STATE_MS, _HEALTH_MS, _RANGES_MS = 10, 100, 50
_RESUBSCRIBE_SECONDS = 0.3
_ECHO, _VERSION = (CRTPPort.LINKCTRL, 0), (CRTPPort.PLATFORM, 1)
_FIRMWARE_VERSION = b"\x01"
_UINT8 = 8  # a parameter's type


class DroneLink:
    """Commands leave on a thread of their own, since the radio blocks while it has no link."""

    def __init__(self, uri: str, driver: Callable[[], Any]) -> None:
        self._crazyflie = crazyflie = crtp.open_crazyflie(uri, driver)
        self.protocol: int = crazyflie.platform.get_protocol_version()
        self.telemetry = Telemetry(crazyflie.param.values)
        self.control_problem = self.telemetry.control_problem
        self._planner = crazyflie.high_level_commander
        self._goal_sent = self._replied = -math.inf
        crazyflie.add_port_callback(CRTPPort.SETPOINT_HL, self._take_reply)
        self._commands = Outbox[Callable[[], None]](self._call)
        self._state: DroneState | None = None
        self._arrived, self._heard = threading.Condition(), self.now()
        try:
            self._subscribe(uri)
        except BaseException:
            self.close()
            raise

    def now(self) -> float:
        return time.perf_counter()

    def next_state(self, timeout: float) -> DroneState | None:
        with self._arrived:
            state = self._arrived.wait_for(lambda: self._state, timeout)
            self._state = None
        if not state and self.now() - self._heard > _RESUBSCRIBE_SECONDS:
            # The firmware forgets its log blocks whenever it finds the link down.
            self._heard = self.now()
            self._commands.put(self._start_blocks, "subscription")
        return state

    @property
    def has_replied(self) -> bool:
        return self._replied >= self._goal_sent

    def arm(self) -> None:
        self._commands.put(self._crazyflie.commander.send_notify_setpoint_stop)
        self._commands.put(partial(self._crazyflie.supervisor.send_arming_request, True))

    def reset_estimator(self) -> None:
        # By name, since `set_value` leaves on a thread of cflib's and could overtake or lag.
        write = self._crazyflie.param.set_value_raw
        self._commands.put(partial(write, "kalman.resetEstimation", _UINT8, 1))

    def go_to(self, position: Vector, yaw: float) -> None:
        self._goal_sent = self.now()
        self._commands.put(partial(self._planner.go_to, *position, yaw, 0), "goal")

    def land(self, height: float, seconds: float) -> None:
        self._commands.put(partial(self._planner.land, height, seconds, yaw=None), "landing")

    def stop(self) -> None:
        self._commands.put(self._planner.stop)
        if not self.telemetry.supervisor & Info.AUTO_ARM:
            self._commands.put(partial(self._crazyflie.supervisor.send_arming_request, False))

    def emergency_stop(self) -> None:
        self._commands.put(self._crazyflie.supervisor.send_emergency_stop)

    def round_trip(self, timeout: float) -> float | None:
        """Seconds for an echo. It follows every earlier command, so it also confirms them."""
        began = self.now()
        ping = struct.pack("<Bd", 1, began)  # the form that cflib's own listener expects
        return None if self._ask(_ECHO, ping, timeout) is None else self.now() - began

    def firmware_version(self) -> str | None:
        tag = self._ask(_VERSION, _FIRMWARE_VERSION, 1.0)
        return tag.rstrip(b"\0").decode(errors="replace") if tag else None

    def close(self) -> None:
        self.round_trip(1.0)
        self._commands.close()
        crtp.close_crazyflie(self._crazyflie)

    def _subscribe(self, uri: str) -> None:
        toc = self._crazyflie.log.toc
        known = [name for name in (*STATE, *HEALTH) if toc.get_element_by_complete_name(name)]
        if missing := [name for name in (*STATE, "pm.vbat") if name not in known]:
            raise DeckpilotError(
                f"{uri}: the firmware has no {missing[0]}; update it with cfclient"
            )
        self._blocks = [
            self._block([name for name in HEALTH if name in known], _HEALTH_MS, self._take_health),
            self._block(STATE, _STATE_MS, self._take_state),
        ]
        if toc.get_element_by_complete_name(CLIMB_BIAS):
            self._blocks.append(self._block([CLIMB_BIAS], _HEALTH_MS, self._take_climb_bias))
        if "bcMultiranger" in self.telemetry.decks:
            self._blocks.append(self._block(RANGES, _RANGES_MS, self._take_ranges))
        self._commands.put(self._start_blocks, "subscription")
        deadline = self.now() + crtp.ANSWER_SECONDS
        while not (self.next_state(0.1) and self.telemetry.health):
            if self.now() > deadline:
                raise DeckpilotError(f"{uri}: the drone sends no state; switch it off and on")

    def _block(self, names: Sequence[str], period_ms: int, take: Callable[..., None]) -> Any:
        block = LogConfig(names[0], period_ms)
        for name in names:
            block.add_variable(name)
        block.data_received_cb.add_callback(take)
        self._crazyflie.log.add_config(block)
        return block

    def _start_blocks(self) -> None:
        for block in self._blocks:
            block.added = False  # makes cflib create it again
            block.start()

    def _take_health(self, _stamp: int, values: Mapping[str, float], _block: object) -> None:
        self.telemetry.take_health(values, self.now())

    def _take_climb_bias(self, _stamp: int, values: Mapping[str, float], _block: object) -> None:
        self.telemetry.take_climb_bias(values)

    def _take_ranges(self, _stamp: int, values: Mapping[str, float], _block: object) -> None:
        self.telemetry.take_ranges(values, self.now())

    def _take_reply(self, reply: Any) -> None:
        if reply.data[:1] != bytes([self._planner.COMMAND_LAND_2]):
            self._replied = self.now()

    def _take_state(self, stamp: int, values: Mapping[str, float], _block: object) -> None:
        with self._arrived:
            self._heard = self.now()
            self._state = self.telemetry.state(stamp, values, self._heard)
            self._arrived.notify()

    def _ask(self, service: tuple[int, int], request: bytes, timeout: float) -> bytes | None:
        """What follows the request in the reply."""
        replies = queue.SimpleQueue[bytes]()

        def take(reply: Any) -> None:
            if (reply.port, reply.channel) == service and reply.data.startswith(request):
                replies.put(bytes(reply.data[len(request) :]))

        packet = CRTPPacket(data=request)
        packet.set_header(*service)
        self._crazyflie.packet_received.add_callback(take)
        self._commands.put(partial(self._crazyflie.send_packet, packet))
        try:
            return replies.get(timeout=timeout)
        except queue.Empty:
            return None
        finally:
            self._crazyflie.packet_received.remove_callback(take)

    @staticmethod
    def _call(command: Callable[[], None]) -> None:
        with suppress(AttributeError):  # cflib sets its link to None, from any thread, on a loss
            command()
