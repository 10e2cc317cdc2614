"""Dense maps and many floats, from the flash image on the simulated deck to the host."""

import shutil
import socket
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random

import numpy as np
import onnx
import pandas as pd
import pytest

import deckpilot
import long_models
from commands import run
from deckpilot.client import known_model
from deckpilot.data.model_input import network_input
from deckpilot.errors import DeckpilotError
from deckpilot.firmware import messages as m
from deckpilot.firmware.build import IMAGE_FILE, PROGRAM_FILE
from deckpilot.firmware.results import has_long_result
from deckpilot.firmware.simulated import RunningImage
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import Function, Packet, Target, take_frame
from deckpilot.gap8.program import Program
from deckpilot.graph.onnx.session import Session
from deckpilot.host.deck import Deck
from deckpilot.host.results import ResultLink
from deckpilot.host.results.parts import LayoutCollector
from live_sim import listening, running
from networks import random_network

FRAMES = np.random.default_rng(0).integers(0, 256, (3, 9, 9), np.uint8).repeat(18, 1).repeat(18, 2)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @cache
    def folder_of(name):
        folder = tmp_path_factory.mktemp(name)
        onnx.save(getattr(long_models, name)(), folder / "float.onnx")
        int8 = deckpilot.load(folder / "float.onnx").quantize(list(FRAMES), 1 / 255)
        assert int8.build(folder / "build").no_image_because is None
        return folder / "build"

    return folder_of


@cache
def references(folder):
    """onnxruntime's outputs for each frame."""
    session = Session(onnx.load(folder / "model.onnx"))
    size, view = session.signature.image_shape[1:], session.signature.view
    images = np.array([network_input(frame[None], size, view, 32) for frame in FRAMES])
    return session.run(images, np.empty((len(images), 0), "f"))


def frame_behind(outputs, folder, part=slice(None)):
    """The one frame that gives all of these outputs. A torn result has none."""
    fits = np.isclose(outputs[part], references(folder)[:, part], rtol=1e-5, atol=1e-6).all(axis=1)
    assert fits.sum() == 1
    return int(fits.argmax())


class ImageLink:
    """The image as a link, in simulated time. Its camera shows one frame after another."""

    def __init__(self, folder, wifi=True):
        self.image, self.loses, self.heard = RunningImage(folder, wifi=wifi), lambda _: False, []
        self.image.boot()
        shown = self.image.deck.frames
        self.image.deck.scene = lambda _: FRAMES[Random(len(shown)).randrange(len(FRAMES))]
        self.image.run(0.05)
        self.send = self.image.send

    def receive(self):
        messages = [message for _, message in self.image.run(0.01)]
        self.heard += messages
        return [message for message in messages if not self.loses(message)]

    def deck(self, model=None):
        return Deck(ResultLink(self, model and known_model(model)), lambda: self.image.deck.time)

    def take(self, deck, count, seconds=1.0):
        end, taken = self.image.deck.time + seconds, []
        while len(taken) < count and self.image.deck.time < end:
            taken += deck.poll()
        return taken


@contextmanager
def on_loopback(folder):
    """The address of the image's Wi-Fi."""
    link = ImageLink(folder)

    def serve(stop):
        with listener.accept()[0] as client, suppress(ConnectionError):
            received, decoder = bytearray(), Decoder()
            while not stop.is_set():
                with suppress(BlockingIOError):
                    if not (data := client.recv(65536, socket.MSG_DONTWAIT)):
                        return
                    received += data
                while packet := take_frame(received):
                    for message in decoder.feed(packet.data):
                        link.send(message)
                for data in map(encode, link.receive()):
                    client.sendall(Packet(Target.GAP8, Target.HOST, Function.APP, data).frame())
                time.sleep(0.001)

    with listening() as (listener, address), running(serve):
        yield address


@pytest.mark.parametrize("name", ["depth", "detector", "classifier"])
def test_listen_with_the_model_gives_onnxruntimes_outputs(name, built, tmp_path):
    folder, path = built(name), tmp_path / "log.csv"
    model = folder if name == "depth" else folder / "model.onnx"
    with on_loopback(folder) as address:
        run("listen", "--deck", address, "--model", model, "--seconds", 0.1, "-o", path)
    log = pd.read_csv(path)
    assert list(log.columns[5:]) == known_model(folder).names
    assert [frame_behind(row, folder) for row in log.iloc[:, 5:].to_numpy()]


def test_without_the_model_maps_have_their_shapes_and_real_values(built, tmp_path):
    folder = built("detector")
    for name in ("log.npy", "log.csv"):
        with on_loopback(folder) as address:
            run("listen", "--deck", address, "--seconds", 0.5, "-o", tmp_path / name)
    records, table = np.load(tmp_path / "log.npy"), pd.read_csv(tmp_path / "log.csv")
    fine, coarse = records.dtype.names[5:]
    assert (records[fine].shape[1:], records[coarse].shape[1:]) == ((7, 16, 16), (18, 8, 8))
    assert records["build"][0].decode() == table.build[0]
    assert list(table.columns[[6, -1]]) == [f"{fine}_0_0_1", f"{coarse}_17_7_7"]
    rows = [np.concatenate([r[fine], r[coarse]], axis=None) for r in records]
    for row in (*rows, *table.iloc[:, 5:].to_numpy()):
        scores = np.exp(row[: 7 * 256].reshape(7, -1))
        frame_behind(np.append(scores / scores.sum(axis=0), row[7 * 256 :]), folder)


@pytest.mark.parametrize("name", ["depth", "classifier"])
def test_the_python_interface_needs_no_model(name, built):
    with on_loopback(built(name)) as address, deckpilot.Deck(address) as deck:
        deck.send_attitude(pitch=0.1, roll=0.0)
        for prediction in islice(deck.predictions(), 2):
            frame_behind(prediction.outputs, built(name))
    if name == "depth":
        [depth] = prediction.maps
        assert depth.integers.shape == (1, 80, 80)
        assert np.array_equal(depth.values.ravel(), prediction.outputs)


def test_a_slow_link_holds_the_next_run_and_tears_nothing(built):
    link = ImageLink(built("detector"), wifi=False)
    first, second = link.take(link.deck(built("detector")), 2, seconds=2)
    assert second.frame - first.frame > 10
    for prediction in (first, second):
        frame_behind(prediction.outputs, built("detector"))


def test_a_lost_message_costs_its_result_and_gives_no_wrong_one(built):
    link, random = ImageLink(built("detector")), Random(1)
    link.loses = lambda _: random.random() < 0.15
    taken = link.take(link.deck(built("detector")), 8, seconds=3)
    assert len({frame_behind(p.outputs, built("detector")) for p in taken}) > 1
    sent = {part.frame for part in link.heard if isinstance(part, m.ResultPart)}
    assert len(sent) > len(taken) + 2


def test_a_stalled_link_lets_go_of_the_deck_and_its_result_is_dropped(built):
    link = ImageLink(built("depth"))
    deck, sim = link.deck(), link.image.deck
    assert link.take(deck, 1)
    sim.link_stalled = True
    link.take(deck, 9, seconds=0.1)  # what was on its way
    link.heard.clear()
    assert not link.take(deck, 1, seconds=0.7)
    before, sim.link_stalled = deck.status, False
    taken = link.take(deck, 4)
    assert len([frame_behind(p.outputs, built("depth")) for p in taken]) == 4
    announced = {p.frame for p in link.heard if isinstance(p, m.Prediction)}
    assert min(announced - {p.frame for p in taken}) < taken[-1].frame
    # Frames are dropped for half a second, at 60 a second, and inferred for the rest of the stall.
    assert 28 <= deck.status.dropped_frames - before.dropped_frames <= 34


def test_only_a_peer_that_names_the_model_is_sent_results(built):
    link = ImageLink(built("detector"))
    requests = m.ResultsRequest(1), m.LayoutRequest(2, 0), m.LayoutRequest(0, 7), m.StatusRequest(1)
    for request in requests:
        link.send(request)
    heard = [message for _ in range(6) for message in link.receive()]
    assert {type(message) for message in heard} == {m.Status, m.Prediction}
    assert [s.bad_messages for s in heard if isinstance(s, m.Status)] == [3]


def test_another_model_is_refused(built):
    link = ImageLink(built("detector"))
    with pytest.raises(DeckpilotError, match="runs another model"):
        link.take(link.deck(built("depth")), 1)


@pytest.mark.parametrize("name", ["detector", "classifier"])
def test_the_self_test_finds_wrong_weights(name, built, tmp_path):
    folder = shutil.copytree(built(name), tmp_path / "build")
    image, program = RunningImage(folder), Program.load(folder / PROGRAM_FILE)
    last = max(symbol for symbol in program.symbols if symbol.startswith("network_weights_"))
    weights = image.deck.read(program.symbols[last], 64)
    data = (folder / IMAGE_FILE).read_bytes()
    assert data.count(weights) == 1
    (folder / IMAGE_FILE).write_bytes(data.replace(weights, bytes(b ^ 0x40 for b in weights)))
    image = RunningImage(folder)
    while "self-test" not in image.console and image.deck.time < 1:
        image.run(0.02)
    assert "self-test FAILED" in image.console


def test_244_outputs_still_travel_in_the_prediction():
    short, long = (random_network((1, 8, 8), [], outputs=count) for count in (244, 245))
    assert (has_long_result(short), has_long_result(long)) == (False, True)


def test_damaged_layouts_are_ignored():
    sound = m.MapLayout(1, 1, 0, m.Element.INT8, 2, 3, 3, 0, bytes(12))
    faults = {"element": 9}, {"maps": 0}, {"rest": b"x"}, {"rows": 0}, {"channels": 2**31}
    collector = LayoutCollector()
    assert not any(collector.add(replace(sound, **fault)) for fault in faults)
    assert collector.add(sound)
    assert collector.is_whole


def test_a_deck_that_is_flashed_anew_ends_the_listening(built):
    link = ImageLink(built("classifier"))
    deck = link.deck()
    assert link.take(deck, 1)
    link.receive = lambda: [replace(deck.status, build_id=1)]
    with pytest.raises(DeckpilotError, match="another build"):
        deck.poll()
