"""A whole build: the network, and the AI-deck's flash image."""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from deckpilot.choices import Camera
from deckpilot.codegen.build import NETWORK_SOURCES, BuildOptions, Draft, write_build
from deckpilot.codegen.manifest import BUILD_FOLDER, Manifest
from deckpilot.files import replacing_folder
from deckpilot.firmware.config import (
    UnsuitableModelError,
    can_follow,
    check_runnable,
    config_header,
    frame_fits_scratch,
    sees_grey,
)
from deckpilot.firmware.stm32 import write_app
from deckpilot.firmware.wire import c_header
from deckpilot.gap8.image import BootloaderLimitError, check_bootloader_limits, flash_image
from deckpilot.gap8.program import Program
from deckpilot.gap8.toolchain import RUNTIME, L2OverflowError, compile_program
from deckpilot.graph.ir import Network

IMAGE_FILE, PROGRAM_FILE, SOURCES_FOLDER = "aideck.img", "aideck.elf", "deck"
STM32_FOLDER = "stm32"
APP, PORTS = Path(__file__).with_name("app"), Path(__file__).with_name("ports")


def build(
    network: Network,
    folder: Path,
    options: BuildOptions = BuildOptions(),
    camera: Camera | None = None,
) -> tuple[Manifest, str | None]:
    """Returns the manifest, and the reason why the model suits no flash image, if it does not.

    Any other failure raises, and leaves the folder as it was.
    """
    with replacing_folder(folder, BUILD_FOLDER) as staging:
        (manifest, plan), reason = write_build(Draft.of(network, options), staging, options), None
        manifest = replace(manifest, sees_grey=sees_grey(network.signature, camera))
        manifest.save(staging)
        if can_follow(network.signature):
            write_app(staging / STM32_FOLDER)
        try:
            check_runnable(network.signature, camera)
            _write_firmware(network, staging, plan.l2.scratch_bytes)
        except (UnsuitableModelError, L2OverflowError, BootloaderLimitError) as error:
            reason = str(error).replace(f"{staging}/", "")
            (staging / PROGRAM_FILE).unlink(missing_ok=True)
    return manifest, reason


def _write_firmware(network: Network, folder: Path, scratch_bytes: int) -> None:
    deck = folder / SOURCES_FOLDER
    deck.mkdir()
    for source in (*APP.iterdir(), *(PORTS / "pmsis").iterdir()):
        shutil.copyfile(source, deck / source.name)
    (deck / "messages.h").write_text(c_header(), "utf-8", newline="\n")
    build_id = _build_id(network, folder)
    sources = [
        *(folder / name for name in NETWORK_SOURCES),
        *(deck / source.name for source in sorted(APP.glob("*.c"))),
        *sorted((PORTS / "bare").glob("*.[cS]")),
    ]

    def compile_with(frame_buffers: int) -> None:
        header = config_header(network, build_id, frame_buffers)
        (deck / "deck_config.h").write_text(header, "utf-8", newline="\n")
        compile_program(sources, folder / PROGRAM_FILE, [folder, deck])

    *roomy, tightest = (3, 1, 0) if frame_fits_scratch(network, scratch_bytes) else (3, 1)
    for frame_buffers in roomy:
        with suppress(L2OverflowError):
            compile_with(frame_buffers)
            break
    else:
        compile_with(tightest)
    image = flash_image(Program.load(folder / PROGRAM_FILE))
    check_bootloader_limits(image)
    (folder / IMAGE_FILE).write_bytes(image)


def _build_id(network: Network, folder: Path) -> int:
    """A digest of every source that goes into the image."""
    digest = hashlib.sha256(config_header(network, 0).encode())
    for place in (folder, folder / SOURCES_FOLDER, PORTS / "bare", RUNTIME):
        for path in sorted(place.glob("*.[chS]")):
            digest.update(path.read_bytes())
    return int.from_bytes(digest.digest()[:8])
