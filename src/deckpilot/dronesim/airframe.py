"""The Crazyflie's motion under its stock attitude loop."""

import math
from typing import NamedTuple

from deckpilot.firmware.pilot.binding import Vector

GRAVITY = 9.81
MASS = 0.035  # kg, with an AI-deck and a Flow deck
MAX_THRUST = 0.48  # newtons from four motors, as the firmware's battery compensation has it
RESTING_HEIGHT = 0.02
RADIUS = 0.07  # to the propellers' tips
_MOTOR_SECONDS = 0.072
_ROTOR_DRAG = 0.0079  # N per m/s at hover; it grows with the rotors' speed
_ANGLE_GAIN = 6.0
_RATE_SECONDS = 0.03  # stands for the rate loop and the motors under it


class State(NamedTuple):
    """Metres, seconds and radians, with deckpilot's signs: a positive pitch looks down."""

    position: Vector = (0.0, 0.0, RESTING_HEIGHT)
    velocity: Vector = (0.0, 0.0, 0.0)
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    rates: Vector = (0.0, 0.0, 0.0)  # of yaw, pitch and roll


class Demand(NamedTuple):
    """What the velocity loop asks of the attitude loop."""

    thrust: float = 0.0  # a share of MAX_THRUST
    pitch: float = 0.0
    roll: float = 0.0
    yaw_rate: float = 0.0


class Airframe:
    def __init__(self) -> None:
        self.state = State()
        self.thrust = 0.0  # a share of MAX_THRUST
        self.hardest_impact = 0.0  # m/s, downwards

    @property
    def on_ground(self) -> bool:
        return self.state.position[2] <= RESTING_HEIGHT

    def step(self, demand: Demand, estimate: State, dt: float) -> None:
        """The loop steers the estimated attitude, so the estimate's error tilts the drone."""
        (x, y, z), (vx, vy, vz), yaw, pitch, roll, (yaw_rate, pitch_rate, roll_rate) = self.state
        self.thrust += (demand.thrust - self.thrust) * dt / _MOTOR_SECONDS
        share = dt / _RATE_SECONDS
        yaw_rate += share * (demand.yaw_rate - yaw_rate)
        pitch_rate += share * (_ANGLE_GAIN * (demand.pitch - estimate.pitch) - pitch_rate)
        roll_rate += share * (_ANGLE_GAIN * (demand.roll - estimate.roll) - roll_rate)
        yaw, pitch, roll = yaw + yaw_rate * dt, pitch + pitch_rate * dt, roll + roll_rate * dt

        push = self.thrust * MAX_THRUST / MASS
        drag = _ROTOR_DRAG / MASS * math.sqrt(push / GRAVITY)
        forward, left = push * math.sin(pitch) * math.cos(roll), -push * math.sin(roll)
        vx += (forward * math.cos(yaw) - left * math.sin(yaw) - drag * vx) * dt
        vy += (forward * math.sin(yaw) + left * math.cos(yaw) - drag * vy) * dt
        vz += (push * math.cos(pitch) * math.cos(roll) - GRAVITY - drag * vz) * dt
        if z + vz * dt <= RESTING_HEIGHT:
            self.hardest_impact = max(self.hardest_impact, -vz)
            self.state = State((x, y, RESTING_HEIGHT), yaw=self.state.yaw)
        else:
            position, rates = (
                (x + vx * dt, y + vy * dt, z + vz * dt),
                (yaw_rate, pitch_rate, roll_rate),
            )
            self.state = State(position, (vx, vy, vz), yaw, pitch, roll, rates)
