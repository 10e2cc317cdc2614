"""The flash image on the vendor's simulator, which models the UART and part of the camera."""

from dataclasses import replace

import gvsoc_deck
import numpy as np
import pytest

from deckpilot import geometry
from deckpilot.choices import Camera
from deckpilot.codegen.build import BuildOptions
from deckpilot.errors import DeckpilotError
from deckpilot.firmware import wire
from deckpilot.firmware.build import APP, IMAGE_FILE, PORTS, build
from deckpilot.firmware.messages import Log, Prediction, SetCrop, Stage, Status
from deckpilot.gap8.image import flash_image
from deckpilot.gap8.program import Program
from deckpilot.gap8.toolchain import compile_program
from deckpilot.graph.signature import POSE
from networks import conv, pool, random_network

pytestmark = pytest.mark.gvsoc

CROP_ROW = 11
# GVSoC does not show how far a DMA transfer is, so the port sees bytes only when its ring is full.
RING_BYTES = 512
FRAMES = np.random.default_rng(0).integers(0, 256, (2, *gvsoc_deck.CAMERA_SIZE), np.uint8)
# The camera model ignores binning, so the application's captures begin anywhere in its larger
# frames. A pattern that repeats within both widths then only shifts.
STRIPES = FRAMES[0, 0, :18]

# Captures frames of the model's own size, after pauses that end in the middle of frames.
CAPTURES = r"""
#include "board.h"
static _Alignas(4) uint8_t pixels[244 * 324];
static uint32_t line[2];
_Noreturn void deck_run(void) {
    board_start();
    board_uart_drive(true);
    for (uint32_t pause = 0;; pause += 700) {
        for (uint32_t start = board_micros(); board_micros() - start < pause;) board_wait(100);
        board_capture_begin(pixels, sizeof pixels);
        while (!board_capture_done()) board_wait(1000000);
        line[0] = 0, line[1] = '\n' << 24;
        for (uint32_t i = 0; i < sizeof pixels; i++) line[0] += (i + 1) * pixels[i];
        board_uart_begin(line, sizeof line);
        while (!board_uart_done()) board_wait(1000000);
    }
}
"""


@pytest.fixture(scope="module")
def network():
    network = random_network((1, *geometry.INPUT_SIZE), [conv(4, 5, 2), pool(), conv(4, 3, 2)])
    return replace(network, signature=replace(network.signature, outputs=POSE))


@pytest.fixture(scope="module")
def image(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deck") / "build"
    with pytest.MonkeyPatch.context() as patch:
        # The UART model cannot be spoken to before the chip has said that it listens.
        patch.setattr("deckpilot.firmware.config.UART_SPEAKS_UNASKED", True)
        assert build(network, folder)[1] is None
    return (folder / IMAGE_FILE).read_bytes()


@pytest.fixture(scope="module")
def heard(image):
    """What the deck says when it is given a crop once its camera works."""
    decoder, messages, stream = wire.Decoder(), [], bytearray()
    request = wire.encode(SetCrop(0, CROP_ROW)).rjust(RING_BYTES, b"\0")

    # The UART model can garble what the chip sends while it is being sent something.
    def answer(data):
        was_ready = b"camera ok" in stream
        stream.extend(data)
        messages.extend(decoder.feed(data))
        if len(with_our_crop(messages)) >= 4:
            return None
        return request if b"camera ok" in stream and not was_ready else b""

    gvsoc_deck.talk_on_gvsoc(
        image, [np.resize(STRIPES, gvsoc_deck.CAMERA_SIZE)], answer, timeout_s=120
    )
    return messages


def with_our_crop(messages):
    return [m for m in messages if isinstance(m, Prediction) and m.crop_row == CROP_ROW]


def test_the_self_test_passes(heard):
    lines = [message.rest.decode().strip() for message in heard if isinstance(message, Log)]
    assert lines[1:4] == [f"deckpilot: {stage} ok" for stage in ("clocks", "cluster", "self-test")]


def test_a_colour_image_that_streams_passes_its_self_test(tmp_path, monkeypatch):
    monkeypatch.setattr("deckpilot.firmware.config.UART_SPEAKS_UNASKED", True)
    layers = [conv(16, 3, 1, 1), conv(64, 4, 8, 0), conv(96, 3, 4, 1)]
    options = BuildOptions(l1_limit=24_000, l2_limit=80_000)
    manifest, _ = build(random_network((3, 64, 64), layers), tmp_path, options, Camera.COLOUR)
    assert "RAM" in {stage.output_memory for stage in manifest.stages}
    stream = bytearray()

    def answer(data):
        stream.extend(data)
        return None if b"self-test ok" in stream or b"FAILED" in stream else b""

    frame = np.resize(STRIPES, gvsoc_deck.CAMERA_SIZE)
    gvsoc_deck.talk_on_gvsoc((tmp_path / IMAGE_FILE).read_bytes(), [frame], answer, 120)
    assert b"self-test ok" in stream


def test_a_setting_sent_on_the_uart_is_answered(heard):
    status = next(message for message in heard if isinstance(message, Status))
    assert status.stages == Stage.CLOCKS | Stage.CLUSTER | Stage.SELF_TEST | Stage.CAMERA
    assert (status.crop_row, status.camera_restarts, status.bad_messages) == (CROP_ROW, 0, 0)


def as_shown(pixels):
    return pixels if gvsoc_deck.camera_shows_frames() else np.zeros_like(pixels)


def test_predictions_are_the_references_for_what_the_camera_sent(heard, network):
    frames = [
        np.resize(np.roll(STRIPES, shift), geometry.BINNED_SIZES[0])
        for shift in range(0, len(STRIPES), 2)
    ]
    stages = geometry.reductions(as_shown(np.stack(frames)), CROP_ROW)
    crops = next(stage for stage in stages if stage.shape[1:] == geometry.INPUT_SIZE)
    expected = network.run(crops[:, None], np.zeros((len(crops), 0), np.float32))
    for prediction in with_our_crop(heard):
        assert prediction.outputs.tolist() in expected.tolist()


def test_a_capture_starts_with_the_first_pixel_of_a_frame(tmp_path):
    if not gvsoc_deck.camera_shows_frames():
        pytest.skip("GVSoC's camera model was built without GraphicsMagick")
    (tmp_path / "captures.c").write_text(CAPTURES)
    sources = [tmp_path / "captures.c", *sorted((PORTS / "bare").glob("*.c"))]
    compile_program(sources, tmp_path / "captures.elf", [APP])
    stream = bytearray()

    def answer(data):
        stream.extend(data)
        return None if len(stream) >= 8 * 8 else b""

    gvsoc_deck.talk_on_gvsoc(
        flash_image(Program.load(tmp_path / "captures.elf")), FRAMES, answer, 120
    )
    sums = FRAMES.reshape(len(FRAMES), -1) @ np.arange(1, FRAMES[0].size + 1) % 2**32
    assert set(np.frombuffer(stream[: 8 * 8], "<u4")[::2]) == set(sums)


def test_a_run_is_timed_out_and_has_no_part_that_opens_a_socket(image, monkeypatch):
    configs, configure = [], gvsoc_deck.deck_config
    monkeypatch.setattr(
        gvsoc_deck, "deck_config", lambda board: configs.append(configure(board)) or configs[0]
    )
    with pytest.raises(DeckpilotError, match="did not end within"):
        gvsoc_deck.talk_on_gvsoc(image, FRAMES, lambda data: b"", timeout_s=0.1)
    board = configs[0]["system_tree"]["board"]
    assert board["tb_comps"] == ["camera", "uart"]
    assert not {"wifi", "jtag_proxy"} & set(board)
    assert not board["uart"]["telnet"]
    assert not configs[0]["gvsoc"]["proxy"]["enabled"]
