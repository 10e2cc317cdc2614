"""A project for the GAP SDK in which the deck's application runs DORY's network."""

import hashlib
import json
import shutil
from pathlib import Path

from deckpilot import geometry
from deckpilot.choices import Camera
from deckpilot.codegen.dory.generate import Dory
from deckpilot.codegen.dory.library import c_file, write_library
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.firmware.build import APP, PORTS, SOURCES_FOLDER
from deckpilot.firmware.config import UnsuitableModelError, check_runnable, config_header, frame_of
from deckpilot.firmware.wire import c_header
from deckpilot.graph.ir import Network

MARKER_FILE, MAKEFILE = "dory_build.json", "Makefile"
FORMAT_VERSION = 1
_PROJECT_FOLDER = FolderKind("DORY build", MARKER_FILE, ('"format"',), (MAKEFILE,))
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
        _write_application(network, staging)
    return None


def _write_application(network: Network, folder: Path) -> None:
    deck = folder / SOURCES_FOLDER
    deck.mkdir()
    for source in (*APP.iterdir(), *(PORTS / "pmsis").glob("*.[ch]")):
        shutil.copyfile(source, deck / source.name)
    texts = {deck / name: c_file(name) for name in ("dory_cluster.c", "deck.mk")}
    for path, text in (
        texts | {deck / "messages.h": c_header(), folder / MAKEFILE: _MAKEFILE}
    ).items():
        path.write_text(text, "utf-8", newline="\n")
    digest = hashlib.sha256(config_header(network, 0).encode())
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        digest.update(path.read_bytes())
    # Beside DORY's arena, there is room for three binned frames or one whole.
    binned = frame_of(network.signature) in geometry.BINNED_SIZES
    header = config_header(network, int.from_bytes(digest.digest()[:8]), 3 if binned else 1)
    (deck / "deck_config.h").write_text(header, "utf-8", newline="\n")
