"""The flash image on the simulated deck. All times are simulated."""

import math
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image
from test_wire import sealed

from deckpilot import geometry
from deckpilot.choices import Camera
from deckpilot.evaluate.bench import Bench as NetworkBench
from deckpilot.evaluate.models import load_network
from deckpilot.evaluate.predict import Predictor
from deckpilot.firmware.build import build
from deckpilot.firmware.frames import FrameAssembler
from deckpilot.firmware.messages import (
    Attitude,
    Flag,
    FramePart,
    Log,
    Prediction,
    SetCamera,
    SetCrop,
    SetStream,
    Stage,
    Status,
    StatusRequest,
    Trait,
)
from deckpilot.firmware.simulated import RunningImage
from deckpilot.firmware.wifi import build_id_of
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.graph.onnx.file import load_onnx
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.signature import POSE
from deckpilot.graph.states import states_for
from deckpilot.scene.takes import TakeOptions, render_take
from deckpilot.train.frontnet import Architecture
from front_end import quantised_frontnet
from networks import conv, random_network

HOST_CLOCK = 2**32 - 700_000  # the host's clock wraps during the tests too


@cache
def rendered():
    return [np.pad(frame.image, 1, "edge") for frame in render_take(0, 0, TakeOptions())]


def true_pitch(time):
    return 0.3 * math.sin(5 * time)


class Bench:
    """A running image, with a host that sends its attitude 100 times a second."""

    def __init__(self, folder, wifi=True):
        self.image = RunningImage(folder, wifi=wifi)
        self.deck, self.shown = self.image.deck, {}
        self.deck.scene = self.show
        self.booted = self.image.boot()

    def show(self, exposure):
        self.shown[exposure.time] = rendered()[len(self.shown) % len(rendered())]
        return self.shown[exposure.time]

    def fly(self, seconds, *messages, attitude=True):
        for message in messages:
            self.image.send(message)
        received = []
        for _ in range(round(seconds * 100)):
            now = self.deck.time
            sent = (HOST_CLOCK + round(now * 1e6)) % 2**32
            sample = Attitude(7, sent, 4000, true_pitch(now - 0.004), 0.1)
            self.image.send(sample if attitude else StatusRequest(0))
            received += self.image.run(0.01)
        return received

    def predictions(self, seconds, *messages, **options):
        return [m for _, m in self.fly(seconds, *messages, **options) if isinstance(m, Prediction)]

    def status(self):
        received = self.fly(0.05, StatusRequest(99))
        return next(m for _, m in received if isinstance(m, Status) and m.token == 99)

    def exposure_of(self, prediction):
        """The simulator's time for the frame that the prediction says it saw."""
        return min(self.shown, key=lambda time: abs(time - claimed_time(prediction)))


def claimed_time(prediction):
    return (prediction.peer_exposed_us - HOST_CLOCK) % 2**32 / 1e6


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    tiny = random_network((1, 96, 160), [conv(4, 4, 16, 0)])
    networks = {
        "default": lambda: load_network(Path("default")),
        "paper": lambda: quantised_frontnet(Architecture("80x32", stateful=True))[1],
        "tiny": lambda: replace(tiny, signature=replace(tiny.signature, outputs=POSE)),
    }

    @cache
    def built(name):
        folder = tmp_path_factory.mktemp(name)
        assert build(networks[name](), folder)[1] is None
        return folder

    return built


@pytest.fixture
def bench(builds):
    return Bench(builds("tiny"))


@pytest.mark.parametrize(
    ("model", "wifi", "crop"),
    [
        ("default", True, SetCrop(1, 0)),
        ("default", False, SetCrop(0, 32)),
        ("paper", True, SetCrop(0, 5)),
        ("paper", False, SetCrop(1, 0)),
    ],
)
def test_predictions_equal_onnxruntime_on_the_same_crops(builds, model, wifi, crop):
    bench, session = Bench(builds(model), wifi), Session(load_onnx(builds(model) / "model.onnx"))
    bench.fly(0.08, crop)
    predictions = bench.predictions(0.15)
    assert len(predictions) >= 8
    for prediction in predictions:
        time, row = bench.exposure_of(prediction), prediction.crop_row
        assert prediction.flags == 0
        # The deck cannot see the link's shortest delay, which on the UART is about 3 ms.
        row_time = time + (row - 32) * 36e-6
        assert claimed_time(prediction) == pytest.approx(row_time, abs=0.001 if wifi else 0.005)
        assert prediction.pitch == pytest.approx(true_pitch(time), abs=0.01)
        level = 32 - geometry.FOCAL_PIXELS * math.tan(prediction.pitch)
        assert row == pytest.approx(level if crop.gimbal else crop.row, abs=crop.gimbal * 0.8)
        stages = geometry.reductions(bench.shown[time][None], row)
        image = next(stage for stage in stages if stage.shape == session.signature.image_shape)
        states = states_for(session.signature, prediction.pitch, prediction.roll, row)
        expected = session.run(image[None], states[None])[0]
        np.testing.assert_allclose(prediction.outputs, expected, atol=1e-5, rtol=1e-5)


def test_ninety_frames_a_second_while_streaming(builds):
    bench = Bench(builds("default"))
    assert (bench.booted.frame_rate, bench.deck.millivolts) == (60, 1200)
    assert 174e6 < bench.deck.cluster_hz <= 175e6
    bench.fly(0.06, SetCamera(90, 0, 0), SetStream(1))
    received = bench.fly(0.4)
    sent = [(time, m) for time, m in received if isinstance(m, Prediction)]
    assert len(sent) >= 36
    assert set(np.diff([m.frame for _, m in sent])) == {1}
    last_pixel = {exposed: ended for exposed, ended, _ in bench.deck.frames}
    network = NetworkBench(builds("default"))
    running = network.run(*network.sample_inputs()).cycles / bench.deck.cluster_hz
    assert max(time - last_pixel[bench.exposure_of(m)] for time, m in sent) < running + 0.0015
    assert bench.status().dropped_frames == 0

    assembler, by_number = FrameAssembler(), {m.frame: m for _, m in sent}
    parts = (m for _, m in received if isinstance(m, FramePart) and m.frame in by_number)
    frames = {part.frame: image for part in parts if (image := assembler.add(part)) is not None}
    assert len(frames) >= 5
    for number, image in frames.items():
        np.testing.assert_array_equal(image, bench.shown[bench.exposure_of(by_number[number])])


def test_the_bring_up_is_reported(builds, bench):
    build_id = build_id_of((builds("tiny") / "aideck.img").read_bytes())
    bench.fly(0.05)
    assert f"{bench.booted.build_id:016x}" == build_id
    for line in (
        f"build {build_id}",
        "clocks ok",
        "cluster ok",
        "self-test ok",
        "camera ok",
        "SPI ok",
    ):
        assert f"deckpilot: {line}\n" in bench.image.console
    assert not bench.deck.uart_read()  # the Lighthouse deck may be using those wires
    assert Bench(builds("tiny"), wifi=False).deck.wifi is None


def test_corrupt_weights_fail_the_self_test_and_nothing_is_predicted(builds, tmp_path):
    image = bytearray((builds("tiny") / "aideck.img").read_bytes())
    weights = (builds("tiny") / "network_weights.c").read_text().split("weights_1")[1].split()
    first = b"".join(int(word[:-1], 16).to_bytes(4, "little") for word in weights[3:7])
    image[image.index(first) : image.index(first) + 64] = bytes([100] * 64)
    (tmp_path / "aideck.img").write_bytes(image)
    (tmp_path / "aideck.elf").write_bytes((builds("tiny") / "aideck.elf").read_bytes())
    running = RunningImage(tmp_path, wifi=False)
    running.run(0.3)
    running.send(StatusRequest(1))
    received = [message for _, message in running.run(0.3)]
    assert [m.stages for m in received if isinstance(m, Status)] == [~Stage.SELF_TEST]
    assert not any(isinstance(message, Prediction) for message in received)
    assert "self-test FAILED" in running.console
    running.run(9)
    flashes = np.array([time for time, on in running.deck.led if on and time > 1])
    pauses = np.flatnonzero(np.diff(flashes) > 1)
    assert set(np.diff(pauses)) == {3}


def test_stale_attitude_is_flagged_and_the_gimbal_centres(bench):
    assert (
        bench.predictions(0.05, attitude=False)[-1].flags
        == Flag.STALE_ATTITUDE | Flag.NO_PEER_CLOCK
    )
    assert bench.predictions(0.1, SetCrop(1, 0))[-1].flags == 0
    stale = bench.predictions(0.15, attitude=False)[-1]
    assert (stale.flags, stale.crop_row) == (Flag.STALE_ATTITUDE, 32)
    assert 100_000 < stale.attitude_age_us < 170_000


def test_a_repeated_frame_is_flagged(bench):
    assert bench.predictions(0.1)[-1].flags == 0
    bench.deck.scene = lambda _: rendered()[0]
    assert bench.predictions(0.1)[-1].flags == Flag.REPEATED_FRAME


def test_exposure_is_set_read_back_and_automatic(bench):
    bench.fly(0.05, SetCamera(30, 4, 20_000))
    status = bench.status()
    assert (status.frame_rate, status.gain, status.automatic_exposure) == (30, 4, 0)
    assert status.exposure_us == pytest.approx(20_000, abs=36)
    for light in (1e5, 2e3):
        bench.deck.scene = lambda e, k=light: np.full(
            (162, 162), min(k * e.seconds * e.gain, 255), "u1"
        )
        bench.fly(0.9, SetCamera(60, 0, 0))
        assert 90 <= bench.status().brightness <= 120
    assert bench.status().gain == 4


@pytest.mark.parametrize("wifi", [True, False])
def test_bad_packets_cost_nothing(builds, wifi):
    bench, good = Bench(builds("tiny"), wifi), encode(Attitude(7, 0, 0, 1.5, 0))
    bad = [
        good[:-1] + b"\0",
        good[:11],
        sealed(1, 1, bytes(100)),
        sealed(1, 77, b"?"),
        sealed(2, 1, bytes(20)),
        encode(Attitude(7, 0, 0, math.nan, 0)),
        encode(SetCrop(0, 65)),
        encode(SetCamera(0, 3, 10)),
        Random(0).randbytes(60),
    ]
    bench.fly(0.1)
    predictions = [p for packet in bad for p in bench.predictions(0.04, packet)]
    for frame in (b"\xff\xff\x1c\x05" + bytes(200), b"\x01\x00\x1c\x05", b"\x06\x00\x1c\x3fabcd"):
        bench.deck.send_raw_spi(frame)
        predictions += bench.predictions(0.04)
    assert set(np.diff([p.frame for p in predictions])) == {1}
    assert all(p.flags == 0 and abs(p.pitch) <= 0.3 and p.crop_row == 32 for p in predictions)
    assert bench.status().bad_messages >= 10


def test_a_stalled_link_holds_nothing_up_and_its_backlog_is_not_taken_for_fresh(bench):
    bench.fly(0.1, SetStream(1))
    bench.deck.link_stalled = True
    bench.fly(3)
    bench.deck.link_stalled = False
    after = bench.predictions(0.5)
    for prediction in after:
        fresh = not prediction.flags & Flag.STALE_ATTITUDE
        error = abs(prediction.pitch - true_pitch(bench.exposure_of(prediction)))
        assert not fresh or error < 0.08  # the most that pitch moves within the limit of staleness
    assert after[-1].flags == 0
    assert any(isinstance(message, FramePart) for _, message in bench.fly(0.1))
    assert bench.status().dropped_frames == 0


@pytest.mark.parametrize("lost", range(5))
def test_a_lost_packet_does_not_open_the_network(builds, lost):
    image, count = RunningImage(builds("tiny")), iter(range(99))
    obey = image.deck._esp32._obey
    image.deck._esp32._obey = lambda *command: next(count) == lost or obey(*command)
    image.boot()
    assert (image.deck.wifi.ssid, image.deck.wifi.key) == ("simulated", "simulated")


def test_a_client_reconnects_with_another_clock(bench):
    bench.fly(0.1, SetStream(1))
    bench.deck.disconnect()
    bench.image.run(2.5)
    bench.deck.connect()
    bench.image.send(Attitude(8, 5, 0, 0.2, 0))
    received = [message for _, message in bench.image.run(0.04)]
    assert {type(message) for message in received} == {Prediction}
    assert (received[-1].flags, received[-1].pitch) == (0, pytest.approx(0.2))


@pytest.mark.parametrize("silence", [0, 2.5])
def test_a_client_that_vanished_does_not_lock_the_next_one_out(bench, silence):
    bench.deck.camera_stalled = bool(silence)
    bench.image.run(silence)
    bench.deck.disconnect(abruptly=True)
    bench.deck.connect()
    bench.image.send(StatusRequest(5))
    assert [m.token for _, m in bench.image.run(1.1) if isinstance(m, Status)] == [5]


def test_only_a_connected_client_that_gets_nothing_else_is_probed(bench):
    bench.deck.camera_stalled = True
    bench.image.run(0.1)
    probes = bench.image.run(3.2)
    assert [message.rest for _, message in probes if isinstance(message, Log)] == [b""] * 3
    bench.deck.camera_stalled = False
    assert not any(isinstance(message, Log) for _, message in bench.fly(1.5)[5:])


@pytest.mark.parametrize("wifi", [True, False])
def test_the_uarts_wire_is_left_to_a_lighthouse_deck(builds, wifi):
    image = RunningImage(builds("tiny"), wifi=wifi, lighthouse=True)
    image.deck.uart_write(Random(0).randbytes(3000))  # what the STM32 tells that deck
    image.deck.run(0.4)
    assert not image.deck.drives_uart


def test_the_uart_is_driven_only_while_it_is_spoken_to(builds):
    image = RunningImage(builds("tiny"), wifi=False)
    image.boot()
    assert image.deck.drives_uart
    image.deck.camera_stalled = True
    image.run(2.1)
    assert not image.deck.drives_uart
    image.send(StatusRequest(6))
    assert [m.token for _, m in image.run(0.05) if isinstance(m, Status)] == [6]


def test_a_camera_that_stops_is_restarted(bench):
    before = bench.predictions(0.1)[-1]
    bench.deck.camera_stalled = True
    assert len(bench.predictions(1)) <= 1
    assert bench.status().stages == ~Stage.CAMERA
    bench.deck.camera_stalled = False
    assert bench.predictions(0.4)[-1].frame > before.frame
    assert bench.status().stages == ~Stage(0)
    assert bench.status().camera_restarts >= 1


def test_a_dead_esp32_is_asked_again_while_the_uart_goes_on(builds):
    bench = Bench(builds("tiny"), wifi=False)
    bench.deck.send(Packet(Target.STM32, Target.GAP8, Function.APP, encode(StatusRequest(1))))
    bench.fly(0.05)
    bench.deck.esp32_dead = True
    assert len(bench.predictions(5.5)) >= 325
    assert bench.status().stages == ~Stage.SPI
    bench.deck.esp32_dead = False
    bench.fly(0.3)
    assert bench.status().stages == ~Stage(0)
    assert bench.status().link_restarts > 40


def predictions_after_a_stall(folder, bench, start, length):
    """They must all be of whole frames."""
    bench.image.run(start)
    bench.deck.camera_stalled = True
    bench.image.run(length)
    bench.deck.camera_stalled = False
    predictions = bench.predictions(0.25)
    session = Session(load_onnx(folder / "model.onnx"))
    whole = session.run(np.array(rendered())[:, None, 33:129, 1:-1], np.zeros((10, 0), "f"))
    assert all(prediction.outputs.tolist() in whole.tolist() for prediction in predictions)
    return predictions


@pytest.mark.parametrize("phase", [0.002, 0.005, 0.008, 0.011, 0.014])
def test_a_frame_cut_short_never_yields_a_torn_prediction(builds, bench, phase):
    bench.fly(0.2, SetCamera(60, 1, 5000))
    assert len(predictions_after_a_stall(builds("tiny"), bench, phase, 0.021)) >= 7


def test_a_frame_cut_after_a_few_rows_yields_no_shifted_prediction(builds, bench):
    bench.fly(0.2, SetCamera(60, 1, 5000))
    before, last = (frame.last_pixel_time for frame in bench.deck.frames[-2:])
    until_third_row = last + 2 * (last - before) - 159 * 36e-6 - bench.deck.time
    assert len(predictions_after_a_stall(builds("tiny"), bench, until_third_row, 0.008)) >= 7


def test_the_clock_wraps_unnoticed(bench):
    predictions = bench.predictions(1.4)[5:]
    assert predictions[-1].exposed_us < 2**31 < predictions[0].exposed_us
    assert {(p.flags, b.frame - p.frame) for p, b in pairwise(predictions)} == {(0, 1)}
    assert bench.status().camera_restarts == 0


def test_the_stm32_is_a_peer_too(bench):
    bench.deck.send(
        Packet(Target.STM32, Target.GAP8, Function.APP, encode(Attitude(1, 0, 0, 0.1, 0)))
    )
    bench.deck.run(0.05)
    packets = [
        p
        for _, p in bench.deck.receive()
        if (p.destination, p.function) == (Target.STM32, Function.APP)
    ]
    assert Decoder().feed(b"".join(p.data for p in packets))[-1].pitch == pytest.approx(0.1)


def test_builds_repeat_and_a_stale_image_never_stays(builds, tmp_path):
    build(load_network(builds("tiny")), tmp_path)
    assert (tmp_path / "aideck.img").read_bytes() == (builds("tiny") / "aideck.img").read_bytes()
    assert "grey or colour images" in build(random_network((2, 8, 8), []), tmp_path)[1]
    assert not list(tmp_path.glob("aideck.*"))


@pytest.mark.parametrize(
    ("shape", "hidden", "frame", "streams"),
    [
        ((3, 33, 47), 4, (162, 162), True),
        ((1, 200, 200), 4, (244, 324), True),
        ((1, 250, 301), 250, (324, 324), False),
    ],
    ids=["colour", "unbinned", "one buffer"],
)
def test_other_models_run_on_the_camera(tmp_path, shape, hidden, frame, streams):
    network = random_network(shape, [conv(4, 4, 16, 0), conv(hidden, 16, 16, 7)], outputs=7)
    assert build(network, tmp_path, camera=Camera.GREY)[1] is None
    pixels = np.random.default_rng(0).integers(0, 256, frame, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "frame.png")
    [expected] = Predictor(tmp_path / "model.onnx").predict([tmp_path / "frame.png"])
    running = RunningImage(tmp_path)
    running.deck.scene = lambda _: pixels
    assert running.boot().traits == Trait.SHORT_OF_FRAMES * (not streams)
    running.send(SetStream(1))
    received = [message for _, message in running.run(0.3)]
    outputs = [m.outputs.tolist() for m in received if isinstance(m, Prediction)]
    assert len(outputs) >= 4
    assert outputs == [expected.output.tolist()] * len(outputs)
    assert any(isinstance(message, FramePart) for message in received) == streams
