"""The limits of Bitcraze's bootloader."""

import random
import struct

import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.deck import SimulatedDeck
from deckpilot.gap8.image import check_bootloader_limits

L2, FC_RAM = 0x1C000000, 0x1B000000
CODE = (L2, 0x100)


def image(*segments, entry=L2 + 0x80):
    table, offset = b"", 1024
    for address, size in segments:
        table += struct.pack("<4I", offset, address, size, 1)
        offset += size
    return (struct.pack("<4I", offset, len(segments), entry, L2) + table).ljust(offset, b"\0")


def test_the_largest_image_passes():
    small = [(FC_RAM + 8 * index, 4) for index in range(14)]
    assert not check_bootloader_limits(image((L2, 0x5FFFC), (FC_RAM + 0x1000, 0xFFC), *small))


REFUSED = {
    "too few": b"",
    "multiple of 4": image(CODE) + b"\0",
    "0 segments": image(),
    "17 segments": image(*[CODE] * 17),
    "4,294,967,295 segments": b"\xff" * 2048,
    "header says": image(CODE)[:-4],
    "does not hold": struct.pack("<I", 1024) + image(CODE)[4:-4],
    "below 0x1c060000": image((L2, 0x60000)),
    "below 0x1b002000": image(CODE, (FC_RAM, 0x2000)),
    "neither L2": image(CODE, (0x10000000, 4)),
    "vector table": image((L2, 0x90)),
    "starts at 0x1c000100": image(CODE, entry=L2 + 0x100),
    "starts at 0x1c000081": image(CODE, entry=L2 + 0x81),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_each_limit_is_named_and_stops_the_boot(cause):
    for take in (check_bootloader_limits, SimulatedDeck):
        with pytest.raises(DeckpilotError, match=cause):
            take(REFUSED[cause])


def test_a_damaged_header_is_refused_in_one_line_or_loads():
    rng, messages = random.Random(0), []
    for _ in range(1500):
        damaged = bytearray(image(CODE, (FC_RAM, 64)))
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(48)] = rng.choice([0, 0xFF, 0x1B, 0x1C, rng.randrange(256)])
        try:
            SimulatedDeck(bytes(damaged[: rng.choice([None, None, rng.randrange(1400)])]))
        except DeckpilotError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 1500
    assert all(text.startswith("the flash image") and "\n" not in text for text in messages)
