import math
import os

import numpy as np
import pytest
from captures import BODIES, FRAME_TIMES, OFFSET, Take, save
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from commands import failure, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.data.recording import Recording
from deckpilot.data.recording.clock import estimate_clock
from deckpilot.data.recording.matching import Setup, match
from deckpilot.data.recording.mocap import read_mocap
from deckpilot.data.recording.mocap.body import Track
from deckpilot.errors import DeckpilotError

RATES = (20, 50, 120, 240)
AT_OFFSET = ("--offset", OFFSET)


@pytest.fixture
def seed(request):
    """Another take for each test. DECKPILOT_SEED gives other ones still."""
    return [int(os.environ.get("DECKPILOT_SEED", 0)), *request.node.name.encode()]


@pytest.fixture
def command(tmp_path):
    def arguments(take, rows, delimiter=","):
        take.record(tmp_path / "take")
        save(path := tmp_path / "mocap.csv", rows, delimiter)
        return "import", tmp_path / "take", "--mocap", path, "-o", tmp_path / "set"

    return arguments


SPOILERS = {
    "frozen": lambda take, body: take.freeze(body, 2, 3.3),
    "frozen briefly": lambda take, body: take.freeze(body, 2, 2.2),
    "frozen at both ends": lambda t, body: (t.freeze(body, -9, 1), t.freeze(body, 8, 99)),
    "flipped": lambda t, body: (t.flip(body, 1, 2.5), t.flip(body, 6, 6.3)),
    "flipped at first": lambda take, body: take.flip(body, -9, 3),
    "flipped to the end": lambda take, body: take.flip(body, 6, 99),
    "flipped mostly": lambda take, body: take.flip(body, -1, 8),
    "flipped squarely": lambda t, body: (t.flip(body, 1, 2, 90), t.flip(body, 2, 3, -90)),
    "flipped over": lambda take, body: take.flip(body, 4, 6, axis="x"),
    "flipped unseen": lambda t, b: (t.flip(b, 3, 6), t.lose(b, 2.6, 3.1), t.lose(b, 5.9, 6.5)),
    "lost at the origin": lambda t, body: (t.lose(body, 2, 3, 0), t.lose(body, 7, 99, 0)),
    "lost nearly always": lambda t, body: (t.lose(body, -9, 3, 0), t.lose(body, 6, 99, 0)),
    "lost on other markers": lambda take, body: np.add.at(take.position[body], take.span(4, 5), 1),
}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("name", SPOILERS)
def test_spoilt_frames_are_dropped_and_counted(command, tmp_path, seed, name, body):
    random = np.random.default_rng(seed)
    take = Take(seed, random.choice(RATES), jitter=random.choice([0, 3e-4]))
    SPOILERS[name](take, body)
    yaw_only = name != "flipped over" and random.random() < 0.5
    result = run_json(*command(take, take.plain(yaw_only=yaw_only)), *AT_OFFSET, "--up", "z")
    take.check(tmp_path / "set")
    assert result["frames"] + result["dropped"] == len(FRAME_TIMES)
    assert name == "frozen briefly" or result["dropped_because"][name.split()[0]]


def test_a_drone_that_flips_within_long_gaps_is_told_by_its_own_yaw(command, tmp_path, seed):
    take = Take(seed)
    take.flip("drone", 6, 99)
    take.lose("drone", 5, 8)
    run_json(*command(take, take.plain()), *AT_OFFSET)
    take.check(tmp_path / "set")


@pytest.mark.parametrize("phi", [0, math.pi / 2, math.pi])
@pytest.mark.parametrize("digits", [3, 5])
@pytest.mark.parametrize("still", [("head",), BODIES])
def test_bodies_at_rest_are_kept(command, tmp_path, seed, still, digits, phi):
    take = Take(seed, still=still, jitter=2e-4, phi=phi)
    run_json(*command(take, take.plain(digits=digits)), *AT_OFFSET, "--up", "z")
    take.check(tmp_path / "set", most_lost=0)


def test_a_logger_may_be_faster_than_its_tracker(command, tmp_path, seed):
    take = Take(seed, 120)
    for samples in (take.position, take.rotation):
        samples.update(
            {body: samples[body][np.arange(len(take.times)) // 4 * 4] for body in BODIES}
        )
    run_json(*command(take, take.plain()))
    take.check(tmp_path / "set", most_lost=0)


LAYOUTS = {
    "y up": lambda take: take.plain("y"),
    "row per body": Take.row_per_body,
    "motive": Take.motive,
    "motive with z up": lambda take: take.motive(up="z"),
    "motive XYZ": lambda take: take.motive("XYZ"),
    "motive YXZ": lambda take: take.motive("YXZ"),
    "vicon": Take.vicon,
    "vicon degrees": lambda take: take.vicon("deg"),
    "vicon quaternions": lambda take: take.vicon(""),
}


@pytest.mark.parametrize(("offset", "delimiter"), [((), ","), (AT_OFFSET, ";")])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_labels(command, tmp_path, seed, layout, offset, delimiter):
    take = Take(seed, np.random.default_rng(seed).choice(RATES))
    take.lose("head", 4, 4.5)
    take.flip("drone", 7, 8)
    result = run_json(*command(take, LAYOUTS[layout](take), delimiter), *offset)
    assert result["offset_s"] == pytest.approx(OFFSET, abs=0.02)
    take.check(tmp_path / "set")


def test_other_names_are_listed_and_can_be_given(command, tmp_path, seed):
    take = Take(seed, 20)
    arguments = command(take, take.motive(names=("CF 231", "Helmet")))
    assert "'helmet'" in failure(*arguments)
    run_json(*arguments, *AT_OFFSET, "--drone-body", "cf 231", "--head-body", "Helmet")
    take.check(tmp_path / "set")


def test_y_up_with_yaw_alone_is_asked_about(command, tmp_path, seed):
    take = Take(seed, 50)
    arguments = *command(take, take.plain("y", yaw_only=True)), *AT_OFFSET
    assert "--up y" in failure(*arguments)
    run_json(*arguments, "--up", "y")
    take.check(tmp_path / "set")


def test_z_up_with_yaw_alone_is_not(command, tmp_path, seed):
    take = Take(seed, 50)
    run_json(*command(take, take.plain(yaw_only=True)), *AT_OFFSET)
    take.check(tmp_path / "set")


@pytest.mark.parametrize(
    ("degrees", "up", "yaw_only"),
    [(90, "z", False), (-90, "y", False), (180, "z", False), (25, "z", False), (-90, "z", True)],
)
def test_a_turned_drone_is_refused_with_its_angle(command, tmp_path, seed, degrees, up, yaw_only):
    take = Take(seed, 50)
    turn, drone = Rotation.from_euler("z", degrees, degrees=True), take.rotation["drone"]
    take.rotation["drone"] = turn * drone if yaw_only else drone * turn
    arguments = *command(take, take.plain(up, yaw_only)), *AT_OFFSET
    message = failure(*arguments)
    assert "the drone's axes" in message
    assert f"about {abs(degrees)} degrees" in message
    assert not (tmp_path / "set").exists()
    run_json(*arguments, "--drone-yaw", degrees)
    take.check(tmp_path / "set")


def test_a_turned_head_shows_when_the_person_walks(command, tmp_path):
    class Walk(Take):
        def truth(self, body, times):
            position, angles = super().truth(body, times)
            if body == "head":
                circle = 0.7 * np.exp(1j * times) + 2.4
                place = circle * np.exp(1j * self.north) + complex(*self.origin)
                position[:, :2] = np.column_stack([place.real, place.imag])
                angles[:, 0] = times + self.north + math.pi / 2
            return position, angles

    take = Walk(0, 50)
    take.flip("head", -9, 99, 90)
    take.spoilt[:] = False
    arguments = *command(take, take.plain()), *AT_OFFSET
    assert "--head-yaw 90" in failure(*arguments)
    run_json(*arguments, "--head-yaw", 90)
    take.check(tmp_path / "set")


@pytest.mark.parametrize("yaw_only", [False, True])
@pytest.mark.parametrize("signs", [(1, -1, -1), (1, -1, 1)], ids=["z down", "left-handed"])
def test_other_axes_are_refused(command, seed, signs, yaw_only):
    take = Take(seed, 50)
    for body in BODIES:
        take.position[body] *= signs
        turns = take.rotation[body].as_rotvec() * signs * math.prod(signs)
        take.rotation[body] = Rotation.from_rotvec(turns)
    assert "axes" in failure(*command(take, take.plain(yaw_only=yaw_only)), *AT_OFFSET)


@pytest.mark.parametrize("body", BODIES)
def test_a_body_that_was_never_tracked_is_refused(command, seed, body):
    take = Take(seed, 20)
    take.freeze(body, -9, 99)
    assert "had lost it" in failure(*command(take, take.plain()), *AT_OFFSET)


@pytest.mark.parametrize("name", ["01-y-up", "02", "03", "04", "05-m", "05-v", "05-r"])
def test_the_shared_faults(shared, tmp_path, name):
    folder = shared / "data/faults/mocap"
    path = max(folder.glob(f"{name}*.csv"))
    result = run_json("import", folder / "take", "--mocap", path, "-o", tmp_path)
    data, right = Dataset(tmp_path), np.loadtxt(folder / "right.csv", delimiter=",", skiprows=1)
    right = right[[int(data.image_path(index).stem) for index in range(len(data))]]
    assert result["frames"] >= 36
    assert np.abs(data.pose[:, :3] - right[:, 2:5]).max() < 0.02
    assert np.abs(np.degrees(data.pose[:, 3]) - right[:, 5]).max() < 1


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    take, folder = Take(0, 10), tmp_path_factory.mktemp("sound")
    take.record(folder / "take")
    texts = []
    for layout in LAYOUTS.values():
        save(folder / "mocap.csv", [row for row in layout(take) if row != [1, 0, 9.8]][:45])
        texts.append((folder / "mocap.csv").read_text())
    return folder, Recording(folder / "take"), texts


PIECES = [*',;"\n-e.09:', "nan", "1e300", "drone", "Objects\n", "Frame", "RW", "X", "\0"]
EDITS = st.tuples(
    st.floats(0, 1), st.integers(0, 400), st.lists(st.sampled_from(PIECES), max_size=4)
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=int(os.environ.get("DECKPILOT_EXAMPLES", 200)))
@given(st.integers(0, len(LAYOUTS) - 1), st.lists(EDITS, max_size=3), st.sampled_from([0, None]))
def test_damaged_files_are_read_or_refused(sound_files, layout, edits, offset):
    folder, recording, texts = sound_files
    text = texts[layout]
    for place, length, pieces in edits:
        start = int(place**3 * len(text))  # mostly in the header
        text = text[:start] + "".join(pieces) + text[start + length**2 // 400 :]
    (folder / "mocap.csv").write_text(text)
    try:
        found = match(recording, read_mocap(folder / "mocap.csv"), offset, Setup())
    except DeckpilotError:
        return
    assert np.isfinite(found.seen.poses()).all()


def test_a_long_takes_clocks_may_drift(seed):
    take, times = Take(seed, 10), np.arange(0, 600, 0.05)

    def angles(moments):
        return take.truth("drone", moments + 9 * np.sin(moments / 17) + moments**2 / 3000)[1]

    captured = Track(5 + times * (1 + 1e-4), np.zeros((len(times), 3)), angles(times))
    clock = estimate_clock(np.column_stack([times, angles(times)]), [captured])
    assert clock.at(np.array([0, 600])) == pytest.approx([5, 605.06], abs=0.002)
