"""The simulated Crazyflie's side of CRTP, as far as cflib needs it to connect, log and fly."""

import math
import struct

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.crtp import tables
from deckpilot.dronesim.crtp.high_level import HighLevelService
from deckpilot.dronesim.crtp.log import TYPES, LogBlocks
from deckpilot.dronesim.crtp.parameters import ParameterService

PROTOCOL = 12
_PARAMETERS, _COMMANDER, _MEMORY, _LOG, _LOCALIZATION = 2, 3, 4, 5, 6
_SETPOINT, _HIGH_LEVEL, _SUPERVISOR, _PLATFORM, _LINK = 7, 8, 9, 13, 15
_LOG_DATA_HEADER = bytes([_LOG << 4 | 2])
_STOP, _OLD_VELOCITY, _OLD_HOVER, _POSITION, _VELOCITY, _HOVER = 0, 1, 5, 7, 8, 10
_REPLY = 0x80


class CrtpService:
    """Packets are a header byte and data. Below `protocol` 12 there is no supervisor port.

    `unsupported` collects the kinds of command that were ignored.
    """

    def __init__(self, drone: Crazyflie, protocol: int = PROTOCOL) -> None:
        self.drone, self.protocol = drone, protocol
        self.log = LogBlocks(tables.log_variables(drone))
        self._parameters, self._high_level = (
            ParameterService(drone),
            HighLevelService(drone, protocol),
        )
        self.unsupported: set[str] = set()

    def answer(self, packet: bytes) -> bytes | None:
        try:
            reply = self._dispatch(packet[0] >> 4, packet[0] & 3, packet[1:])
        except (IndexError, struct.error):  # too short
            return None
        return None if reply is None else packet[:1] + reply

    def tick(self) -> list[bytes]:
        """Call after each step. Gives the log packets that are due."""
        return [_LOG_DATA_HEADER + data for data in self.log.due(self.drone.time)]

    def _dispatch(self, port: int, channel: int, data: bytes) -> bytes | None:
        if port == _LINK:
            return {0: data, 1: b"Bitcraze Crazyflie"}.get(channel)
        if port == _PLATFORM:
            return self._platform(channel, data)
        if port == _MEMORY:
            return self._high_level.memory(channel, data)
        if port == _HIGH_LEVEL:
            return self._high_level.command(data)
        if (port, channel) == (_LOG, 0):
            return tables.contents(data, [(TYPES[v.code], v.name) for v in self.log.variables])
        if (port, channel) == (_LOG, 1):
            return self.log.control(data, self.drone.time)
        if port == _PARAMETERS:
            return self._parameters.answer(channel, data)
        if port == _SUPERVISOR and self.protocol >= 12:
            return self._supervisor(channel, data)
        if (port, channel) == (_LOCALIZATION, 1):
            self._emergency(data[0])
        elif (port, channel) == (_SETPOINT, 0):
            self._setpoint(data[0], data[1:])
        elif (port, channel) == (_SETPOINT, 1):
            self.drone.notify_setpoint_stop()
        elif port == _COMMANDER and not struct.unpack("<fffH", data)[3]:
            self.drone.stop()
        elif port == _COMMANDER:
            self.unsupported.add("thrust setpoints")
        return None

    def _platform(self, channel: int, data: bytes) -> bytes | None:
        if channel == 1:
            versions = bytes([self.protocol]), b"simulated", b"Crazyflie 2.1"
            return data[:1] + versions[data[0]]
        return self._arm(data[0], data[1]) if (channel, data[0]) == (0, 1) else None

    def _supervisor(self, channel: int, data: bytes) -> bytes | None:
        if (channel, data[0]) == (0, 12):
            return struct.pack("<BH", 12 | _REPLY, self.drone.info)
        if (channel, data[0]) == (1, 1):
            return self._arm(1 | _REPLY, data[1])
        if channel == 1:
            self._emergency(data[0])
        return None

    def _arm(self, reply: int, wanted: int) -> bytes:
        return bytes([reply, self.drone.arm(bool(wanted)), self.drone.supervisor.armed])

    def _emergency(self, command: int) -> None:
        if command == 3:
            self.drone.emergency_stop()
        elif command == 4:
            self.drone.supervisor.keep_alive()

    def _setpoint(self, kind: int, data: bytes) -> None:
        if kind == _STOP:
            self.drone.stop()
            return
        known = (_OLD_VELOCITY, _OLD_HOVER, _POSITION, *(_VELOCITY, _HOVER) * (self.protocol >= 9))
        if kind not in known:
            self.unsupported.add(f"setpoints of type {kind}")
            return
        a, b, c, d = struct.unpack("<4f", data)
        sign = -1 if kind in (_OLD_VELOCITY, _OLD_HOVER) else 1  # of the yaw rate
        if not math.isfinite(a + b + c + d):
            self.unsupported.add("setpoints that are not finite")
        elif kind == _POSITION:
            self.drone.set_position((a, b, c), math.radians(d))
        elif kind in (_OLD_HOVER, _HOVER):
            self.drone.set_hover(a, b, sign * math.radians(c), d)
        else:
            self.drone.set_velocity_world((a, b, c), sign * math.radians(d))
