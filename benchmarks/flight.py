"""A simulated flight's cost: python benchmarks/flight.py [--firmware]"""

import sys
import tempfile
import time
from pathlib import Path

from deckpilot.dronesim.decks import Firmware
from deckpilot.dronesim.flight import PAPER_PLAN, simulate
from deckpilot.evaluate.models import load_model, load_network
from deckpilot.firmware.build import build

TARGET_SECONDS = 15


def timed(name, model):
    began = time.process_time()
    flight = simulate(model, "kneel", 1, PAPER_PLAN)
    seconds = time.process_time() - began
    print(f"{name}: {seconds:.1f} s of one core; {flight.summary()}")
    return seconds


def main():
    timed("Perfect perception", None)
    seconds = timed("The int8 model", load_model(Path("default")))
    if "--firmware" in sys.argv:
        with tempfile.TemporaryDirectory() as name:
            build(load_network(Path("default")), Path(name))
            timed("The firmware image", Firmware(Path(name)))
    if seconds > TARGET_SECONDS:
        sys.exit(f"a flight of the int8 model should take under {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
