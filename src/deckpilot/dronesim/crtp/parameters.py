"""CRTP's parameter port."""

import errno
import struct

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.crtp import tables

_TYPES, _PERSISTENT, _READ_ONLY = {"B": 8, "H": 9, "I": 10, "f": 6}, 0x10, 0x40
_TABLE, _READ, _WRITE = 0, 1, 2
_BY_NAME, _EXTENDED_TYPE, _STORE, _STORED, _CLEAR, _DEFAULT = 0, 2, 3, 4, 5, 6
_EXTENDED_TYPE_2, _DEFAULT_2 = 7, 8


class ParameterService:
    """What is stored lasts as long as the simulator."""

    def __init__(self, drone: Crazyflie) -> None:
        self._drone, self._table = drone, tables.parameters(drone)
        self._values = [self._default(index) for index in range(len(self._table))]
        self._stored: dict[int, bytes] = {}

    def answer(self, channel: int, data: bytes) -> bytes | None:
        if channel == _TABLE:
            return tables.contents(data, [(_type(one), one.name) for one in self._table])
        if channel not in (_READ, _WRITE):
            return self._by_name(data) if data[0] == _BY_NAME else self._about(data)
        index: int = struct.unpack_from("<H", data)[0]
        if index >= len(self._table):
            return data[:2] + bytes([errno.ENOENT])
        if channel == _WRITE:
            self._write(index, data[2:])
        return data[:2] + b"\0" * (channel == _READ) + self._values[index]

    def _default(self, index: int) -> bytes:
        return struct.pack("<" + self._table[index].code, self._table[index].value)

    def _write(self, index: int, data: bytes) -> None:
        parameter = self._table[index]
        (value,) = struct.unpack("<" + parameter.code, data)
        if not parameter.read_only:
            self._values[index] = data
        if parameter.name == "stabilizer.stop" and value:
            self._drone.emergency_stop()
        if parameter.name == "kalman.resetEstimation" and value:
            self._drone.reset_estimator()

    def _by_name(self, data: bytes) -> bytes:
        for index, parameter in enumerate(self._table):
            start = bytes([_BY_NAME]) + tables.spelt(parameter.name)
            if data.startswith(start):
                self._write(index, data[len(start) + 1 :])
                return start + b"\0"
        return data[:29] + bytes([errno.ENOENT])

    def _about(self, data: bytes) -> bytes | None:
        command, index = struct.unpack_from("<BH", data)
        if index >= len(self._table):
            return data[:3] + bytes([errno.ENOENT])
        if command == _STORE:
            self._stored[index] = self._values[index]
        elif command == _CLEAR:
            self._stored.pop(index, None)
        default, stored = self._default(index), self._stored.get(index, b"")
        reply = {
            _EXTENDED_TYPE: b"\1",
            _EXTENDED_TYPE_2: b"\0\1",
            _STORE: b"\0",
            _CLEAR: b"\0",
            _STORED: bytes([bool(stored)]) + default + stored,
            _DEFAULT: default,
            _DEFAULT_2: b"\0" + default,
        }.get(command)
        return reply and data[:3] + reply


def _type(parameter: tables.Parameter) -> int:
    flags = _READ_ONLY * parameter.read_only | _PERSISTENT * parameter.persistent
    return _TYPES[parameter.code] | flags
