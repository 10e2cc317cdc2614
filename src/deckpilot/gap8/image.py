"""The flash image that the GAP8's boot ROM and Bitcraze's bootloader load."""

import struct
from collections.abc import Mapping
from typing import NoReturn

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.program import Program, Segment

BLOCK_BYTES = 1024
MAX_IMAGE_BYTES = chip.FLASH_BYTES - chip.FLASH_IMAGE_OFFSET
_RECORD = struct.Struct("<4I")
_LOADABLE = ((chip.L2_BASE, chip.ROM_L2_LIMIT), (chip.FC_RAM_BASE, chip.ROM_FC_RAM_LIMIT))
_BELOW_BOOTLOADER = (
    ("L2", chip.L2_BASE, chip.L2_BYTES, chip.BOOTLOADER_L2_LIMIT),
    ("the FC's RAM", chip.FC_RAM_BASE, chip.FC_RAM_BYTES, chip.BOOTLOADER_FC_RAM_LIMIT),
)


def flash_image(
    program: Program, writes: Mapping[int, bytes] | None = None, appended: bytes = b""
) -> bytes:
    """An image that loads the program's bytes, with `writes` (address to data) laid over them.

    `appended` stays in flash. It follows the segments, at the next multiple of BLOCK_BYTES.
    """
    pieces = [(segment.address, segment.data) for segment in program.segments]
    pieces = [piece for piece in (*pieces, *(writes or {}).items()) if piece[1]]
    for address, data in pieces:
        if not any(start <= address <= limit - len(data) for start, limit in _LOADABLE):
            raise DeckpilotError(
                f"{program.path}: the boot ROM cannot load {len(data):,} bytes at {address:#010x}; "
                f"loaded data in L2 must end by {chip.ROM_L2_LIMIT:#010x}, so use a smaller model"
            )
    segments = _merge(pieces)
    if len(segments) > chip.MAX_SEGMENTS:
        raise DeckpilotError(
            f"{program.path}: {len(segments)} separate areas to load, and an image holds "
            f"{chip.MAX_SEGMENTS}; place them next to each other"
        )

    table, body = b"", b""
    for segment in segments:
        body += bytes(-len(body) % BLOCK_BYTES)
        blocks = -(-segment.size // BLOCK_BYTES)
        table += _RECORD.pack(BLOCK_BYTES + len(body), segment.address, segment.size, blocks)
        body += segment.data
    header = _RECORD.pack(BLOCK_BYTES + len(body), len(segments), program.entry, chip.L2_BASE)
    if appended:
        body += bytes(-len(body) % BLOCK_BYTES) + appended + bytes(-len(appended) % 4)
    return (header + table).ljust(BLOCK_BYTES, b"\0") + body


def loaded_part(image: bytes) -> bytes:
    """The image without what was appended to it."""
    return image[: int.from_bytes(image[:4], "little")]


def check_bootloader_limits(image: bytes) -> None:
    """Raise unless Bitcraze's bootloader can take this image and start it."""
    read_image(image)


def read_image(image: bytes) -> tuple[int, list[Segment]]:
    """The entry address and the segments of an image that is within the bootloader's limits."""
    if len(image) < _RECORD.size:
        _refuse(f"has {len(image)} bytes, too few for its header")
    if len(image) > MAX_IMAGE_BYTES:
        _refuse(f"has {len(image):,} bytes, and the flash holds {MAX_IMAGE_BYTES:,}")
    if len(image) % 4:
        _refuse(f"has {len(image):,} bytes, and the Crazyflie flashes only a multiple of 4")
    size, count, entry, _ = _RECORD.unpack_from(image)
    if not 1 <= count <= chip.MAX_SEGMENTS:
        _refuse(f"lists {count:,} segments, and the bootloader takes 1 to {chip.MAX_SEGMENTS}")
    table_end = _RECORD.size * (1 + count)
    if not table_end <= size <= len(image):
        _refuse(f"has {len(image):,} bytes, but its header says {size:,} with {count} segments")

    segments = []
    for offset, address, length, _ in _RECORD.iter_unpack(image[_RECORD.size : table_end]):
        _check_placement(address, length)
        if not table_end <= offset <= len(image) - length:
            _refuse(f"does not hold the {length:,} bytes of its segment at {address:#010x}")
        segments.append(Segment(address, image[offset : offset + length], length))
    loaded = any(0 <= entry - segment.address < segment.size for segment in segments)
    if entry % 2 or entry < chip.L2_BASE or not loaded:
        _refuse(f"starts at {entry:#010x}, where it loads no instruction into L2")
    return entry, segments


def _check_placement(address: int, length: int) -> None:
    if address == chip.L2_BASE and length < chip.BOOTLOADER_VECTOR_BYTES:
        _refuse(
            f"has {length} bytes at {address:#010x}, and the bootloader needs a vector table of "
            f"{chip.BOOTLOADER_VECTOR_BYTES} there"
        )
    for name, base, size, limit in _BELOW_BOOTLOADER:
        if base <= address < base + size:
            if address + length >= limit:
                _refuse(
                    f"loads {name} up to {address + length:#010x}, and must end below "
                    f"{limit:#010x}, where the bootloader runs",
                    "use a smaller model",
                )
            return
    _refuse(f"has a segment at {address:#010x}, which is in neither L2 nor the FC's RAM")


def _refuse(cause: str, remedy: str = "build it again with `deckpilot build`") -> NoReturn:
    raise DeckpilotError(f"the flash image {cause}; {remedy}")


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
