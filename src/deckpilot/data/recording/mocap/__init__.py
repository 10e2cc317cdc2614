"""Motion-capture files: the drone's and the head's poses over time, and which of them to trust."""

from pathlib import Path
from typing import NamedTuple

from deckpilot.data.recording.mocap import motive, plain, vicon
from deckpilot.data.recording.mocap.body import Body, Up
from deckpilot.data.recording.mocap.losses import check_ever_seen, with_losses
from deckpilot.errors import DeckpilotError, naming


class Capture(NamedTuple):
    drone: Body
    head: Body
    usual_up: Up  # of this kind of file


def read_mocap(path: Path, drone_name: str = "drone", head_name: str = "head") -> Capture:
    names = drone_name, head_name
    if drone_name.casefold() == head_name.casefold():
        raise DeckpilotError(f"the drone and the head are both called {head_name!r}; name each")
    with naming(path), path.open(encoding="utf-8-sig", newline="") as file:
        for reader in (plain, motive, vicon):
            file.seek(0)
            if bodies := reader.read(file, names):
                drone, head = map(with_losses, bodies)
                check_ever_seen(drone, head)
                return Capture(drone, head, reader.USUAL_UP)
        raise DeckpilotError(
            "no header names a column 'time_s', and it is no export of Motive or Vicon with its "
            "header; start the file with the columns' names, separated by commas"
        )
