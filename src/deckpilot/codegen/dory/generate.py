"""Running the user's DORY. It exits with 0 when it gives up, so it is judged by what it wrote."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.dory.export import CONFIG_FILE
from deckpilot.codegen.dory.limits import DoryLayer
from deckpilot.errors import DeckpilotError
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Requant

TIME_LIMIT_SECONDS = 600
L1_BYTES = 36_700  # what its tiles take on GAP8
OUTPUT_FOLDER = "dory"  # also the prefix of its names, which keeps them apart from ours
_SCRIPT = "network_generate.py"
_KERNELS = "dory/Hardware_targets/PULP/Backend_Kernels/pulp-nn"
_LAST_WRITTEN = "hex/dory_inputs.hex"
_PYTHON_REMEDY = "give --dory-python an interpreter with numpy below 2, onnx, ortools and Mako"


@dataclass(frozen=True)
class Dory:
    home: Path
    python: Path

    def check(self) -> None:
        if not (self.home / _SCRIPT).is_file():
            raise DeckpilotError(f"{self.home} has no {_SCRIPT}; give --dory a checkout of DORY")
        if not (self.home / _KERNELS / "64bit").is_dir():
            raise DeckpilotError(
                f"{self.home} lacks its kernels; run `git submodule update --init {_KERNELS}` there"
            )

    def generate(self, folder: Path) -> None:
        """From the exported files in `folder` to `OUTPUT_FOLDER` in it."""
        # DORY puts its paths into `rm -rf` unquoted, so it gets only plain relative names.
        home = self.home.absolute()
        command = [
            str(self.python.absolute()),
            "-u",
            "-B",
            str(home / _SCRIPT),
            "NEMO",
            "PULP.GAP8",
        ]
        options = [CONFIG_FILE, "--app_dir", OUTPUT_FOLDER, "--prefix", OUTPUT_FOLDER]
        try:
            result = subprocess.run(
                [*command, *options, "--verbose_level", "None", "--optional", "8bit"],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=TIME_LIMIT_SECONDS,
            )
        except OSError as error:
            raise DeckpilotError(f"{self.python}: {error.strerror}; {_PYTHON_REMEDY}") from error
        except subprocess.TimeoutExpired as error:
            raise DeckpilotError(
                f"DORY did not finish in {TIME_LIMIT_SECONDS} s; use deckpilot's own back end"
            ) from error
        if result.returncode or not (folder / OUTPUT_FOLDER / _LAST_WRITTEN).is_file():
            words = " ".join(result.stdout.strip().rpartition("\n")[2].split())[:300]
            remedy = (
                _PYTHON_REMEDY if "Traceback" in result.stdout else "use deckpilot's own back end"
            )
            raise DeckpilotError(f"DORY did not generate the network ({words!r}); {remedy}")


def check_output(folder: Path, layers: list[DoryLayer], golden: list[NDArray[Any]]) -> None:
    """DORY's layers, weights and checksums must be the network's."""
    try:
        header = (folder / "inc/dory_network.h").read_text("utf-8")
        names = _table(header, "Layers_name")
        if len(names) != len(layers):
            raise _mismatch("layers")
        shifts = _table(header, "out_shift_vector")
        checksums = _table(header, "activations_out_checksum")
        for index, (name, step) in enumerate(zip(names, layers, strict=True)):
            layer = step.layer
            if not (folder / f"src/{name}.c").is_file():
                raise _mismatch(f"code for layer {layer.name!r}")
            weights = folder / f"hex/{name}_weights.hex"
            if isinstance(layer, Conv | Head) and weights.read_bytes() != _weight_bytes(layer):
                raise _mismatch(f"weights for layer {layer.name!r}")
            if isinstance(layer, Conv | Sum) and int(shifts[index]) != layer.requant.shift:
                raise _mismatch(f"shifts for layer {layer.name!r}")
            values = golden[index + 1].astype("<i4" if isinstance(layer, Head) else "u1")
            if int(checksums[index]) != values.view(np.uint8).sum():
                raise _mismatch(f"checksums for layer {layer.name!r}")
        if f"pmsis_l1_malloc({L1_BYTES})" not in (folder / "src/dory_network.c").read_text("utf-8"):
            raise _mismatch("tile sizes")
        image_in_l2 = int(_table(header, "activations_size")[0]) == golden[0].size
        output_in_l2 = _table(header, "L3_output_layers")[-1] == "0"
    except (OSError, LookupError, ValueError) as error:
        raise _mismatch("files") from error
    if not (image_in_l2 and output_in_l2):
        raise DeckpilotError("DORY keeps the image or the output outside L2; make them smaller")


def _table(header: str, name: str) -> list[str]:
    return re.findall(r"\w+", re.findall(rf"\b{name}\[[^=]*=([^;]*);", header)[0])


def _weight_bytes(layer: Conv[Requant] | Head) -> bytes:
    data = layer.weights.transpose(0, 2, 3, 1).tobytes()
    if isinstance(layer, Conv):
        data += np.concatenate([layer.requant.k, layer.requant.b]).astype("<i8").tobytes()
    return data + bytes(-len(data) % 4)


def _mismatch(what: str) -> DeckpilotError:
    return DeckpilotError(f"DORY wrote unexpected {what}; use DORY be3d6dd, and {_PYTHON_REMEDY}")
