"""The C pilot in a drone that moves exactly as it is told."""

import math

import numpy as np

from deckpilot.firmware.pilot.binding import DroneState, Phase, Pilot, Positioning

DT = 0.01
LIGHTHOUSE, FLOW = Positioning(has_absolute=True), Positioning(100, 100, has_flow=True)
LOST = Positioning(*[math.nan] * 5, has_absolute=True)


class IdealDrone:
    """Its attributes are what it reports. A subclass is the controller, in `control`."""

    def __init__(self, settings):
        self.settings, self.position, self.yaw = settings, np.zeros(3), 0.0
        self.volts, self.positioning, self.is_heard, self.ground = 4.0, LIGHTHOUSE, True, 0.0
        self.more, self.commands, self.path = {}, [], []
        self.pilot = Pilot(settings, self.time(0))

    @staticmethod
    def time(tick):
        return tick * DT - 5  # the C code's clock wraps 5 s into every flight

    def run(self, seconds, **requests):
        for _ in range(round(seconds / DT)):
            tick, pilot = len(self.path), self.pilot
            state = self.time(tick), self.position, self.yaw, 0, 0, self.volts, self.positioning
            if self.is_heard:
                pilot.observe(DroneState(*state, **self.more))
            self.control(tick)
            pilot.step(self.time(tick), **requests)
            if self.is_heard:
                moved = self.position + DT * np.array(pilot.velocity)
                self.position = np.maximum(moved, (-99, -99, self.ground))
                self.yaw += DT * pilot.yaw_rate
            self.commands.append((*pilot.velocity, pilot.yaw_rate))
            self.path.append(self.position)
        return self.pilot.phase

    def assert_within_limits(self):
        commands, limits = np.array(self.commands), self.settings
        assert np.isfinite(commands).all()
        assert np.hypot(*commands.T[:2]).max() <= limits.max_speed + 1e-5
        assert np.abs(commands[:, 2]).max() <= max(limits.max_climb, 0.45) + 1e-5
        flying = commands[: np.flatnonzero(commands.any(axis=1)).max(initial=1) + 1]
        assert np.hypot(*np.diff(flying.T[:2])).max() <= limits.max_acceleration * DT + 1e-5
        assert np.hypot(*np.transpose(self.path)[:2]).max() <= limits.fence
        assert np.max(self.path, axis=0)[2] <= limits.ceiling

    def assert_ends(self, seconds, phase, words):
        """Runs until it is in `phase`, which must be for a reason with these words."""
        for _ in range(round(seconds / DT)):
            if self.run(DT) is phase:
                break
        assert (self.pilot.phase, words in self.pilot.reason) == (phase, True), self.pilot.reason
        assert phase is not Phase.REFUSED or not np.any(self.commands)
