"""Random takes of a carried drone and a person, and the files that trackers would write of them."""

import csv
import math

import numpy as np
from scipy.spatial.transform import Rotation

from deckpilot.data.dataset import Dataset
from deckpilot.data.recording import RecordingWriter
from deckpilot.geometry import relative_pose

OFFSET, SECONDS = 3.21, 10
FRAME_TIMES = np.arange(0.07, SECONDS, 0.2)
BODIES = ("drone", "head")
Y_UP = Rotation.from_euler("x", -90, degrees=True)


class Take:
    """`position` and `rotation` hold each body's samples at `times`, ready to be spoilt."""

    def __init__(self, seed, rate=100, still=(), jitter=3e-4, phi=0.0):
        self.random = random = np.random.default_rng(seed)
        self.rate, self.still, self.phi = rate, still, phi
        self.waves = random.uniform([0.4, 0], [2.2, math.tau], (2, 6, 3, 2))
        self.north, self.origin = random.uniform(-math.pi, math.pi), random.uniform(-2, 2, 2)
        self.times = np.arange(round((SECONDS + 5) * rate)) / rate
        self.position, self.rotation = {}, {}
        for body in BODIES:
            position, angles = self.truth(body, self.times - OFFSET)
            noise = random.normal(0, jitter, (2, *position.shape))
            self.position[body] = position + noise[0]
            self.rotation[body] = Rotation.from_euler("ZYX", angles + 4 * noise[1])
        self.spoilt = np.zeros(len(FRAME_TIMES), bool)

    def truth(self, body, times):
        speeds, phases = self.waves[BODIES.index(body)].T
        times = times * (body not in self.still)
        waves = np.sin(times[:, None, None] * speeds + phases).mean(axis=1)
        if body == "drone":
            place = waves[:, :3] * [0.3, 0.3, 0.2] + [0, 0, 1.3]
            angles = waves[:, 3:] * [0.25, 0.2, 0.2]
        else:
            place = waves[:, :3] * [0.6, 0.9, 0.03] + [2.4, 0, 1.7]
            angles = waves[:, 3:] * [1.0, 0.2, 0.1] + [math.pi + self.phi, 0, 0]
        place = Rotation.from_euler("z", self.north).apply(place) + np.append(self.origin, 0)
        return place, angles + np.array([self.north, 0, 0])

    def span(self, start, end):
        """The samples between two of the recording's times. Its frames then count as spoilt."""
        self.spoilt |= (start < FRAME_TIMES) & (end > FRAME_TIMES)
        return np.flatnonzero((start <= self.times - OFFSET) & (self.times - OFFSET < end))

    def freeze(self, body, start, end):
        span = self.span(start, end)
        self.position[body][span] = self.position[body][span[0]]
        self.rotation[body][span] = self.rotation[body][span[0]]

    def flip(self, body, start, end, degrees=180, axis="z"):
        span = self.span(start, end)
        self.rotation[body][span] *= Rotation.from_euler(axis, degrees, degrees=True)

    def lose(self, body, start, end, position=math.nan):
        span = self.span(start, end)
        self.position[body][span], self.rotation[body][span] = position, Rotation.identity()

    def record(self, folder):
        """Frame n has the grey n."""
        with RecordingWriter(folder, 1_800_000_000.0) as writer:
            for number, angles in enumerate(self.truth("drone", FRAME_TIMES)[1]):
                pixels = np.full((162, 162), number % 256, np.uint8)
                writer.add_frame(pixels, FRAME_TIMES[number], angles[1:], 8000, 1)
            times = np.arange(0, SECONDS, 0.01)
            own = self.truth("drone", times)[1] + self.random.normal(0, 0.002, (len(times), 3))
            for time, (yaw, pitch, roll) in zip(times, own, strict=True):
                writer.add_attitude(time, yaw - self.north + 0.004 * time, pitch, roll)

    def exported(self, body, up):
        turn = Y_UP if up == "y" else Rotation.identity()
        return self.position[body] @ turn.as_matrix().round().T, turn * self.rotation[
            body
        ] * turn.inv()

    def plain(self, up="z", yaw_only=False, digits=4):
        header, columns = ["time_s"], [self.times]
        for body in BODIES:
            position, rotation = self.exported(body, up)
            turn = ["yaw_deg"] if yaw_only else ["qx", "qy", "qz", "qw"]
            header += [f"{body}_{name}" for name in ("x_m", "y_m", "z_m", *turn)]
            yaw = self.rotation[body].as_euler("ZYX", degrees=True)[:, 0].round(digits - 2)
            columns += [
                position.round(digits),
                yaw if yaw_only else rotation.as_quat().round(digits),
            ]
        return [header, *np.column_stack(columns).tolist()]

    def row_per_body(self):
        rows = [["qw", "qx", "qy", "qz", "Body", "x_mm", "y_mm", "z_mm", "time_ms"]]
        rows += [["broken", 0, 0, 0, "wand", 0, 0, 0, ""]]
        for body in BODIES:
            samples = (
                self.rotation[body].as_quat()[:, [3, 0, 1, 2]],
                self.position[body],
                self.times,
            )
            rows += [
                [*turn, body.title(), *place * 1000, time * 1000]
                for turn, place, time in zip(*samples, strict=True)
                if not np.isnan(place[0])
            ]
        return rows

    def motive(self, order="Quaternion", up="y", names=BODIES):
        described, columns = [], [self.times * self.rate, self.times]
        for body, name in (("drone", "wand"), ("head", names[1]), ("drone", names[0])):
            position, rotation = self.exported(body, up)
            axes = "XYZW" if order == "Quaternion" else order
            turn = rotation.as_quat() if "W" in axes else rotation.as_euler(order, degrees=True)
            described += [("Rigid Body Marker", f"{name}:1", "7", "Position", a) for a in "XYZ"]
            described += [("Rigid Body", name, "7", "Rotation", axis) for axis in axes]
            described += [("Rigid Body", name, "7", "Position", axis) for axis in "XYZ"]
            columns += [position * 0, turn + position[:, :1] * 0, position * 1000]
        starts = ["", "Type"], ["", "Name"], ["", "ID"], ["", ""], ["Frame", "Time (Seconds)"]
        return [
            ["Format Version", 1.23, "Rotation Type", order, "Length Units", "Millimeters"],
            [],
            *([*start, *row] for start, *row in zip(starts, *described, strict=True)),
            *_with_blanks(columns),
        ]

    def vicon(self, unit="rad"):
        names, header, units = ["", ""], ["Frame", "Sub Frame"], ["", ""]
        columns = [self.times * self.rate + 1, self.times * 0]
        for body in reversed(BODIES):
            position, rotation = self.exported(body, "z")
            turn = rotation.as_rotvec(degrees=unit == "deg") if unit else rotation.as_quat()
            count, form = turn.shape[1], "" if unit else "(Quaternion) "
            names += [f"Global Angle {form}{body}:{body}", *[""] * (count + 2)]
            header += [*["RX", "RY", "RZ", "RW"][:count], "TX", "TY", "TZ"]
            units += [unit] * count + ["mm"] * 3
            columns += [turn + position[:, :1] * 0, position * 1000]
        other = [[1000], ["", "", "Plate"], ["Frame", "Sub Frame", "Fx"], *[[1, 0, 9.8]] * 60, []]
        poses = [["Objects"], [self.rate], names, header, units, *_with_blanks(columns), []]
        return [["Devices"], *other, *poses, ["Trajectories"], *other]

    def check(self, folder, most_lost=0.2):
        data = Dataset(folder)
        frames = [data.frame(index)[0][0, 0] for index in range(len(data))]
        drone, head = (self.truth(body, FRAME_TIMES[frames]) for body in BODIES)
        right = list(map(relative_pose, head[0], head[1][:, 0], drone[0], drone[1][:, 0]))
        assert np.linalg.norm((data.pose - right)[:, :3], axis=1).max() < 0.03
        assert np.cos((data.pose - right)[:, 3]).min() > math.cos(math.radians(3))
        assert (~self.spoilt[frames]).sum() >= (1 - most_lost) * (~self.spoilt).sum()


def _with_blanks(columns):
    rows = np.column_stack(columns).round(6).tolist()
    return [["" if math.isnan(value) else value for value in row] for row in rows]


def save(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
