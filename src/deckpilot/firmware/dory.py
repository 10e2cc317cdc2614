"""A project for the GAP SDK in which the deck's application runs DORY's network."""

import hashlib
import json
import shutil
from pathlib import Path

from deckpilot.choices import Camera
from deckpilot.codegen.dory.generate import L1_BYTES, Dory
from deckpilot.codegen.dory.library import c_file, write_library
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.firmware.build import APP, PORTS, SOURCES_FOLDER
from deckpilot.firmware.config import (
    UnsuitableModelError,
    check_runnable,
    config_header,
    model_defines,
)
from deckpilot.firmware.picture import PicturePlan, bufferings
from deckpilot.firmware.wire import c_header
from deckpilot.graph.ir import Network

MARKER_FILE, MAKEFILE = "dory_build.json", "Makefile"
FORMAT_VERSION = 1
_PROJECT_FOLDER = FolderKind("DORY build", MARKER_FILE, ('"format"',), (MAKEFILE,))
_FRAMES_BYTES = 96 * 1024  # what DORY's arena leaves: three binned frames, or one whole
_MAKEFILE = f"APP = deck\ninclude {SOURCES_FOLDER}/deck.mk\ninclude $(RULES_DIR)/pmsis_rules.mk\n"


def build_with_dory(
    network: Network, folder: Path, dory: Dory, camera: Camera | None = None
) -> str | None:
    """Returns the reason why there is only the library and no application, if that is so."""
    with replacing_folder(folder, _PROJECT_FOLDER) as staging:
        write_library(network, dory, staging)
        (staging / MARKER_FILE).write_text(json.dumps({"format": FORMAT_VERSION}) + "\n", "utf-8")
        try:
            check_runnable(network.signature, camera)
        except UnsuitableModelError as error:
            return str(error)
        if network.is_dense:
            return "the application sends dense maps only with deckpilot's own back end"
        plan = PicturePlan(network.signature, camera or Camera.GREY, L1_BYTES)
        _write_application(network, plan, staging)
    return None


def _write_application(network: Network, plan: PicturePlan, folder: Path) -> None:
    deck = folder / SOURCES_FOLDER
    deck.mkdir()
    for source in (*APP.iterdir(), *(PORTS / "pmsis").glob("*.[ch]")):
        shutil.copyfile(source, deck / source.name)
    texts = {deck / name: c_file(name) for name in ("dory_cluster.c", "deck.mk")}
    for path, text in (
        texts | {deck / "messages.h": c_header(), folder / MAKEFILE: _MAKEFILE}
    ).items():
        path.write_text(text, "utf-8", newline="\n")
    choices = bufferings(plan)
    buffering = next((c for c in choices if c.l2_bytes(plan) <= _FRAMES_BYTES), choices[-1])
    defines = model_defines(network, plan)
    digest = hashlib.sha256(config_header(defines, 0, buffering).encode())
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        digest.update(path.read_bytes())
    header = config_header(defines, int.from_bytes(digest.digest()[:8]), buffering)
    (deck / "deck_config.h").write_text(header, "utf-8", newline="\n")
