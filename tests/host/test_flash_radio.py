"""Unmodified cflib against a mock drone."""

import multiprocessing
import random
import tempfile

import pytest
from flash_drone import URI

from deckpilot.errors import DeckpilotError
from deckpilot.host.flash import radio as flash_radio

IMAGE = random.Random(0).randbytes(4800)


def write():
    return flash_radio.write_image(IMAGE, URI, lambda percent, doing: None)


def test_every_byte_arrives_and_the_console_comes_back(drone):
    flash = drone(console="SYS: a line that is longer than one packet\n\xff")
    percents = []
    console = flash_radio.write_image(IMAGE, URI, lambda percent, _: percents.append(percent))
    assert flash.read_bytes() == IMAGE
    assert console == "SYS: a line that is longer than one packet\n\ufffd"
    assert percents == sorted(percents)
    assert set(percents) == set(range(101))


@pytest.mark.parametrize(
    ("takes_bytes", "message"),
    [
        (144, r"at 3% \(stalled.*Rev D"),
        (2400, r"at 50% \(stalled.*incomplete"),
        (4796, r"at 99% \(stalled.*did not confirm the end"),
    ],
)
def test_a_stall_ends_with_a_hint_and_leaves_nothing_behind(
    drone, monkeypatch, tmp_path, takes_bytes, message
):
    drone(takes_bytes=takes_bytes)
    monkeypatch.setattr(flash_radio, "WRITE_LIMIT_S", 1.0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(DeckpilotError, match=message):
        write()
    assert not multiprocessing.active_children()
    assert not list(tmp_path.glob("deckpilot-flash-*"))


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"no_deck": True}, "reports no AI-deck, so nothing was written"),
        ({"no_upgrade": True}, "no way to update its AI-deck, so nothing was written"),
        ({"takes_bytes": 2400, "status_after": 5}, r"at 50% \(Failed to update"),
        ({"no_radio": True}, r"connecting \(.*Cannot find a Crazyradio Dongle\)"),
        ({"protocol": 5}, r"too old.*2023\.06"),
    ],
)
def test_it_fails_when_no_deck_took_the_image(drone, traits, message):
    flash = drone(**traits)
    with pytest.raises(DeckpilotError, match=message) as error:
        write()
    assert "\n" not in str(error.value)
    assert not flash.exists()


def test_cflibs_messages_may_be_reworded(drone):
    flash = drone(reworded=True)
    write()
    assert flash.read_bytes() == IMAGE


def test_a_silent_drone_is_not_waited_for(drone, monkeypatch):
    def hurry_once_started(percent, doing):
        if doing == "connecting":
            monkeypatch.setattr(flash_radio, "STEP_LIMIT_S", 0.5)

    with pytest.raises(DeckpilotError, match=r"connecting \(stalled"):
        flash_radio.write_image(IMAGE, URI.replace("/42/", "/43/"), hurry_once_started)
