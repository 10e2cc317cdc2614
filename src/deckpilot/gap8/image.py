"""The flash image that the GAP8's boot ROM and Bitcraze's bootloader load."""

import struct
from collections.abc import Mapping

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.program import Program, Segment

BLOCK_BYTES = 1024
MAX_SEGMENTS = 16
_RECORD = struct.Struct("<4I")
_LOADABLE = ((chip.L2_BASE, chip.ROM_L2_LIMIT), (chip.FC_RAM_BASE, chip.ROM_FC_RAM_LIMIT))


def flash_image(program: Program, writes: Mapping[int, bytes] | None = None) -> bytes:
    """An image that loads the program's bytes, with `writes` (address to data) laid over them."""
    pieces = [(segment.address, segment.data) for segment in program.segments]
    pieces = [piece for piece in (*pieces, *(writes or {}).items()) if piece[1]]
    for address, data in pieces:
        if not any(start <= address <= limit - len(data) for start, limit in _LOADABLE):
            raise DeckpilotError(
                f"{program.path}: the boot ROM cannot load {len(data):,} bytes at {address:#010x}; "
                f"loaded data in L2 must end by {chip.ROM_L2_LIMIT:#010x}, so use a smaller model"
            )
    segments = _merge(pieces)
    if len(segments) > MAX_SEGMENTS:
        raise DeckpilotError(
            f"{program.path}: {len(segments)} separate areas to load, and an image holds "
            f"{MAX_SEGMENTS}; place them next to each other"
        )

    table, body = b"", b""
    for segment in segments:
        body += bytes(-len(body) % BLOCK_BYTES)
        blocks = -(-segment.size // BLOCK_BYTES)
        table += _RECORD.pack(BLOCK_BYTES + len(body), segment.address, segment.size, blocks)
        body += segment.data
    header = _RECORD.pack(BLOCK_BYTES + len(body), len(segments), program.entry, chip.L2_BASE)
    return (header + table).ljust(BLOCK_BYTES, b"\0") + body


def _merge(pieces: list[tuple[int, bytes]]) -> list[Segment]:
    """Whole-word segments that cover the pieces. Where pieces overlap, the later one wins."""
    spans: list[list[int]] = []
    for address, data in sorted(pieces):
        start, end = address & ~3, (address + len(data) + 3) & ~3
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])

    segments = []
    for start, end in spans:
        content = bytearray(end - start)
        for address, data in pieces:
            if start <= address < end:
                content[address - start : address - start + len(data)] = data
        segments.append(Segment(start, bytes(content), len(content)))
    return segments
