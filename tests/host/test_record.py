"""Recording from the flash image on the simulated deck, in simulated time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from commands import failure, run_json
from deckpilot.data.recording import Recording
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.build import build
from deckpilot.firmware.simulated import RunningImage
from deckpilot.graph.signature import POSE
from deckpilot.host.record import record
from image_rig import Rig, true_pitch
from live_sim import simulator
from networks import conv, random_network


def rig_of(folder):
    """Each frame shows the time of its exposure, in hundredths."""
    image = RunningImage(folder)
    image.deck.scene = lambda shot: np.full((162, 162), int(shot.time * 100) % 256, "u1")
    return Rig(image)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    tiny, folder = random_network((1, 96, 160), [conv(4, 4, 16, 0)]), tmp_path_factory.mktemp("b")
    build(replace(tiny, signature=replace(tiny.signature, outputs=POSE)), folder)
    return folder


def test_frames_carry_their_own_time_and_attitude(built, tmp_path):
    rig = rig_of(built)
    start, on_disk = rig.now(), []

    def watch(so_far):
        if so_far.frames:
            on_disk.append(len(Recording(tmp_path).times) == so_far.frames)
        if so_far.frames >= 8:
            raise KeyboardInterrupt

    assert record(rig, rig, tmp_path, watch=watch).frames == 8
    assert all(on_disk)  # so a kill would have lost nothing
    taken = Recording(tmp_path)
    for time, tilt, path in zip(taken.times + start, taken.tilt, taken.images, strict=True):
        assert np.asarray(Image.open(path))[0, 0] == pytest.approx(time * 100 - 0.5, abs=1)
        assert tilt == pytest.approx((true_pitch(time), 0.1), abs=0.005)
    assert taken.attitude[:, 1] == pytest.approx(1.0, abs=1e-4)


def test_a_silent_deck_leaves_nothing(built, tmp_path):
    rig = rig_of(built)
    rig.send = lambda _: None
    with pytest.raises(DeckpilotError, match="no frames"):
        record(rig, rig, tmp_path / "take", 0.1)
    assert not (tmp_path / "take").exists()


def test_a_used_folder_is_refused_before_connecting(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "in use" in failure("record", "--uri", "tcp://127.0.0.1:1", "-o", tmp_path)


def test_it_needs_no_drone_and_then_claims_no_attitude(tmp_path):
    with simulator() as sim:
        options = "--deck", sim.deck_address, "--seconds", 1.5, "--every", 5
        result = run_json("record", "-o", tmp_path, *options)
        assert not sim.pilot
    rows = pd.read_csv(tmp_path / "frames.csv")
    assert len(rows) == len(list(tmp_path.glob("images/*.png"))) == result["frames"] > 0
    assert (rows.pitch_deg.isna().all(), rows.time_s.is_monotonic_increasing) == (True, True)
    with pytest.raises(DeckpilotError, match="without a drone"):
        Recording(tmp_path)
