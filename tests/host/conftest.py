import json

import cflib.crtp
import pytest
from flash_drone import Drone

from deckpilot.host.flash import radio as flash_radio


@pytest.fixture
def drone(tmp_path, monkeypatch):
    """Describes the mock drone, cflib's only driver, and returns the file of its GAP8's flash."""
    folder = tmp_path / "drone"
    folder.mkdir()
    monkeypatch.setenv("FLASH_DRONE", str(folder))
    monkeypatch.setattr(cflib.crtp, "CLASSES", [Drone])
    monkeypatch.setattr(flash_radio, "LISTEN_S", 0.3)

    def describe(console="", **traits):
        (folder / "drone.json").write_text(json.dumps({"console": console, **traits}))
        return folder / "flash"

    describe()
    yield describe
    assert not (folder / "stray-write").exists(), (folder / "stray-write").read_text()
