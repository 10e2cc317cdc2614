"""Messages as bytes: sync, version, type, payload length, payload, then a CRC-32 of all that."""

import inspect
import re
import struct
import zlib
from dataclasses import astuple, fields
from enum import Enum
from typing import get_args

from deckpilot.firmware.messages import TYPES, VERSION, Element, Flag, Message, Stage, Trait
from deckpilot.gap8.cpx import MAX_PAYLOAD

SYNC = 0xD7
_HEADER, _CHECK = struct.Struct("<BBBH"), struct.Struct("<I")
OVERHEAD = _HEADER.size + _CHECK.size
_NUMBERS = {kind: number for number, kind in TYPES.items()}
_C_TYPES = {"B": "uint8_t", "H": "uint16_t", "I": "uint32_t", "Q": "uint64_t", "f": "float"}


def _codes(kind: type[Message]) -> dict[str, str]:
    return {field.name: code for field in fields(kind) if (code := get_args(field.type)[1])}


_LAYOUTS = {kind: struct.Struct("<" + "".join(_codes(kind).values())) for kind in TYPES.values()}


def encode(message: Message) -> bytes:
    kind, values = type(message), astuple(message)
    fixed = len(_codes(kind))
    payload = _LAYOUTS[kind].pack(*values[:fixed]) + b"".join(values[fixed:])
    body = _HEADER.pack(SYNC, VERSION, _NUMBERS[kind], len(payload)) + payload
    return body + _CHECK.pack(zlib.crc32(body))


class Decoder:
    """Finds the messages in a stream of bytes, and skips whatever lies between them."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self.other_version: int | None = None  # seen in an otherwise sound message

    def feed(self, data: bytes) -> list[Message]:
        pending, messages = self._pending, list[Message]()
        pending += data
        while (start := pending.find(SYNC)) >= 0:
            del pending[:start]
            if len(pending) < _HEADER.size:
                return messages
            _, version, number, length = _HEADER.unpack_from(pending)
            end = _HEADER.size + length
            if length + OVERHEAD <= MAX_PAYLOAD:
                if len(pending) < end + _CHECK.size:
                    return messages
                if _CHECK.unpack_from(pending, end)[0] == zlib.crc32(pending[:end]):
                    messages += self._read(version, number, bytes(pending[_HEADER.size : end]))
                    del pending[: end + _CHECK.size]
                    continue
            del pending[:1]
        pending.clear()
        return messages

    def _read(self, version: int, number: int, payload: bytes) -> list[Message]:
        if version != VERSION:
            self.other_version = version
        if version != VERSION or number not in TYPES:
            return []
        kind, size = TYPES[number], _LAYOUTS[TYPES[number]].size
        rest = [payload[size:]] * (len(fields(kind)) - len(_codes(kind)))
        if len(payload) < size or (len(payload) > size and not rest):
            return []
        return [kind(*_LAYOUTS[kind].unpack_from(payload), *rest)]


def c_header() -> str:
    """The text of `messages.h`."""
    lines = [
        "/* The deck's messages. Generated from deckpilot.firmware.messages. */",
        "#ifndef MESSAGES_H\n#define MESSAGES_H\n\n#include <stdint.h>\n",
        f"#define MESSAGE_SYNC {SYNC:#x}\n#define MESSAGE_VERSION {VERSION}",
        f"#define MESSAGE_HEADER_BYTES {_HEADER.size}\n#define MESSAGE_OVERHEAD {OVERHEAD}\n",
        *map(_c_enum, (Stage, Trait, Element, Flag)),
    ]
    for number, kind in TYPES.items():
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()
        members = "".join(
            f"    {_C_TYPES[code]} {field};\n" for field, code in _codes(kind).items()
        )
        purpose = str(inspect.getdoc(kind)).replace("\n\n", "\n").replace("\n", "\n * ")
        lines.append(
            f"/* {purpose} */\n#define MESSAGE_{name.upper()} {number}\n"
            f"typedef struct __attribute__((packed)) {{\n{members}}} {name}_message_t;\n"
        )
    return "\n".join([*lines, "#endif\n"])


def _c_enum(flags: type[Enum]) -> str:
    members = "".join(
        f"    {flags.__name__.upper()}_{flag.name} = {flag.value},\n" for flag in flags
    )
    return f"/* {flags.__doc__} */\nenum {{\n{members}}};\n"
