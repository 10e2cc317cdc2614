"""CPX, and the ESP32 behind the simulated deck's SPI link."""

import random
import struct

import pytest
from deck_programs import Scenes, shown

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.cpx import MAX_PAYLOAD, CpxError, Function, Packet, Target, take_frame
from deckpilot.gap8.deck import WifiMode
from deckpilot.gap8.simulator import SimulatorFault

SCENES = {
    "listen": "access_point(); listen();",
    "station": r'WIFI("\x10" "lab"); WIFI("\x11" "key"); WIFI("\x20\x00"); listen();',
    "short_key": r'WIFI("\x10" "deck"); WIFI("\x11" "1234567"); WIFI("\x20\x01");',
    "open": r'WIFI("\x10" "deck"); WIFI("\x20\x01");',
    "nameless": r'WIFI("\x20\x01");',
    "talk": "access_point(); pause(10000); out[0] = 0; await(42); transfer(128);"
    "for (char i = 0; i < 30; i++) { send(3, 5, &i, 1); show(i); }",
    "to_stm32": 'led(1); send(1, 2, (char *)out + 200, 100); send(1, 2, "", 0);send(3, 5, "x", 1);',
    "unasked": 'memcpy(out, "\\3\\0\\x61\\2x", 5); transfer(8);',
    "no_edge": "*(uint32_t *)out = 0; R(GPIO + 8) |= 8; await(42); transfer(8); pause(1000);"
    "show(R(GPIO + 4)); show(R(GPIO + 0x18)); show(R(GPIO + 0x18));",
    "unsampled": "R(GPIO + 0x1C) = 0; exchange(); show(1);",
    "request_pad": "R(PADS) &= ~(3 << 14); exchange(); show(1);",
    "ready_pad": "R(PADS + 4) &= ~(3 << 16); exchange(); show(1);",
}
FAULTS = {
    "fast": ("spi_settings = 3; exchange();", "SPI clock of 8328533"),
    "mode": ("spi_settings |= 1 << 8; exchange();", "in mode 0"),
    "pad": ("R(PADS) |= 1; exchange();", "SPI used while pad 0"),
    "unaligned": ("queue(SPI + TX, out + 2, 4, 0);", "not aligned to 4"),
    "select": ("*(uint32_t *)out = 1 << 28 | 1; queue(SPI + TX, out, 4, 0);", "chip select 1"),
    "command": ("*(uint32_t *)out = 15u << 28; queue(SPI + TX, out, 4, 0);", "SPI command"),
    "oversized": ("*(uint32_t *)out = 1023; exchange();", "begins ff 03"),
    "undersized": ("*(uint32_t *)out = 1; exchange();", "begins 01 00"),
    "twice": ("access_point(); access_point();", "second time"),
    "long_key": ("out[200] = 0x11; send(2, 4, (char *)out + 200, 50);", "key of 49 bytes"),
    "long_name": (rf'WIFI("\x10" "{"n" * 33}"); WIFI("\x20\x01");', "name of 33 bytes"),
    "reset": (r'send(2, 1, "\x10", 1);', "reset of the GAP8"),
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    statements = SCENES | {name: code for name, (code, _) in FAULTS.items()}
    return Scenes(tmp_path_factory.mktemp("link"), statements)


def to_gap8(source, data):
    return Packet(source, Target.GAP8, Function.APP, data)


def offered(deck):
    """The lengths of the frames that the GAP8 received, without the empty ones."""
    return [word & 0xFFFF for word in shown(deck) if word]


def test_a_frame_has_the_documented_bits():
    packet = Packet(Target.HOST, Target.GAP8, Function.APP, b"hi")
    assert packet.frame() == bytes([4, 0, 0b01_011_100, 5]) + b"hi"
    with pytest.raises(CpxError, match="1,020"):
        to_gap8(Target.HOST, bytes(MAX_PAYLOAD + 1))
    with pytest.raises(CpxError, match="function 64"):
        Packet(Target.HOST, Target.GAP8, 64, b"")


def test_frames_survive_any_split_of_the_stream():
    rng = random.Random(0)
    packets = [
        Packet(rng.randrange(8), rng.randrange(8), rng.randrange(64), rng.randbytes(n), n % 2 == 0)
        for n in (0, 1, MAX_PAYLOAD, *rng.choices(range(100), k=50))
    ]
    stream, taken = bytearray(), []
    for byte in b"".join(packet.frame() for packet in packets):
        stream.append(byte)
        if packet := take_frame(stream):
            taken.append(packet)
    assert (taken, stream) == (packets, b"")


def test_random_bytes_give_a_packet_a_wait_or_an_error():
    rng, outcomes = random.Random(1), set()
    for _ in range(3000):
        data = struct.pack("<H", rng.choice([0, 1, 2, 9, 1022, 1023])) + rng.randbytes(12)
        try:
            packet = take_frame(bytearray(data[: rng.randrange(15)]))
        except CpxError as error:
            packet = error
        outcomes.add(type(packet))
        assert not isinstance(packet, Packet) or data[4:].startswith(packet.data)
    assert outcomes == {Packet, CpxError, type(None)}


def test_an_access_point_reports_only_its_client(scenes):
    deck = scenes.run("listen", 0.01)
    assert (deck.wifi, deck.receive()) == ((WifiMode.ACCESS_POINT, "deck", "12345678"), [])
    deck.connect()
    with pytest.raises(DeckpilotError, match="one client"):
        deck.connect()
    deck.send(to_gap8(Target.HOST, b"hello"))
    deck.run(0.01)
    deck.disconnect()
    deck.run(0.01)
    assert offered(deck) == [4, 7, 4]
    assert scenes.buffer(deck, 6) == bytes([4, 0, 0x54, 4, 0x32, 0])
    assert [packet.data for _, packet in deck.receive()] == [b"\x32\1", b"\x32\0"]
    with pytest.raises(DeckpilotError, match="no Wi-Fi client"):
        deck.send(to_gap8(Target.HOST, b"hello"))


def test_a_station_reports_its_address(scenes):
    deck = scenes.run("station", 0.2)
    assert deck.wifi == (WifiMode.STATION, "lab", "key")
    assert scenes.buffer(deck, 5) == bytes([7, 0, 0x54, 4, 0x31])


def test_an_empty_key_opens_the_network(scenes):
    assert scenes.run("open", 0.01).wifi == (WifiMode.ACCESS_POINT, "deck", "")


@pytest.mark.parametrize("name", ["short_key", "nameless"])
def test_wifi_stays_off(scenes, name):
    deck = scenes.run(name, 0.01)
    assert deck.wifi is None
    with pytest.raises(DeckpilotError, match="not up"):
        deck.connect()


def test_a_stalled_link_backs_up_to_the_gap8_and_loses_nothing(scenes):
    deck = scenes.run("talk", 0.005)
    deck.connect()
    deck.receive()
    deck.link_stalled = True
    deck.run(3)
    # Wi-Fi's sender and its 2 slots, the router, 10 slots for SPI, and SPI's own task.
    assert (len(shown(deck)), deck.receive()) == (15, [])
    deck.link_stalled = False
    deck.run(0.1)
    times, packets = zip(*deck.receive(), strict=True)
    assert [packet.data for packet in packets] == [bytes([i]) for i in range(30)]
    assert times[14] < 0.02 < 3 < times[15]


def test_a_burst_arrives_in_order_and_ends_with_an_empty_frame(scenes):
    deck = scenes.run("listen", 0.01)
    for size in range(1, 31):
        deck.send(to_gap8(Target.STM32, bytes(size)))
    deck.send_raw_spi(b"\xff\xff\x5c\x05")
    deck.run(0.1)
    assert sorted(offered(deck)) == [*range(3, 33), 0xFFFF]
    assert [length for length in offered(deck) if length != 0xFFFF] == list(range(3, 33))
    assert shown(deck)[-1] == 0


def test_routing_splits_for_the_stm32_and_drops_what_has_no_taker(scenes):
    deck = scenes.run("to_stm32", 0.01)
    received = deck.receive()
    assert [(len(packet.data), packet.last) for _, packet in received] == [(98, False), (2, True)]
    assert 50e-6 < received[0][0] - deck.led[0][0] < 150e-6


def test_a_transfer_without_the_handshake_is_lost(scenes):
    assert scenes.run("unasked", 0.01).receive() == []


def test_the_esp32_needs_a_new_edge_for_each_transfer(scenes):
    assert shown(scenes.run("no_edge", 0.01)) == [0, 1 << 18, 0]


@pytest.mark.parametrize("name", ["unsampled", "request_pad", "ready_pad"])
def test_a_handshake_line_that_is_not_set_up_is_dead(scenes, name):
    assert shown(scenes.run(name, 0.01)) == []


def test_a_dead_esp32_offers_nothing_until_it_returns(scenes):
    deck = scenes.run("listen", 0.01)
    deck.esp32_dead = True
    deck.send(to_gap8(Target.STM32, b"x"))
    deck.run(1)
    assert offered(deck) == []
    deck.esp32_dead = False
    deck.run(0.01)
    assert offered(deck) == [3]


@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_their_cause_and_stay(scenes, name):
    deck = scenes.run(name)
    for _ in range(2):
        with pytest.raises(SimulatorFault, match=FAULTS[name][1]):
            deck.run(0.01)
