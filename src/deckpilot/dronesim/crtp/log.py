"""CRTP's log port: blocks of variables that a client defines, and their packets."""

import errno
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from deckpilot.dronesim.crtp.tables import Variable

TYPES = {"B": 1, "H": 2, "I": 3, "b": 4, "h": 5, "i": 6, "f": 7, "e": 8}
_CODES = {number: code for code, number in TYPES.items()}
_DELETE, _START, _STOP, _RESET, _CREATE, _APPEND = 2, 3, 4, 5, 6, 7
_BLOCK_BYTES, _BLOCKS = 26, 16


@dataclass
class _Block:
    variables: list[tuple[str, Variable]] = field(
        default_factory=list
    )  # each in the type asked for
    period: float = 0.0
    due: float = math.inf


class LogBlocks:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.blocks: dict[int, _Block] = {}

    def control(self, request: bytes, now: float) -> bytes:
        command, number = request.ljust(2, b"\0")[:2]
        return bytes([command, number, self._obey(command, number, request[2:], now)])

    def due(self, now: float) -> Iterator[bytes]:
        stamp = (round(now * 1000) % 2**24).to_bytes(3, "little")
        for number, block in self.blocks.items():
            if now >= block.due - 1e-6:
                block.due = max(block.due + block.period, now)
                values = (_packed(code, variable.read()) for code, variable in block.variables)
                yield bytes([number]) + stamp + b"".join(values)

    def _obey(self, command: int, number: int, rest: bytes, now: float) -> int:
        if command == _RESET:
            self.blocks.clear()
            return 0
        if command == _CREATE:
            if number in self.blocks:
                return errno.EEXIST
            if len(self.blocks) == _BLOCKS:
                return errno.ENOMEM
            self.blocks[number] = _Block()
        if not (block := self.blocks.get(number)):
            return errno.ENOENT
        if command in (_CREATE, _APPEND):
            return self._append(block, rest)
        if command == _START and rest:
            block.period, block.due = rest[0] / 100, now
        elif command == _STOP:
            block.due = math.inf
        elif command == _DELETE:
            del self.blocks[number]
        else:
            return errno.ENOEXEC
        return 0

    def _append(self, block: _Block, entries: bytes) -> int:
        for types, index in struct.iter_unpack("<BH", entries[: len(entries) // 3 * 3]):
            if index >= len(self.variables) or not (code := _CODES.get(types & 15)):
                return errno.ENOENT
            if struct.calcsize("<" + code + "".join(c for c, _ in block.variables)) > _BLOCK_BYTES:
                return errno.E2BIG
            block.variables.append((code, self.variables[index]))
        return 0


def _packed(code: str, value: float) -> bytes:
    """Converted as C does, so a value that does not fit wraps."""
    with np.errstate(over="ignore"):
        return np.array(value if code in "fe" else int(value)).astype("<" + code).tobytes()
