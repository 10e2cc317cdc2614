"""A flash image whose network streams its weights, and keeps maps in the HyperRAM."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from deckpilot.choices import Camera, View
from deckpilot.codegen.build import BuildOptions
from deckpilot.codegen.manifest import WEIGHTS_FILE, Manifest
from deckpilot.data.model_input import network_input
from deckpilot.errors import DeckpilotError
from deckpilot.firmware import budget, wifi
from deckpilot.firmware.build import DECKS_NETWORK_FOLDER, DRIVERS_FOLDER, IMAGE_FILE, build
from deckpilot.firmware.messages import Prediction, Stage, Status, StatusRequest, Trait
from deckpilot.firmware.simulated import RunningImage
from deckpilot.gap8.image import BLOCK_BYTES, loaded_part
from deckpilot.gap8.toolchain import compile_program
from deckpilot.host import flash
from deckpilot.host.deck import Deck
from front_end import no_states
from image_rig import Rig
from networks import conv, random_network

FRAME = np.random.default_rng(0).integers(0, 256, (162, 162), np.uint8)


def whole_view(shape, layers):
    network = random_network(shape, layers, outputs=5)
    return replace(network, signature=replace(network.signature, view=View.WHOLE))


def expected(network):
    seen = network_input(FRAME[None], network.signature.image_shape[1:], View.WHOLE)[None]
    return network.run(seen, no_states(seen))[0]


def running(folder, **options):
    image = RunningImage(folder, **options)
    image.deck.scene = lambda _: FRAME
    return image


@pytest.fixture(scope="module")
def network():
    return whole_view((1, 64, 64), [conv(16, 3, 1, 1), conv(64, 4, 8, 0), conv(96, 3, 4, 1)])


@pytest.fixture(scope="module")
def built(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deckpilot.firmware.config._PATIENCE_US", 20_000)
        assert build(network, folder, BuildOptions(l1_limit=24_000, l2_limit=66_000))[1] is None
    return folder


def test_the_weights_ride_behind_the_program(built):
    image, weights = (built / IMAGE_FILE).read_bytes(), (built / WEIGHTS_FILE).read_bytes()
    assert image.endswith(weights)
    assert (len(image) - len(weights)) % BLOCK_BYTES == 0
    assert len(loaded_part(image)) <= len(image) - len(weights)
    assert "RAM" in {stage.output_memory for stage in Manifest.load(built).stages}
    assert (built / DRIVERS_FOLDER / "pmsis_external.c").exists()
    assert "NETWORK_IMAGE_OFFSET" in (built / "network.h").read_text()


@pytest.mark.parametrize("on_wifi", [True, False])
def test_a_host_gets_the_networks_outputs_and_its_attitude_gets_through(network, built, on_wifi):
    rig, predictions = Rig(running(built, wifi=on_wifi)), []
    deck, end = Deck(rig, rig.now), rig.now() + 0.3
    while rig.now() < end:
        state = rig.next_state(0)
        deck.send_attitude(state.pitch, state.roll)
        predictions += deck.poll()
    assert len(predictions) >= (15 if on_wifi else 5)
    for prediction in predictions[1:]:
        np.testing.assert_allclose(prediction.outputs, expected(network), 1e-6)
        assert prediction.attitude_age_us <= 10_000
    assert deck.output_names


@pytest.mark.parametrize("harm", ["cut", "missing", "one bit"])
def test_damaged_weights_never_give_predictions_and_show_in_doctor(
    built, tmp_path, monkeypatch, harm
):
    folder = shutil.copytree(built, tmp_path / "build")
    image = (built / IMAGE_FILE).read_bytes()
    flipped = image[:-9] + bytes([image[-9] ^ 4]) + image[-8:]
    harmed = {"cut": image[:-2048], "missing": loaded_part(image), "one bit": flipped}
    (folder / IMAGE_FILE).write_bytes(harmed[harm])
    with pytest.raises(DeckpilotError, match=f"does not end with {WEIGHTS_FILE}"):
        flash.read_image(folder)

    rig = Rig(running(folder, wifi=False), boots=False)
    rig.image.run(0.15)
    rig.send(StatusRequest(1))
    messages = [message for _, message in rig.image.run(0.2)]
    [status] = (message for message in messages if isinstance(message, Status))
    assert status.traits & Trait.DAMAGED_WEIGHTS
    assert status.stages & (Stage.CAMERA | Stage.SELF_TEST) == Stage.CAMERA
    assert not any(isinstance(message, Prediction) for message in messages)
    check = rig.deck_checks(monkeypatch)["bring-up"]
    assert (check.verdict, "interrupted write" in check.finding) == ("failed", True)


def test_a_bus_that_hangs_is_reported_even_on_the_uart(built):
    image = running(built, wifi=False)
    image.boot()
    image.deck.hang_hyperbus(True)
    image.run(0.15)
    image.send(StatusRequest(1))
    messages = [message for _, message in image.run(0.05)]
    [status] = (message for message in messages if isinstance(message, Status))
    assert not status.stages & Stage.CLUSTER


def test_weights_that_look_like_the_wifi_settings_stay_as_they_are(built):
    image = (built / IMAGE_FILE).read_bytes() + wifi.MARKER + bytes(200)
    patched, program = wifi.with_wifi(image, wifi.Wifi(True, "net", "password")), loaded_part(image)
    assert patched != image
    assert patched[len(program) :] == image[len(program) :]


def test_a_build_recovers_from_estimates_that_were_too_low(tmp_path, monkeypatch):
    network = whole_view((1, 4, 4), [conv(1000, 4, 1, 0), conv(360, 1, 1, 0)])
    monkeypatch.setattr(budget, "_LOADED_BYTES", -20_000)
    share = budget.Budget.of(network, Camera.GREY, BuildOptions()).share()
    assert share.plan.l2.are_loaded
    assert build(network, tmp_path)[1] is None
    assert (tmp_path / DECKS_NETWORK_FOLDER / WEIGHTS_FILE).exists()
    assert Stage(running(tmp_path).boot().stages) == ~Stage(0)
    # Alone it fits L2, so an application of the user's needs only the three sources.
    sources = "bench.c", "network.c", "network_weights.c", "network_kernels.S"
    compile_program([tmp_path / name for name in sources], tmp_path / "own.elf")
    assert "NETWORK_IS_EXTERNAL 0" in (tmp_path / "network.h").read_text()
    assert not (tmp_path / DRIVERS_FOLDER).exists()
