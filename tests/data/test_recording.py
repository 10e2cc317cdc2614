import csv
import json
import math

import numpy as np
import pytest

from commands import failure, run_json
from deckpilot.data.dataset import Dataset
from deckpilot.data.recording import Recording, RecordingWriter
from deckpilot.errors import DeckpilotError

STARTED, OFFSET = 1_800_000_000.0, 4.237
FRAME_TIMES = np.arange(0.1, 8, 0.2)


def attitude(t):
    """Yaw, which crosses half a turn, pitch and roll."""
    return math.pi + 0.4 * np.sin(0.11 * t * t), 0.25 + 0.1 * np.sin(0.23 * t * t), 0.1 * np.sin(t)


def mocap(quaternions=True, motion=attitude):
    """A head 2 m ahead of the drone, 0.5 m to its left and 0.3 m up, turned 0.2 from facing it."""
    times = np.arange(0, 15, 0.02)
    yaw, pitch, roll = motion(times - OFFSET)
    columns = {"time_s": times, "drone_x_m": 0.1 * times, "drone_y_m": 1, "drone_z_m": 1.2}
    columns["head_x_m"] = 0.1 * times + 2 * np.cos(yaw) - 0.5 * np.sin(yaw)
    columns["head_y_m"] = 1 + 2 * np.sin(yaw) + 0.5 * np.cos(yaw)
    columns |= {"head_z_m": 1.5, "head_yaw_deg": np.degrees(yaw + math.pi + 0.2) % 360}
    if quaternions:
        halves = np.array([yaw, pitch, roll]) / 2
        (cy, cp, cr), (sy, sp, sr) = np.cos(halves), np.sin(halves)
        columns["drone_qw"] = cr * cp * cy + sr * sp * sy
        columns["drone_qx"] = sr * cp * cy - cr * sp * sy
        columns["drone_qy"] = cr * sp * cy + sr * cp * sy
        columns["drone_qz"] = cr * cp * sy - sr * sp * cy
    else:
        columns["drone_yaw_rad"] = (yaw + math.pi) % math.tau - math.pi
    return {name: values + 0 * times for name, values in columns.items()}


def write_recording(folder, motion=attitude):
    noise = np.random.default_rng(0)
    with RecordingWriter(folder, STARTED) as writer:
        for number, t in enumerate(FRAME_TIMES):
            writer.add_frame(np.full((162, 162), number, np.uint8), t, motion(t)[1:], 8000, 1)
        for t in np.arange(0, 8, 0.01):
            error = noise.normal(0, 0.003, 3) + np.array([0.01 * t - 2, 0, 0])  # its own north
            writer.add_attitude(t, *(motion(t) + error))


def save(path, columns, delimiter=","):
    with path.open("w", newline="") as file:
        rows = np.column_stack(list(columns.values())).round(6).tolist()
        csv.writer(file, delimiter=delimiter).writerows([list(columns), *rows])


@pytest.fixture
def command(tmp_path):
    write_recording(tmp_path / "take")

    def arguments(columns):
        save(tmp_path / "mocap.csv", columns)
        return (
            "import",
            tmp_path / "take",
            "--mocap",
            tmp_path / "mocap.csv",
            "-o",
            tmp_path / "set",
        )

    return arguments


def assert_labels(folder):
    data = Dataset(folder)
    assert np.abs(data.pose - [2, 0.5, 0.3, 0.2]).max() < 0.002
    times = FRAME_TIMES[[data.frame(index)[0][0, 0] for index in range(len(data))]]
    assert np.allclose([data.pitch, data.roll], attitude(times)[1:], atol=1e-4)


@pytest.mark.parametrize("quaternions", [True, False])
def test_offset_is_estimated(command, tmp_path, quaternions):
    result = run_json(*command(mocap(quaternions)))
    assert result["offset_s"] == pytest.approx(OFFSET, abs=0.005 if quaternions else 0.02)
    assert result["frames"] == result["in_view"] == len(FRAME_TIMES)
    assert_labels(tmp_path / "set")


def test_wall_clock_other_units_and_a_spreadsheet(command, tmp_path):
    columns = mocap()
    columns["Time (ms)"] = (columns.pop("time_s") - OFFSET + STARTED) * 1000
    columns["Head X (mm)"] = columns.pop("head_x_m") * 1000
    arguments, path = command(columns), tmp_path / "mocap.csv"
    save(path, columns, ";")
    path.write_text("Take 1\n\n" + path.read_text().replace(".", ","), "utf-8-sig")
    assert run_json(*arguments, "--wall-clock")["dropped"] == 0
    assert_labels(tmp_path / "set")


@pytest.mark.parametrize("lost", [math.nan, 0])
def test_frames_in_gaps_are_dropped(command, tmp_path, lost):
    columns = mocap()
    for name in columns:
        if name.startswith("head"):
            columns[name][np.abs(columns["time_s"] - OFFSET - 2.5) < 0.45] = lost
    assert run_json(*command(columns), "--offset", OFFSET)["dropped"] == 5
    assert_labels(tmp_path / "set")


@pytest.mark.parametrize(
    "motion", [lambda t: (0 * t + 1, 0 * t, 0 * t), lambda t: (np.sin(4 * t), 0 * t, 0 * t)]
)
def test_a_still_or_evenly_turning_drone_gives_no_offset(tmp_path, motion):
    write_recording(tmp_path / "take", motion)
    save(path := tmp_path / "mocap.csv", mocap(motion=motion))
    assert "--offset" in failure("import", tmp_path / "take", "--mocap", path, "-o", tmp_path / "s")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c.update(head_x=c.pop("head_x_m")), "head_x has no unit"),
        (lambda c: c.pop("drone_qw"), "drone_qw"),
        (lambda c: c.update(head_yaw_rad=c.pop("head_yaw_deg")), "too large for radians"),
        (lambda c: c.update(head_z_m=c["head_z_m"] * 1000), "true unit"),
        (lambda c: c.update(time_s=c["time_s"].round(1)), "more digits"),
        (lambda c: c.update(time_s=c["time_s"] + 100), "no pose for any frame"),
        (lambda c: c.update(drone_qw=c["drone_qz"], drone_qz=c["drone_qw"]), "z up"),
    ],
)
def test_refusals(command, tmp_path, edit, cause):
    edit(columns := mocap())
    message = failure(*command(columns), "--offset", OFFSET)
    assert cause in message
    assert "mocap.csv" in message
    assert not (tmp_path / "set").exists()


def test_recordings_cut_short_newer_or_in_use(command, tmp_path):
    frames = tmp_path / "take/frames.csv"
    frames.write_bytes(frames.read_bytes()[:-30])
    assert len(Recording(tmp_path / "take").times) == len(FRAME_TIMES) - 1
    with pytest.raises(DeckpilotError, match="in use"):
        RecordingWriter(tmp_path / "take", 0)
    (tmp_path / "take/recording.json").write_text(json.dumps({"version": 2}))
    assert "upgrade" in failure(*command(mocap()))
