"""A simulated flight's cost, and a lost radio: python benchmarks/flight.py [--firmware]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from deckpilot.dronesim.decks import Firmware
from deckpilot.dronesim.faults import Failure, Fault
from deckpilot.dronesim.flight import simulate
from deckpilot.evaluate.models import load_model, load_network
from deckpilot.firmware.build import build
from deckpilot.host.flight import FlightPlan

TARGET_SECONDS = 15


def timed(name, model):
    began = time.process_time()
    flight = simulate(model, "kneel", 1)
    seconds = time.process_time() - began
    print(f"{name}: {seconds:.1f} s of one core; {flight.summary()}")
    return seconds


def lost_radio():
    """From 4.5 m, the default fence does not slow the approach."""
    paths = [
        simulate(
            None, "stand", seed, FlightPlan(), faults=[Fault(Failure.RADIO_LOSS, at)], distance=4.5
        ).trajectory
        for seed, at in enumerate(np.arange(1, 7, 0.15))
    ]
    level = min(path.distance.min() for path in paths)
    direct = min(np.hypot(path.distance, path.height_above_head).min() for path in paths)
    print(
        f"Radio lost at {len(paths)} moments, default settings: never nearer the head than "
        f"{direct:.2f} m, or {level:.2f} m horizontally"
    )


def main():
    timed("Perfect perception", None)
    seconds = timed("The int8 model", load_model(Path("default")))
    if "--firmware" in sys.argv:
        with tempfile.TemporaryDirectory() as name:
            build(load_network(Path("default")), Path(name))
            timed("The firmware image", Firmware(Path(name)))
    lost_radio()
    if seconds > TARGET_SECONDS:
        sys.exit(f"a flight of the int8 model should take under {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
