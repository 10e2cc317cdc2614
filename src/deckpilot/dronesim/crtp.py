"""The simulated Crazyflie's side of CRTP, as far as cflib needs it to connect, log and fly."""

import errno
import math
import struct
import zlib
from collections.abc import Sequence

from deckpilot.dronesim import crtp_log, crtp_tables
from deckpilot.dronesim.crazyflie import Crazyflie

PROTOCOL = 12
_PARAMETER_TYPES, _READ_ONLY = {"B": 8, "H": 9, "I": 10, "f": 6}, 0x40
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
        self.log = crtp_log.LogBlocks(crtp_tables.log_variables(drone))
        self.parameters = crtp_tables.parameters(drone)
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
        if (port, channel) == (_MEMORY, 0):
            return b"\x01\x00"  # there are none
        if (port, channel) == (_LOG, 0):
            return _table(data, [(crtp_log.TYPES[v.code], v.name) for v in self.log.variables])
        if (port, channel) == (_LOG, 1):
            return self.log.control(data, self.drone.time)
        if port == _PARAMETERS:
            return self._parameter(channel, data)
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
        elif port in (_COMMANDER, _HIGH_LEVEL):
            self.unsupported.add(
                "thrust setpoints" if port == _COMMANDER else "high-level commands"
            )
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

    def _parameter(self, channel: int, data: bytes) -> bytes | None:
        if channel == 0:
            types = [_PARAMETER_TYPES[p.code] | _READ_ONLY * p.read_only for p in self.parameters]
            return _table(data, [(t, p.name) for t, p in zip(types, self.parameters, strict=True)])
        if channel == 3:
            return None
        (index,) = struct.unpack_from("<H", data)
        if index >= len(self.parameters):
            return data[:2] + bytes([errno.ENOENT])
        parameter = self.parameters[index]
        if channel == 2 and not parameter.read_only:
            (value,) = struct.unpack("<" + parameter.code, data[2:])
            parameter = self.parameters[index] = parameter._replace(value=value)
            if parameter.name == "stabilizer.stop" and value:
                self.drone.emergency_stop()
        status = b"\0" if channel == 1 else b""
        return data[:2] + status + struct.pack("<" + parameter.code, parameter.value)


def _table(request: bytes, entries: Sequence[tuple[int, str]]) -> bytes:
    """A table of contents: its size and checksum, or one entry."""
    rows = [bytes([kind]) + f"{name}.".replace(".", "\0").encode() for kind, name in entries]
    if request[0] == 3:
        return struct.pack("<BHI", 3, len(rows), zlib.crc32(b"".join(rows)))
    return request[:3] + rows[int.from_bytes(request[1:3], "little")]
