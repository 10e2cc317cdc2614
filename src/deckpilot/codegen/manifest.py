"""The build folder's files, and the record of what the compiler decided."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from deckpilot.errors import DeckpilotError

MANIFEST_FILE, MODEL_FILE, BENCH_FILE = "build.json", "model.onnx", "bench.elf"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class StageRecord:
    name: str
    last_layer: int
    macs: int
    weight_bytes: int
    l1_bytes: int  # in use at the stage's fullest moment
    bands: int
    tiles: int
    output_memory: str  # "L1": the caller's area; "L2": the network's scratch array
    output_offset: int


@dataclass(frozen=True)
class Manifest:
    macs: int
    l1_bytes: int
    l2_bytes: int  # all of bench.elf: code, weights, image and scratch
    loaded_bytes: int  # the part of that which a flash image would hold
    stages: tuple[StageRecord, ...]

    def save(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT_VERSION} | asdict(self), indent=2)
        (folder / MANIFEST_FILE).write_text(text + "\n", "utf-8", newline="\n")

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise DeckpilotError(f"{folder} is not a build folder; make one with `deckpilot build`")
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format")) != FORMAT_VERSION:
                raise DeckpilotError(
                    f"{path} has format version {version!r} and this deckpilot reads version "
                    f"{FORMAT_VERSION}; upgrade deckpilot"
                )
            stages = tuple(StageRecord(**stage) for stage in fields.pop("stages"))
            return cls(**fields, stages=stages)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DeckpilotError(f"{path} is damaged; run `deckpilot build` again") from error
