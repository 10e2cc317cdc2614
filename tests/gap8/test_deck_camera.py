"""The Himax, and the GAP8's I2C, PWM and camera interface in front of it."""

import numpy as np
import pytest
from deck_programs import Scenes, shown

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.simulator import SimulatorFault

WHOLE = "capture(162 * 162, 5 << 8);"
SCENES = {
    "identity": "R(GATES) |= 1 << 5; show(get(1)); camera_clock(); show(get(0)); show(get(1));"
    "put(0x0205, 0x20); show(get(0x0205)); put(0x0103, 0); show(get(0x0205));",
    "upright": f"configure(); stream(); {WHOLE}",
    "turned": f"configure(); put(0x0101, 0); stream(); {WHOLE}",
    "mirrored": f"configure(); put(0x0101, 2); stream(); {WHOLE}",
    "shifted": f"configure(); put(0x1012, 7); stream(); {WHOLE}",
    "swapped": "configure(); stream(); capture(162 * 162, 4 << 8);",
    "cropped": "configure(); stream(); R(CPI + 0x24) = 3 << 16 | 1; R(CPI + 0x28) = 6 << 16 | 5;"
    "R(CPI + 0x2C) = 80 << 16; capture(40, 5 << 8 | 1 << 7);",
    "window": "configure(); put(0x3010, 1); stream(); capture(162 * 122, 5 << 8);",
    "unbinned": "configure(); put(0x0383, 1); put(0x0387, 1); put(0x0390, 0); put16(0x0340, 344);"
    "put16(0x0342, 376); stream(); capture(324 * 324, 5 << 8);",
    "late_enable": f"configure(); stream(); pause(5000); {WHOLE}",
    "late_buffer": f"configure(); stream(); R(CPI + 0x20) = 1u << 31 | 5 << 8;pause(5000); {WHOLE}",
    "commit": "configure(); stream(); put16(0x0202, 1000); pause(35000); led(1); put(0x0104, 1);",
    "halved": "configure(); put(0x3060, 0x0A); stream();",
    "standby": "configure(); stream(); pause(5000); put(0x0100, 0);",
    "uncommitted": "configure(); put(0x0100, 1);",
    "unstarted": "configure(); put(0x0104, 1);",
    "clock_stopped": "configure(); stream(); R(PWM) = 2;",
    "clock_gated": "configure(); stream(); R(PWM + 0x104) = 0;",
    "clock_pad": "R(PADS + 4) |= 1 << 14; configure(); stream();",
}
FAULTS = {
    "i2c_pad": ("R(PADS + 8) |= 1 << 22; configure();", "I2C used while pad 43"),
    "i2c_speed": ("i2c_divider = 20; configure();", "I2C clock"),
    "i2c_command": ("camera_clock(); out[0] = 0x33; queue(I2C + TX, out, 1, 0);", "command 0x33"),
    "pixel_pad": (f"R(PADS) |= 1 << 24; configure(); stream(); {WHOLE}", "pad 12"),
    "colour": ("camera_clock(); capture(4, 0);", "only raw bytes"),
    "byte_wide": ("camera_clock(); queue(CPI, buffer, 4, 0);", "16 bits"),
    "short_line": ("configure(); put16(0x0342, 214); stream();", "needs 170 of 215"),
    "short_frame": ("configure(); put16(0x0340, 169); stream();", "169 lines"),
    "half_binned": ("configure(); put(0x0390, 0); stream();", "binning 3, 3, 0"),
    "automatic": ("configure(); put(0x2100, 1); stream();", "auto-exposure"),
    "triggered": ("configure(); put(0x0100, 3);", "camera mode 3"),
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    statements = SCENES | {name: code for name, (code, _) in FAULTS.items()}
    return Scenes(tmp_path_factory.mktemp("camera"), statements)


class Noise:
    def __init__(self):
        self.exposures, self.pictures = [], []

    def __call__(self, exposure):
        random = np.random.default_rng(len(self.pictures))
        self.exposures.append(exposure)
        self.pictures.append(random.integers(0, 256, (exposure.rows, exposure.columns), np.uint8))
        return self.pictures[-1]


def test_the_sensor_answers_once_it_is_clocked_and_forgets_on_reset(scenes):
    assert shown(scenes.run("identity", 0.01)) == [0xFF, 0x01, 0xB0, 0x20, 0]


@pytest.mark.parametrize(
    ("name", "shape", "arrives"),
    [
        ("upright", (162, 162), lambda picture: picture),
        ("turned", (162, 162), lambda picture: picture[::-1, ::-1]),
        ("mirrored", (162, 162), lambda picture: picture[:, ::-1]),
        ("shifted", (162, 162), lambda picture: np.insert(picture.ravel()[:-2], 0, [0, 0])),
        ("swapped", (162, 162), lambda picture: picture.reshape(-1, 2)[:, ::-1]),
        ("cropped", (162, 162), lambda picture: picture[3:7, 2:12]),
        ("window", (122, 162), lambda picture: picture),
        ("unbinned", (324, 324), lambda picture: picture),
    ],
)
def test_pixels_arrive_as_the_registers_say(scenes, name, shape, arrives):
    noise = Noise()
    deck = scenes.run(name, 0.07, noise)
    expected = arrives(noise.pictures[0]).tobytes()
    assert noise.pictures[0].shape == shape
    assert scenes.buffer(deck, len(expected)) == expected
    assert [frame.whole for frame in deck.frames[:2]] == [True, False]


def test_frames_keep_the_sensors_timing(scenes):
    noise, slow = Noise(), 50e6 / (1525 * 32_768)  # the true clock is below 50 MHz
    deck = scenes.run("upright", 0.04, noise)
    first, second, *_ = deck.frames
    assert (noise.exposures[0].seconds, noise.exposures[0].gain) == pytest.approx(
        (0.002 * slow, 2), 1e-4
    )
    assert first.time == noise.exposures[0].time
    assert second.time - first.time == pytest.approx(0.01 * slow, 1e-4)
    assert first.last_pixel_time - first.time == pytest.approx(81 * 50e-6 + 0.001, 1e-3)
    assert 0 < deck.led[0][0] - first.last_pixel_time < 5e-6
    halved = scenes.run("halved", 0.06).frames
    assert halved[1].time - halved[0].time == pytest.approx(0.02 * slow, 1e-4)


def test_an_interface_enabled_in_mid_frame_waits_for_the_next(scenes):
    noise = Noise()
    deck = scenes.run("late_enable", 0.03, noise)
    assert [frame.whole for frame in deck.frames] == [False, True]
    assert scenes.buffer(deck, 162 * 162) == noise.pictures[1].tobytes()


def test_a_buffer_given_in_mid_frame_gets_parts_of_two(scenes):
    noise = Noise()
    deck = scenes.run("late_buffer", 0.03, noise)
    assert [frame.whole for frame in deck.frames] == [False, False]
    assert (noise.pictures[0].tobytes() + noise.pictures[1].tobytes()).find(
        scenes.buffer(deck, 162 * 162)
    ) > 0


def test_exposure_changes_in_the_second_frame_after_its_commit(scenes):
    noise = Noise()
    deck = scenes.run("commit", 0.08, noise)
    lines = [round(exposure.seconds / 50e-6) for exposure in noise.exposures]
    assert deck.frames[2].last_pixel_time < deck.led[0][0] < deck.frames[3].last_pixel_time
    assert lines[:7] == [40] * 5 + [198] * 2


@pytest.mark.parametrize(
    "name", ["uncommitted", "unstarted", "clock_stopped", "clock_gated", "clock_pad"]
)
def test_no_frames_until_clocked_and_configured(scenes, name):
    assert scenes.run(name, 0.1).frames == []


def test_standby_lets_the_frame_finish(scenes):
    (frame,) = scenes.run("standby", 0.1).frames
    assert frame.last_pixel_time - frame.time == pytest.approx(0.00505, 1e-3)


def test_a_stall_cuts_the_frame_and_the_next_one_fills_the_rest(scenes):
    deck = scenes.run("upright", 0.008)
    deck.camera_stalled = True
    deck.run(0.1)
    assert ([frame.whole for frame in deck.frames], deck.led) == ([False], [])
    deck.camera_stalled = False
    deck.run(0.03)
    assert len(deck.frames) > 1
    assert len(deck.led) == 1
    assert not any(frame.whole for frame in deck.frames)


def test_a_scene_of_the_wrong_shape_is_refused(scenes):
    with pytest.raises(DeckpilotError, match=r"shape \(162, 162\)"):
        scenes.run("upright", 0.02, lambda _: np.zeros((160, 160), np.uint8))


@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_their_cause_and_stay(scenes, name):
    deck = scenes.run(name)
    for _ in range(2):
        with pytest.raises(SimulatorFault, match=FAULTS[name][1]):
            deck.run(0.02)
