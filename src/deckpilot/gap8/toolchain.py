"""Compiling C and assembly into a GAP8 program."""

import functools
import hashlib
import importlib.metadata
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file
from deckpilot.gap8 import chip
from deckpilot.gap8.program import Program
from deckpilot.gap8.zig import cache_folder, run_compiler

RUNTIME = Path(__file__).with_name("runtime")

_FLAGS = (
    "--target=riscv32-freestanding-none",
    "-mcpu=generic_rv32+m+c+zicsr",
    "-O2",
    "-g",  # Without it zig strips the symbols too; the linker script drops the debug sections.
    "-ffreestanding",
    "-ffp-contract=off",
    "-fomit-frame-pointer",
    "-fno-sanitize=undefined",
    "-fno-unwind-tables",
    "-fno-asynchronous-unwind-tables",
    "-mno-relax",  # Relaxation would move the ends of hardware loops.
    "-ffunction-sections",
    "-fdata-sections",
)
_LINK_FLAGS = ("-Wl,--gc-sections", "-Wl,--entry=gap8_reset")


class L2OverflowError(DeckpilotError):
    def __init__(self, program: str, lacking: int) -> None:
        super().__init__(
            f"{program} needs {chip.L2_BYTES + lacking:,} bytes of L2, {lacking:,} more than "
            "the chip has; make the model or its buffers smaller"
        )
        self.lacking = lacking


def library_headers() -> dict[str, str]:
    """The headers that a generated library needs, by name. They need no part of the runtime."""
    copied = ("gap8_cluster.h", "gap8_external.h")
    return {chip.HEADER_NAME: chip.c_header()} | {
        name: (RUNTIME / name).read_text(encoding="utf-8") for name in copied
    }


def cached_objects(folder: Path, *include_dirs: Path) -> list[Path]:
    """Those of a folder whose sources depend on no model. Each is compiled on its first use."""
    places = (folder, *include_dirs, RUNTIME)
    cache, objects = cache_folder() / f"gap8-{_digest(places)}", []
    for source in sorted(folder.glob("*.[cS]")):
        objects.append(path := cache / f"{source.name}.o")
        if not path.exists():
            with tempfile.TemporaryDirectory(prefix="deckpilot-") as name:
                Path(name, chip.HEADER_NAME).write_text(chip.c_header(), encoding="utf-8")
                includes = [f"-I{place}" for place in (*places, name)]
                run_compiler(
                    [*_FLAGS, *includes, "-c", source, "-o", path.name], Path(name), source.name
                )
                with replacing_file(path) as staging:
                    shutil.copyfile(Path(name, path.name), staging)
    return objects


@functools.cache
def _digest(folders: tuple[Path, ...]) -> str:
    files = [path for folder in folders for path in sorted(folder.glob("*.[chS]"))]
    texts = [(path.name, path.read_bytes()) for path in files]
    inputs = importlib.metadata.version("ziglang"), _FLAGS, chip.c_header(), texts
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def compile_program(
    sources: Sequence[Path],
    output: Path,
    include_dirs: Sequence[Path] = (),
    objects: Sequence[Path] = (),
) -> None:
    """Compile `.c` and `.S` files and link them with the runtime into the ELF file `output`."""
    with tempfile.TemporaryDirectory(prefix="deckpilot-") as folder:
        scratch = Path(folder)
        (scratch / chip.HEADER_NAME).write_text(chip.c_header(), encoding="utf-8")
        script = scratch / "gap8.ld"
        layout = (RUNTIME / script.name).read_text(encoding="utf-8")
        script.write_text(f"GAP8_L2_BASE = {chip.L2_BASE:#x};\n{layout}", encoding="utf-8")
        linked = scratch / "program.elf"
        includes = [f"-I{path.resolve()}" for path in (*include_dirs, RUNTIME, scratch)]
        files = [*cached_objects(RUNTIME), *(path.resolve() for path in sources), *objects]
        arguments = [*_FLAGS, *_LINK_FLAGS, *includes, "-T", str(script), *map(str, files)]
        run_compiler([*arguments, "-o", linked], scratch, output.name)

        needed = Program.load(linked).l2_bytes
        if needed > chip.L2_BYTES:
            raise L2OverflowError(output.name, needed - chip.L2_BYTES)
        with replacing_file(output) as staging:
            shutil.copyfile(linked, staging)
