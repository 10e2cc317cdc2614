"""The on-board app's logic on this computer, in a drone that does at once what it is told."""

import ctypes
import math
import struct
from ctypes import Structure, c_bool, c_float, c_size_t, c_uint8, c_uint32
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import numpy as np

from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Attitude, Prediction, SetCrop, Status, Trait
from deckpilot.firmware.stm32 import app_sources
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.zig import host_library
from deckpilot.geometry import relative_pose

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, c_size_t)


def members(kind, names):
    return [(name, kind) for name in names.split()]


class Craft(Structure):
    _fields_ = (
        ("position", c_float * 3),
        *members(c_float, "yaw pitch roll thrust battery_volts low_volts"),
        ("ranges_mm", c_float * 5),
        ("position_variance", c_float * 3),
        ("velocity_variance", c_float * 2),
        *members(c_uint32, "time external_position setpoint_age_ms"),
        *members(c_bool, "has_flow_deck has_position_deck has_multiranger uses_kalman"),
        *members(c_bool, "is_grounded can_fly"),
        *members(c_bool, "is_flying is_outranked planner_is_flying planner_is_disabled"),
    )


class Parameters(Structure):
    _fields_ = (
        *((setting.name, c_float) for setting in fields(FollowerSettings)),
        ("blind_seconds", c_float),
        *members(c_uint8, "gimbal start"),
    )


@cache
def library():
    sources = app_sources() | {
        "app_main.c": Path(__file__).with_name("onboard_craft.c").read_text()
    }
    loaded = host_library("onboard", sources, "baseline")
    loaded.boot.restype = ctypes.POINTER(Parameters)
    return loaded


class PerfectDeck:
    """Sees a head at `head`, which faces the origin."""

    def __init__(self):
        self.status = replace(Status(*[0] * 17), stages=63, traits=~Trait(0))
        self.head, self.flags, self.presence, self.silent = np.array([3.0, 1.0, 1.6]), 0, 1, False

    def exchange(self, packets, craft):
        answers = []
        for message in Decoder().feed(b"".join(packets)):
            if isinstance(message, SetCrop):
                self.status = replace(self.status, gimbal=message.gimbal, crop_row=message.row)
            if not isinstance(message, Attitude):
                answers.append(self.status)
                continue
            pose = relative_pose(self.head, math.pi, craft.position[:], math.radians(craft.yaw))
            outputs = [*pose, self.presence][: 5 if self.status.traits & Trait.PRESENCE else 4]
            values = np.array(outputs, "<f4").tobytes()
            answers.append(Prediction(0, 0, 0, 0, message.sent_us, 0, 0, 0, 32, self.flags, values))
        return [] if self.silent else [encode(answer) for answer in answers]


class Onboard:
    def __init__(self, deck):
        self.deck, self.calls, self.lines, self.sent = deck, [], [], []
        self.craft = Craft(battery_volts=4.0, has_flow_deck=True, uses_kalman=True)
        self.craft.time = 2**32 - 4_000_000  # the clock wraps in flight
        self.armable, self.used, self._outbox = True, 0, []
        self._callback = CALLBACK(self._called)
        self.parameters = library().boot(self._callback).contents

    def _called(self, name, pointer, size):
        name, data, craft = name.decode(), ctypes.string_at(pointer, size), self.craft
        if name == "send":
            self._outbox.append(data)
        elif name == "print":
            self.lines.append(data.decode())
        else:
            self.calls.append(name)
        if name in ("take_control", "stop"):
            craft.can_fly = craft.planner_is_disabled = name != "stop" and self.armable
        if name == "reset_estimator":
            craft.position[:2], craft.yaw, craft.velocity_variance[:] = (0, 0), 0, (0, 0)
        if name in ("set_velocity", "insist"):
            craft.thrust = 40_000
            *velocity, yaw_rate = struct.unpack("4f", data)
            craft.position[:] = np.array(craft.position) + 0.01 * np.array(velocity)
            craft.position[2] = max(craft.position[2], 0)
            craft.yaw += 0.01 * yaw_rate
        return self.armable

    def run(self, seconds):
        for _ in range(round(seconds * 100)):
            packets, self._outbox = self._outbox, []
            self.sent += Decoder().feed(b"".join(packets))
            answers = self.deck.exchange(packets, self.craft)
            self.craft.time += 10_000
            for packet in answers:
                library().receive(packet, c_size_t(len(packet)), c_uint32(self.craft.time))
            self.used = library().step(ctypes.byref(self.craft))

    def start(self, seconds):
        self.parameters.start = 1
        self.run(seconds)
