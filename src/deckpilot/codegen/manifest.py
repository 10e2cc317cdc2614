"""The build folder's files, and the record of what the compiler decided."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from deckpilot.choices import Camera
from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind

MANIFEST_FILE, MODEL_FILE, BENCH_FILE = "build.json", "model.onnx", "bench.elf"
WEIGHTS_FILE = "network_weights.bin"
FORMAT_VERSION = 2
BUILD_FOLDER = FolderKind(
    "build",
    MANIFEST_FILE,
    ('"l1_bytes"', '"loaded_bytes"', '"stages"'),
    ("aideck.img", "aideck.elf", "stm32/onboard_config.h"),
)


@dataclass(frozen=True)
class StageRecord:
    name: str
    last_layer: int
    macs: int
    weight_bytes: int
    l1_bytes: int  # in use at the stage's fullest moment
    bands: int
    tiles: int
    output_memory: str  # "L1": the caller's area; "L2": the network's scratch array; or "RAM"
    output_offset: int
    streamed_bytes: int = 0  # to and from the external memory, in each run


@dataclass(frozen=True)
class Manifest:
    macs: int
    l1_bytes: int
    l2_bytes: int  # all of bench.elf: code, weights, image and scratch
    loaded_bytes: int  # the part of that which a flash image would hold
    stages: tuple[StageRecord, ...]
    sees_grey: bool = False  # a colour model that was built for the grey camera
    has_colour_camera: bool = False
    format: int = FORMAT_VERSION

    @property
    def camera(self) -> Camera | None:
        """The one that it was built for, if that changes what the model sees of a picture."""
        return Camera.COLOUR if self.has_colour_camera else Camera.GREY if self.sees_grey else None

    @property
    def is_hardened(self) -> bool:
        """Programs of version 1 survive only on a simulator that spares them silicon's hazards."""
        return self.format > 1

    def save(self, folder: Path) -> None:
        text = json.dumps({"format": self.format} | asdict(self), indent=2)
        (folder / MANIFEST_FILE).write_text(text + "\n", "utf-8", newline="\n")

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise DeckpilotError(f"{folder} is not a build folder; make one with `deckpilot build`")
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format"]) not in range(1, FORMAT_VERSION + 1):
                raise DeckpilotError(
                    f"{path} has format version {version!r} and this deckpilot reads up to "
                    f"version {FORMAT_VERSION}; upgrade deckpilot"
                )
            stages = tuple(StageRecord(**stage) for stage in fields.pop("stages"))
            return cls(**fields, stages=stages)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DeckpilotError(f"{path} is damaged; run `deckpilot build` again") from error


def camera_of(model: Path | None) -> Camera | None:
    """The one that a model was built for, if it is a build folder."""
    return Manifest.load(model).camera if model and model.is_dir() else None
