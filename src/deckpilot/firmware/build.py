"""A whole build: the network, and the AI-deck's flash image."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from deckpilot.choices import Camera
from deckpilot.codegen.build import NETWORK_SOURCES, BuildOptions, Draft, write_build
from deckpilot.codegen.manifest import BUILD_FOLDER, WEIGHTS_FILE, Manifest
from deckpilot.codegen.plan import MemoryPlan
from deckpilot.codegen.plan.l2 import NoRoomError
from deckpilot.files import replacing_folder
from deckpilot.firmware.budget import LOADABLE_BYTES, Budget, Share
from deckpilot.firmware.config import (
    UnsuitableModelError,
    can_follow,
    check_runnable,
    config_header,
    model_defines,
    sees_grey,
)
from deckpilot.firmware.stm32 import write_app
from deckpilot.firmware.wire import c_header
from deckpilot.gap8.image import check_bootloader_limits, flash_image
from deckpilot.gap8.program import Program
from deckpilot.gap8.toolchain import RUNTIME, L2OverflowError, cached_objects, compile_program
from deckpilot.graph.ir import Network

IMAGE_FILE, PROGRAM_FILE, SOURCES_FOLDER = "aideck.img", "aideck.elf", "deck"
STM32_FOLDER, DRIVERS_FOLDER, DECKS_NETWORK_FOLDER = "stm32", "hyperbus", "deck/network"
APP, PORTS = Path(__file__).with_name("app"), Path(__file__).with_name("ports")
_DRIVERS = (
    PORTS / "pmsis/pmsis_external.c",
    *(
        RUNTIME / name
        for name in ("hyperbus.c", "gap8_hyperbus.h", "gap8_startup.h", "gap8_registers.h")
    ),
)
_CONFIG_FILE = "deck_config.h"
_SPARE_BYTES = 512  # on each new attempt, since another plan has other code


def build(
    network: Network,
    folder: Path,
    options: BuildOptions = BuildOptions(),
    camera: Camera | None = None,
) -> tuple[Manifest, str | None]:
    """Returns the manifest, and the reason why the model suits no flash image, if it does not.

    Any other failure raises, and leaves the folder as it was.
    """
    signature = network.signature
    with replacing_folder(folder, BUILD_FOLDER) as staging:
        try:
            check_runnable(signature, camera)
            budget = Budget.of(network, camera or Camera.GREY, options)
            manifest, reason = _write_with_firmware(budget, staging), None
            weight_bytes = sum(stage.weight_bytes for stage in manifest.stages)
            manifest = _library_in_l2(network, options, staging, weight_bytes) or manifest
        except UnsuitableModelError as error:
            (staging / PROGRAM_FILE).unlink(missing_ok=True)
            shutil.rmtree(staging / SOURCES_FOLDER, ignore_errors=True)
            manifest, _ = write_build(Draft.of(network, options), staging, options)
            reason = str(error)
        is_colour = camera is Camera.COLOUR
        manifest = replace(
            manifest, sees_grey=sees_grey(signature, camera), has_colour_camera=is_colour
        )
        manifest.save(staging)
        if _is_external(staging):
            (staging / DRIVERS_FOLDER).mkdir()
            for source in _DRIVERS:
                shutil.copyfile(source, staging / DRIVERS_FOLDER / source.name)
        if can_follow(signature):
            write_app(staging / STM32_FOLDER)
    return manifest, reason


def _write_with_firmware(budget: Budget, folder: Path) -> Manifest:
    """It compiles again only if the program turns out larger than its estimate allowed for."""
    deck, written = folder / SOURCES_FOLDER, None
    defines, sources = model_defines(budget.draft.network, budget.picture), _copy_sources(folder)
    while True:
        if (share := budget.share()).options != written:
            if not (built := _write_network(budget, share, folder)):
                too_large = budget.too_large | {share.buffering}
                budget, written = replace(budget, too_large=too_large), None
                continue
            (manifest, plan), written = built, share.options
        lacking = budget.picture.frame_bytes - plan.l2.scratch_bytes
        if share.buffering.frames or lacking <= 0:
            build_id = _build_id(folder, config_header(defines, 0, share.buffering))
            header = config_header(defines, build_id, share.buffering)
            (deck / _CONFIG_FILE).write_text(header, "utf-8", newline="\n")
            lacking = _compile(sources, folder)
        if lacking:
            lacking += _SPARE_BYTES + max(share.spare_bytes, 0) * (not plan.l2.streams)
            budget = replace(budget, l2_surplus=budget.l2_surplus + lacking)
        elif (program := Program.load(folder / PROGRAM_FILE)).loaded_bytes > LOADABLE_BYTES:
            if budget.are_weights_too_large or not plan.l2.are_loaded:
                raise UnsuitableModelError(
                    f"its code takes {program.loaded_bytes:,} bytes, and the bootloader loads "
                    f"{LOADABLE_BYTES:,}; use fewer layers"
                )
            budget = replace(budget, are_weights_too_large=True)
        else:
            break
    weights = b"" if plan.l2.are_loaded else (folder / WEIGHTS_FILE).read_bytes()
    image = flash_image(program, appended=weights)
    check_bootloader_limits(image)
    (folder / IMAGE_FILE).write_bytes(image)
    return manifest


def _is_external(folder: Path) -> bool:
    return "NETWORK_IS_EXTERNAL 1" in (folder / "network.h").read_text("utf-8")


def _library_in_l2(
    network: Network, options: BuildOptions, folder: Path, weight_bytes: int
) -> Manifest | None:
    """If only the deck's application pushed the network out of L2, that gets a copy of its own."""
    if not _is_external(folder) or weight_bytes > options.l2_limit:
        return None
    if (draft := Draft.of(network, options)).plan(options).l2.is_external:
        return None
    (folder / DECKS_NETWORK_FOLDER).mkdir()
    for path in (*folder.glob("network*"), *folder.glob("gap8_*.h")):
        path.rename(folder / DECKS_NETWORK_FOLDER / path.name)
    return write_build(draft, folder, options)[0]


def _write_network(
    budget: Budget, share: Share, folder: Path
) -> tuple[Manifest, MemoryPlan] | None:
    """None if its code, once compiled, undoes the reason for choosing that share."""
    try:
        manifest, plan = write_build(budget.draft, folder, share.options)
    except NoRoomError:
        return None
    takes_turns_in_vain = not share.buffering.overlaps and plan.l2.streams > share.plan.l2.streams
    return None if takes_turns_in_vain else (manifest, plan)


def _copy_sources(folder: Path) -> list[Path]:
    """Returns those that the bare-metal program takes, beside its port."""
    deck = folder / SOURCES_FOLDER
    deck.mkdir()
    for source in (*APP.iterdir(), *(PORTS / "pmsis").iterdir()):
        shutil.copyfile(source, deck / source.name)
    (deck / "messages.h").write_text(c_header(), "utf-8", newline="\n")
    return [
        *(folder / name for name in NETWORK_SOURCES),
        *(deck / source.name for source in sorted(APP.glob("*.c"))),
    ]


def _compile(sources: list[Path], folder: Path) -> int:
    """Returns the bytes that L2 lacks."""
    port = cached_objects(PORTS / "bare", APP)
    try:
        compile_program(sources, folder / PROGRAM_FILE, [folder, folder / SOURCES_FOLDER], port)
    except L2OverflowError as error:
        return error.lacking
    return 0


def _build_id(folder: Path, config: str) -> int:
    """A digest of every source that goes into the image. Those hold the weights' checksum."""
    digest = hashlib.sha256(config.encode())
    for place in (folder, folder / SOURCES_FOLDER, PORTS / "bare", RUNTIME):
        for path in sorted(place.glob("*.[chS]")):
            digest.update(b"" if path.name == _CONFIG_FILE else path.read_bytes())
    return int.from_bytes(digest.digest()[:8])
