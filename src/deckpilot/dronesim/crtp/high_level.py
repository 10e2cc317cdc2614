"""CRTP's high-level commander port, and the memory that holds its trajectories."""

import errno
import math
import struct

import numpy as np

from deckpilot.dronesim import trajectories
from deckpilot.dronesim.crazyflie import Crazyflie

_GROUP, _STOP, _OLD_GO_TO, _OLD_START, _DEFINE, _TAKE_OFF, _LAND = 0, 3, 4, 5, 6, 7, 8
_TAKE_OFF_BY_SPEED, _LAND_BY_SPEED, _SPIRAL, _GO_TO, _START = 9, 10, 11, 12, 13
# What follows the command and the group mask.
_FIELDS = {
    _STOP: "",
    _OLD_GO_TO: "?5f",
    _OLD_START: "??Bf",
    _TAKE_OFF: "ff?f",
    _LAND: "ff?f",
    _TAKE_OFF_BY_SPEED: "f?f?f",
    _LAND_BY_SPEED: "f?f?f",
    _SPIRAL: "??5f",
    _GO_TO: "??5f",
    _START: "???Bf",
}
_SINCE_PROTOCOL = {_SPIRAL: 8, _GO_TO: 8, _START: 10}
_DEFAULT_SPEED, _TRAJECTORIES = 0.5, 31
_MEMORY_TYPE, _MEMORY_BYTES, _MOST_READ = 0x12, 4096, 24


class HighLevelService:
    def __init__(self, drone: Crazyflie, protocol: int) -> None:
        self._drone, self._planner, self._protocol = drone, drone.planner, protocol
        self._group, self._memory = 0, bytearray(_MEMORY_BYTES)
        self._defined: dict[int, tuple[int, int, int]] = {}  # compressed, offset and pieces

    def command(self, data: bytes) -> bytes:
        with np.errstate(all="ignore"):
            return data[:3].ljust(3, b"\0") + bytes([self._obey(data[0], data[1], data[2:])])

    def memory(self, channel: int, data: bytes) -> bytes | None:
        if channel == 0:
            details = struct.pack("<BBI8x", 0, _MEMORY_TYPE, _MEMORY_BYTES)
            return {b"\1": b"\1\1", b"\2\0": b"\2" + details}.get(data, data[:2])
        number, address = struct.unpack_from("<BI", data)
        length = min(data[5], _MOST_READ) if channel == 1 else len(data) - 5
        if number or address + length > _MEMORY_BYTES:
            return data[:5] + bytes([errno.EIO])
        if channel == 2:
            self._memory[address : address + length] = data[5:]
            return data[:5] + b"\0"
        return data[:5] + b"\0" + self._memory[address : address + length]

    def _obey(self, command: int, mask: int, rest: bytes) -> int:
        if command == _GROUP:
            self._group = mask
            return 0
        if command == _DEFINE and mask < _TRAJECTORIES:
            self._defined[mask] = struct.unpack_from("<xBIB", rest)
            return 0
        if command not in _FIELDS or self._protocol < _SINCE_PROTOCOL.get(command, 0):
            return errno.ENOEXEC
        fields = struct.unpack_from("<" + _FIELDS[command], rest)
        if not math.isfinite(sum(fields)):
            return errno.ENOEXEC
        if command != _STOP and not self._drone.supervisor.can_fly:
            return errno.EBUSY
        if mask and not mask & self._group:
            return 0
        if command in (_OLD_GO_TO, _OLD_START):  # as their successors, without the second flag
            command = _GO_TO if command == _OLD_GO_TO else _START
            fields = (fields[0], False, *fields[1:])
        return self._move(command, *fields)

    def _move(self, command: int, *fields: float) -> int:
        planner = self._planner
        if command == _STOP:
            planner.stop()
        elif command == _GO_TO:
            relative, linear, x, y, z, yaw, seconds = fields
            planner.go_to((x, y, z, yaw), seconds, relative=bool(relative), linear=bool(linear))
        elif command == _SPIRAL:
            sideways, clockwise, angle, first, last, climb, seconds = fields
            shape = planner.point, angle, (first, last), climb, seconds
            planner.fly(
                trajectories.spiral(*shape, sideways=bool(sideways), clockwise=bool(clockwise))
            )
        elif command == _START:
            return self._start(*fields)
        else:
            return self._vertically(command, *fields)
        return 0

    def _vertically(self, command: int, height: float, *fields: float) -> int:
        planner, rises = self._planner, command in (_TAKE_OFF, _TAKE_OFF_BY_SPEED)
        yaw, keeps_yaw, seconds = fields[-3:]
        if command in (_TAKE_OFF_BY_SPEED, _LAND_BY_SPEED):
            if fields[0]:
                height = planner.point[2] + (height if rises else -height)
            speed = seconds if seconds > 0 else _DEFAULT_SPEED
            seconds = abs(height - planner.point[2]) / speed
        move = planner.take_off if rises else planner.land
        return int(not move(height, None if keeps_yaw else yaw, seconds))

    def _start(self, *fields: float) -> int:
        from_here, from_this_yaw, backwards, number, time_scale = fields
        if int(number) not in self._defined:
            return 0
        is_compressed, offset, count = self._defined[int(number)]
        memory = bytes(self._memory[offset:])
        if is_compressed:
            pieces = trajectories.compressed_pieces(memory)
        else:
            pieces = trajectories.plain_pieces(memory, count)
        if not pieces or time_scale <= 0 or (is_compressed and (backwards or time_scale != 1)):
            return errno.ENOEXEC
        self._planner.fly(
            trajectories.Course(pieces, time_scale, bool(backwards)),
            from_here=bool(from_here),
            from_this_yaw=bool(from_this_yaw) and not is_compressed,
        )
        return 0
