"""The sockets and serial ports under the links, against peers that misbehave."""

import os
import select
import socket
import threading

import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Attitude, Log, SetStream, StatusRequest
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import Function, Packet, Target, take_frame
from deckpilot.host.links import Links, streams
from deckpilot.host.links import deck as deck_link
from deckpilot.host.links.addresses import endpoint, serial_port
from live_sim import listening, until

RADIO = "radio://0/80/2M/E7E7E7E701"  # never opened: only the deck's link is used


@pytest.fixture
def wired():
    """A deck's link, the peer's end of it, and the listener."""
    with listening() as (listener, address), Links(RADIO, address) as links:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        deck = links.deck
        with listener.accept()[0] as peer:
            peer.settimeout(30)
            yield deck, peer, listener


def from_deck(message, function=Function.APP):
    return Packet(Target.GAP8, Target.HOST, function, encode(message)).frame()


def packets(peer):
    stream = bytearray()
    while True:
        while packet := take_frame(stream):
            yield packet
        data = peer.recv(4096)
        assert data
        stream += data


def messages_until(peer, last):
    messages = []
    for packet in packets(peer):
        assert (packet.destination, packet.function) == (Target.GAP8, Function.APP)
        messages += Decoder().feed(packet.data)
        if messages[-1] == last:
            return messages


def test_small_packets_are_not_held_back(wired):
    assert wired[0].stream._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_decks_own_socket_never_takes_crtp_from_the_radio(wired):
    deck, peer, _ = wired
    deck.send(StatusRequest(1))
    assert messages_until(peer, StatusRequest(1)) == [StatusRequest(1)]


def test_packets_are_kept_before_the_first_receive_but_not_without_limit(wired):
    deck, peer, _ = wired
    count = deck_link._INBOX_MESSAGES + 100
    peer.sendall(b"".join(from_deck(StatusRequest(token)) for token in range(count)))
    until(lambda: deck._inbox and deck._inbox[-1].token == count - 1)
    assert [message.token for message in deck.receive()] == list(range(100, count))


def test_an_unknown_function_is_skipped_in_silence(wired, capfd):
    deck, peer, _ = wired
    peer.sendall(from_deck(Log(0, b"other"), function=6) + from_deck(Log(0, b"ours")))
    assert until(deck.receive) == [Log(0, b"ours")]
    assert capfd.readouterr() == ("", "")


def test_a_stalled_peer_gets_whole_frames_and_little_old_attitude(wired):
    deck, peer, _ = wired

    def send(clock):
        for number in range(1000):
            deck.send(Attitude(clock, number, 0, 0, 0))
            threading.Event().wait(1e-4)

    threads = [threading.Thread(target=send, args=(clock,)) for clock in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    deck.send(SetStream(3))
    *attitudes, _ = messages_until(peer, SetStream(3))
    assert attitudes[-1].sent_us == 999
    assert len(attitudes) < 500  # what the two ends' buffers hold


@pytest.mark.parametrize("fault", ["closed", "garbage", "silent"])
def test_it_reconnects(wired, fault, monkeypatch):
    deck, peer, listener = wired
    if fault == "closed":
        peer.close()
    elif fault == "garbage":
        peer.sendall(b"HTTP/1.1 400\r\n")
    else:
        monkeypatch.setattr(streams, "SILENCE_SECONDS", 0.1)
        deck.send(StatusRequest(0))
    with listener.accept()[0] as second:
        second.sendall(from_deck(Log(0, b"back")))
        assert until(deck.receive) == [Log(0, b"back")]


def test_the_serial_link_carries_bare_messages():
    master, slave = os.openpty()
    with Links(RADIO, os.ttyname(slave)) as links:
        links.deck.send(Attitude(1, 2, 3, 0.5, -0.25))
        decoder = Decoder()
        heard = until(lambda: select.select([master], [], [], 0)[0] and os.read(master, 99))
        assert decoder.feed(heard) == [Attitude(1, 2, 3, 0.5, -0.25)]
        os.write(master, b"noise" + encode(Log(1, b"a\r\nb\x03\x11")))
        assert until(links.deck.receive) == [Log(1, b"a\r\nb\x03\x11")]
        os.close(master)  # unplugged
        links.deck.send(StatusRequest(0))
        assert links.deck.receive() == []
    os.close(slave)


def test_a_missing_serial_port_is_named(tmp_path):
    with pytest.raises(DeckpilotError, match=r"ttyNone.*check the cable"):
        Links(RADIO, f"serial://{tmp_path}/ttyNone").deck.receive()


def test_addresses_as_users_type_them():
    assert endpoint("deck.local") == ("deck.local", 5000)
    assert endpoint("tcp://127.0.0.1:80/") == endpoint("127.0.0.1:80") == ("127.0.0.1", 80)
    assert [serial_port(a) for a in ("COM3", "serial://COM3", "deck")] == ["COM3", "COM3", None]


@pytest.mark.parametrize(
    ("uri", "deck", "words"),
    [
        (RADIO, None, "--deck"),
        (RADIO, "", "not an address"),
        (RADIO, "127.0.0.1:99999", "not an address"),
        ("tcp://", None, "not an address"),
        ("radio://0/80", "127.0.0.1", "not a drone's address"),
        ("127.0.0.1", None, "not a drone's address"),
    ],
)
def test_there_is_no_default_address(uri, deck, words):
    with pytest.raises(DeckpilotError, match=words):
        Links(uri, deck)
