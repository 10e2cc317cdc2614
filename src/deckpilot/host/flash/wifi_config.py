"""The access point's key, which lives in the user's configuration and never in a build."""

import hashlib
import json
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.wifi import Wifi

VERSION = 1
_KEY_BYTES = 12


def key_file() -> Path:
    return platformdirs.user_config_path("deckpilot") / "wifi.json"


def access_point(uri: str) -> Wifi:
    """The access point of the drone at `uri`. The user's key is made and stored on first use."""
    path = key_file()
    if not path.exists():
        _store_new_key(path)
    # Each drone has a name of its own, whichever Crazyradio reaches it.
    drone = uri.split("/", 3)[-1].strip("/").upper()
    ssid = f"deckpilot-{hashlib.sha256(drone.encode()).hexdigest()[:6]}"
    key = _stored_key(path)
    try:
        return Wifi(access_point=True, ssid=ssid, key=key)
    except DeckpilotError as error:
        raise DeckpilotError(f"{path}: {error}") from None


def _store_new_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file is owner-only from its first byte on.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:
        json.dump({"version": VERSION, "key": secrets.token_hex(_KEY_BYTES)}, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
        # Unlike a rename, a link cannot replace a key that another run is already flashing.
        with suppress(FileExistsError):
            os.link(file.name, path)


def _stored_key(path: Path) -> str:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        stored = None
    match stored:
        case {"version": int(version)} if version != VERSION:
            raise DeckpilotError(
                f"{path} has format {version}, and this deckpilot reads {VERSION}; update deckpilot"
            )
        case {"version": int(), "key": str(key)} if key:
            return key
    raise DeckpilotError(
        f'{path} is not JSON with a "version" and a "key"; '
        "correct it, or move it away to get a new key"
    )
