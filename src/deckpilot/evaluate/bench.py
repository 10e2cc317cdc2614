"""Running a build's `bench.elf`, on the built-in simulator or on GVSoC."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.layout import dense_results
from deckpilot.codegen.manifest import BENCH_FILE, MODEL_FILE, WEIGHTS_FILE, Manifest
from deckpilot.errors import DeckpilotError
from deckpilot.files import changed_files, has_record
from deckpilot.gap8.gvsoc import run_on_gvsoc
from deckpilot.gap8.program import Program
from deckpilot.gap8.simulator import Simulator
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import load_onnx, signature_of
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.graph.onnx.session import Session

Image = NDArray[np.uint8]
States = NDArray[np.float32]


@dataclass(frozen=True)
class RunResult:
    output: NDArray[np.float32]
    cycles: int | None = None


class Bench:
    """A build folder. Images are (C, H, W); states are in the signature's order and units."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.load(folder)
        for name in changed_files(folder, (MODEL_FILE, BENCH_FILE, WEIGHTS_FILE)):
            raise self._foreign(name)
        self.model = load_onnx(folder / MODEL_FILE)
        self.signature = signature_of(self.model)
        self.program = Program.load(folder / BENCH_FILE)
        # Far above the slowest kernel, so only a program that hangs reaches it.
        moved = sum(stage.weight_bytes + stage.streamed_bytes for stage in self.manifest.stages)
        self.cycle_limit = 50_000_000 + 20 * (self.manifest.macs + moved)
        if not has_record(folder):
            self._check_by_running()

    @cached_property
    def network(self) -> Network:
        return network_from_onnx(self.model)

    @cached_property
    def _weights(self) -> bytes:
        """What the program expects in flash."""
        path = self.folder / WEIGHTS_FILE
        return (
            path.read_bytes() if "network_start" in self.program.symbols and path.exists() else b""
        )

    def _check_by_running(self) -> None:
        """For a folder without a record of its files."""
        image, states = self.sample_inputs()
        wanted = Session(self.model).run(image[None], states[None])[0]
        try:
            given = self.run(image, states).output
        except DeckpilotError as error:
            raise self._foreign(MODEL_FILE) from error
        if not np.allclose(given, wanted, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise self._foreign(MODEL_FILE)

    def run(self, image: Image, states: States, *, gvsoc: bool = False) -> RunResult:
        if gvsoc:
            console = run_on_gvsoc(self.program, self._inputs(image, states), self._weights)
            return self._parse(console, states)
        simulator = self.start(image, states)
        simulator.run(cycle_limit=self.cycle_limit)
        return self._parse(simulator.console, states)

    def sample_inputs(self) -> tuple[Image, States]:
        """For timing. Software floating point has short cuts for zero, so the states avoid it."""
        image = np.random.default_rng(0).integers(0, 256, self.signature.image_shape, np.uint8)
        return image, np.full(len(self.signature.states), 0.1, np.float32)

    def start(self, image: Image, states: States) -> Simulator:
        simulator = Simulator(self.program)
        if self._weights:
            simulator.write_flash(0, self._weights)
        if not self.manifest.is_hardened:
            simulator.be_lenient()
        for address, data in self._inputs(image, states).items():
            simulator.write(address, data)
        return simulator

    def stage_starts(self, simulator: Simulator) -> Iterator[None]:
        """Run through the next inference, pausing before each stage and before the tail."""
        stages = (f"network_stage_{index}" for index in range(len(self.manifest.stages)))
        for function in (*stages, "network_tail"):
            self.run_to(simulator, function)
            yield

    def run_to(self, simulator: Simulator, function: str) -> None:
        if simulator.run(cycle_limit=self.cycle_limit, until=self._address(function)):
            raise self._foreign()

    def _inputs(self, image: Image, states: States) -> dict[int, bytes]:
        signature = self.signature
        if image.shape != signature.image_shape or image.dtype != np.uint8:
            raise DeckpilotError(f"the model takes a uint8 image of shape {signature.image_shape}")
        if states.shape != (len(signature.states),):
            raise DeckpilotError(f"the model takes {len(signature.states)} state values")
        inputs = {self._address("bench_image"): image.transpose(1, 2, 0).tobytes()}
        if signature.states:
            inputs[self._address("bench_states")] = states.astype("<f4").tobytes()
        return inputs

    def _address(self, symbol: str) -> int:
        if symbol not in self.program.symbols:
            raise self._foreign()
        return self.program.symbols[symbol]

    def _parse(self, console: str, states: States) -> RunResult:
        cycles, outputs, maps = (
            np.array(
                [int(w, 16) for w in re.findall(rf"{name} ([0-9a-fA-F]{{8}})", console)], "<u4"
            )
            for name in ("cycles", "output", "map")
        )
        values = outputs.view(np.float32)
        if len(maps):
            results = dense_results(self.network, maps.tobytes())
            values = self.network.tail.run(results[None], states[None])[0]
        if len(cycles) != 1 or len(values) != len(self.signature.outputs):
            raise self._foreign()
        return RunResult(values, int(cycles[0]))

    def _foreign(self, name: str = BENCH_FILE) -> DeckpilotError:
        return DeckpilotError(
            f"{self.folder / name} does not match its folder, whose files were changed after the "
            "build; run `deckpilot build` again on the model that you want"
        )
