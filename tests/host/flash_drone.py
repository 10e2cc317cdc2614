"""A cflib link driver that plays a Crazyflie with an AI-deck, as far as flashing needs one.

It runs in the flashing process. A test describes the drone in `drone.json` and finds what arrived
next to it, in the folder that FLASH_DRONE names.
"""

import json
import os
import queue
import struct
import time
from pathlib import Path

from cflib.crazyflie.mem import _WriteRequest
from cflib.crtp.crtpstack import CRTPPacket

URI = "radio://0/42/2M/0123456789"
_BOOTLOADER_URI = "radio://0/0/2M/B104030201"
_GAP8_BASE, _GAP8_COMMANDS = 0x20000000, 0x1020
_VALID_STARTED_WRITABLE, _UPGRADABLE, _IN_BOOTLOADER = 0x0B, 0x10, 0x40
_sleep = time.sleep


class Drone:
    """Each connection makes a new driver, so the drone's own state lies in the class."""

    needs_resending = False
    in_nrf_bootloader = False
    gap8_in_bootloader = False
    size = 0
    flash = b""
    runs_new_image = False

    def connect(self, uri, statistics_callback, error_callback):
        time.sleep = lambda seconds: _sleep(seconds / 200)  # cflib's waits for reboots
        self.folder = Path(os.environ["FLASH_DRONE"])
        self.traits = json.loads((self.folder / "drone.json").read_text())
        if self.traits.get("no_radio"):
            raise Exception("Cannot find a Crazyradio Dongle")
        if self.traits.get("reworded"):
            _WriteRequest._get_progress_message = lambda _: "Sending the deck its firmware"
        self.uri = uri
        self.replies = queue.Queue()
        listening_at = _BOOTLOADER_URI if Drone.in_nrf_bootloader else URI
        self.is_heard = uri.partition("?")[0] == listening_at
        if self.is_heard and Drone.runs_new_image and not Drone.in_nrf_bootloader:
            text = self.traits["console"].encode("latin-1")
            for start in range(0, len(text), 30):
                self.replies.put(CRTPPacket(0, text[start : start + 30]))

    def get_name(self):
        return "mock"

    def close(self):
        self.replies.put(None)

    def receive_packet(self, wait=0):
        try:
            return self.replies.get(timeout=min(wait, 0.05))
        except queue.Empty:
            return None

    def send_packet(self, packet):
        port, channel = packet.header >> 4, packet.header & 3
        reply = self.is_heard and self._answer(port, channel, bytes(packet.data))
        if reply:
            self.replies.put(CRTPPacket(packet.header, reply))

    def _answer(self, port, channel, data):
        match port, channel, *data[:1]:
            case 15, 3, _:
                return self._bootloader(data)
            case 15, 1, _:
                return b"Bitcraze Crazyflie"
            case 13, 1, 0:
                return bytes([0, self.traits.get("protocol", 12)])
            case 5, 1, 5:
                return b"\5\0\0"
            case 2 | 5, 0, 3:  # empty tables of parameters and log variables
                return struct.pack("<BHI", 3, 0, port)
            case 4, 0, 1:
                return b"\1\1"
            case 4, 0, 2:
                return struct.pack("<BBBI8x", 2, 0, 0x19, 0x50000000)
            case 4, 1, _:
                _, address, length = struct.unpack("<BIB", data)
                return data[:5] + b"\0" + self._deck_table()[address : address + length]
            case 4, 2, _:
                status = self._write(int.from_bytes(data[1:5], "little"), data[5:])
                return None if status is None else data[:5] + bytes([status])

    def _bootloader(self, data):
        match data[1]:
            case 0xFF:
                return data[:2] + bytes([1, 2, 3, 4, 5, 6])
            case 0xF0:
                Drone.in_nrf_bootloader = data[2] == 0
                Drone.gap8_in_bootloader = False
                Drone.runs_new_image = 0 < Drone.size == len(Drone.flash)
                return data[:2]
            case 0x10:
                return data[:2] + struct.pack("<4H12xB", 1024, 1, 232, 108, 0x10)
            case 0x14 | 0x18:
                self._stray("the STM32's or the nRF51's flash")

    def _deck_table(self):
        table = b"\3"
        if not self.traits.get("no_deck"):
            flags = _VALID_STARTED_WRITABLE | (0 if self.traits.get("no_upgrade") else _UPGRADABLE)
            gap8_flags = flags | (_IN_BOOTLOADER if Drone.gap8_in_bootloader else 0)
            table += struct.pack("<BB8xI18s", flags, 2, 0x10000000, b"bcAI:esp")
            table += struct.pack("<BB8xI18s", gap8_flags, 2, _GAP8_BASE, b"bcAI:gap8")
        return table.ljust(257, b"\0")

    def _write(self, address, data):
        if address == _GAP8_COMMANDS:
            Drone.size = int.from_bytes(data, "little")
        elif address == _GAP8_COMMANDS + 4:
            Drone.gap8_in_bootloader = data == b"\2"
        elif address == _GAP8_BASE + len(Drone.flash) and Drone.gap8_in_bootloader:
            if len(Drone.flash) + len(data) > self.traits.get("takes_bytes", Drone.size):
                return self.traits.get("status_after")
            Drone.flash += data
            if len(Drone.flash) == Drone.size:
                (self.folder / "flash").write_bytes(Drone.flash)
        else:
            self._stray(f"deck memory at {address:#x}")
        return 0

    def _stray(self, place):
        (self.folder / "stray-write").write_text(place)
