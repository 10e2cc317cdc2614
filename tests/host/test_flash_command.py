"""`deckpilot flash`, from a build folder to the mock drone."""

import json
import stat
import struct

import pytest
from flash_drone import URI

from commands import failure, run, run_json
from deckpilot.firmware.build import IMAGE_FILE
from deckpilot.firmware.wifi import MARKER, Wifi, build_id_of, with_wifi
from deckpilot.gap8.chip import L2_BASE
from deckpilot.host.flash import outlook, wifi_config


@pytest.fixture(autouse=True)
def key_file(drone, tmp_path, monkeypatch):
    path = tmp_path / "config" / "wifi.json"
    monkeypatch.setattr("platformdirs.user_config_path", lambda name: path.parent)
    monkeypatch.delenv("DECKPILOT_WIFI_KEY", raising=False)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The least that passes for a build: one segment, with the block of settings in it."""
    segment = (bytes(256) + MARKER + bytes(range(1, 9))).ljust(2048, b"\0")
    header = struct.pack("<8I", 32 + len(segment), 1, L2_BASE + 128, L2_BASE, 32, L2_BASE, 2048, 2)
    path = tmp_path_factory.mktemp("build")
    (path / IMAGE_FILE).write_bytes(header + segment)
    return path


@pytest.fixture
def image(folder):
    return (folder / IMAGE_FILE).read_bytes()


def console(*lines):
    return "SYS: started\n" + "".join(f"CPX: GAP8: deckpilot: {line}\n" for line in lines)


def healthy(image):
    return console(f"build {build_id_of(image)}", "self-test ok", "SPI FAILED: late", "SPI ok")


def test_the_key_reaches_the_deck_but_not_the_build_or_the_output(drone, folder, image, key_file):
    flash = drone(console=healthy(image))
    result = run_json("flash", folder, "--uri", URI)
    key = json.loads(key_file.read_text())["key"]
    assert flash.read_bytes() == with_wifi(image, Wifi(True, result["ssid"], key))
    assert result["build_id"] == build_id_of(image)
    assert key not in json.dumps(result)
    assert not any(key.encode() in path.read_bytes() for path in folder.rglob("*.*"))
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


def test_joining_takes_the_key_from_the_environment(drone, folder, image, key_file, monkeypatch):
    flash = drone(console=healthy(image))
    assert "DECKPILOT_WIFI_KEY" in failure("flash", folder, "--uri", URI, "--join", "lab")
    monkeypatch.setenv("DECKPILOT_WIFI_KEY", "the lab's key")
    assert "the lab's key" not in run("flash", folder, "--uri", URI, "--join", "lab")
    assert flash.read_bytes() == with_wifi(image, Wifi(False, "lab", "the lab's key"))
    assert not key_file.exists()


def test_without_wifi_the_image_goes_as_built(drone, folder, image):
    flash = drone(console=healthy(image))
    output = run("flash", folder, "--uri", URI, "--no-wifi")
    assert "Not verified" in output
    assert "2,080 of at most 66,846,720 bytes, in about 25 s." in output
    assert flash.read_bytes() == image


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "printed nothing"),
        (console("build {id}"), "last words were 'build"),
        (console("build 0123456789abcdef", "self-test ok"), "still runs build 0123456789abcdef"),
        (console("build {id}", "self-test ok", "camera FAILED"), "reports 'camera FAILED'"),
        ("CPX: GAP8: Binary application header doesn't seem ok, not exiting\n", "finds no image"),
    ],
)
def test_a_deck_that_does_not_start_the_build_is_a_failure(drone, folder, image, text, message):
    drone(console=text.format(id=build_id_of(image)))
    assert message in failure("flash", folder, "--uri", URI)


def test_the_key_outlives_a_failed_flash(drone, folder, key_file):
    drone(no_deck=True)
    assert "no AI-deck" in failure("flash", folder, "--uri", URI)
    key = json.loads(key_file.read_text())["key"]
    assert wifi_config.access_point(URI).key == key
    key_file.unlink()
    assert wifi_config.access_point(URI).key != key


def test_each_drone_has_a_network_name_of_its_own():
    ssid = wifi_config.access_point(URI).ssid
    assert wifi_config.access_point(URI.replace("//0/", "//1/")).ssid == ssid
    assert wifi_config.access_point(URI.replace("/42/", "/43/")).ssid != ssid


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2}', '{"version": 1, "key": ""}', '{"version": 1, "key": "a"}']
)
def test_an_unusable_key_file_is_named_and_kept(folder, key_file, text):
    key_file.parent.mkdir()
    key_file.write_text(text)
    assert str(key_file) in failure("flash", folder, "--uri", URI)
    assert key_file.read_text() == text


@pytest.mark.parametrize("uri", ["", "usb://0", "radio://0", "radio://0/126/2M", URI + "0"])
def test_only_a_whole_radio_address_is_taken(folder, uri):
    assert "not a radio address" in failure("flash", folder, "--uri", uri)


@pytest.mark.parametrize("length", [None, 0, -1, -1024])
def test_a_missing_or_cut_image_is_refused_first(drone, image, tmp_path, key_file, length):
    flash = drone()
    if length is not None:
        (tmp_path / IMAGE_FILE).write_bytes(image[:length])
    assert IMAGE_FILE in failure("flash", tmp_path, "--uri", URI)
    assert not flash.exists()
    assert not key_file.exists()


def test_a_large_image_comes_with_its_time_and_its_hazards(image, tmp_path):
    assert outlook(1_000_000).endswith("in about 3 minutes.")
    assert "12 minutes. Keep the drone on USB power. Above about 4,000,000" in outlook(4_300_000)
    with (tmp_path / IMAGE_FILE).open("wb") as file:
        file.write(image)
        file.truncate(64 << 20)
    assert "the 66,846,720 bytes that" in failure("flash", tmp_path, "--uri", URI)
