import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from random import Random

import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.firmware import messages
from deckpilot.firmware.build import APP
from deckpilot.firmware.wifi import Wifi
from deckpilot.firmware.wire import SYNC, Decoder, c_header, encode


def sealed(version, number, payload):
    body = struct.pack("<BBBH", SYNC, version, number, len(payload)) + payload
    return body + struct.pack("<I", zlib.crc32(body))


def damaged_stream(count):
    """Sound messages among broken ones and noise, and the sound ones alone."""
    random, stream, sound = Random(0), bytearray(), []
    for index in range(count):
        message = random.choice(
            [
                messages.Attitude(index, random.getrandbits(32), SYNC, 0.25, -0.5),
                messages.SetCrop(1, index % 256),
                messages.Log(SYNC, random.randbytes(random.randrange(72))),
            ]
        )
        data = bytearray(encode(message))
        damage = random.randrange(8)
        if damage == 0:
            data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        elif damage == 1:
            del data[random.randrange(len(data) - 1) :]
        elif damage == 2:
            data = bytes(random.choices([SYNC, 1, 0, 5, 255], k=random.randrange(40)))
        elif damage == 3:
            data = sealed(2, 1, bytes(20))
        else:
            sound.append(message)
        stream += data
    return bytes(stream + bytes(1100)), sound


def test_the_layout_on_the_wire():
    assert encode(messages.SetCamera(90, 2, 0x1388)) == sealed(1, 3, b"\x5a\x02\x88\x13\x00\x00")


def test_damage_costs_only_the_message_that_it_touches():
    stream, sound = damaged_stream(5000)
    decoder = Decoder()
    found = [m for at in range(0, len(stream), 61) for m in decoder.feed(stream[at : at + 61])]
    assert found == sound
    assert decoder.other_version == 2


def test_unknown_types_and_wrong_lengths_are_skipped():
    stream = (
        sealed(1, 200, b"x") + sealed(1, 4, b"x") + sealed(1, 4, b"xyz") + sealed(1, 4, b"\1\2")
    )
    assert Decoder().feed(stream) == [messages.SetCrop(1, 2)]


def test_the_decks_parser_under_sanitisers(tmp_path):
    # zig brings no address sanitiser, so the system's compiler is used where there is one.
    compiler = [sys.executable, "-m", "ziglang", "cc", "-fsanitize=undefined"]
    if shutil.which("gcc"):
        compiler = ["gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    (tmp_path / "messages.h").write_text(c_header())
    sources = Path(__file__).with_name("wire_echo.c"), APP / "wire.c"
    flags = "-O1", "-Wall", "-Wextra", "-Werror", f"-I{tmp_path}", f"-I{APP}"
    subprocess.run([*compiler, *flags, *sources, "-o", tmp_path / "echo"], check=True)
    stream, sound = damaged_stream(40_000)
    stream = Random(1).randbytes(1 << 20) + stream
    done = subprocess.run([tmp_path / "echo"], input=stream, capture_output=True, check=True)
    assert done.stdout == b"".join(map(encode, sound))


@pytest.mark.parametrize(
    ("ssid", "key"), [("", "long enough"), ("lab", ""), ("lab", "x" * 49), ("a\0b", "long enough")]
)
def test_wifi_settings_that_the_esp32_would_mishandle_are_refused(ssid, key):
    with pytest.raises(DeckpilotError):
        Wifi(True, ssid, key)
