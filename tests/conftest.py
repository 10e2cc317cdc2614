import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

REPOSITORY = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder whose `data/` holds other people's checkpoints, frames and expected results."""
    folder = Path(os.environ.get("DECKPILOT_SHARED") or REPOSITORY.parent / "shared").resolve()
    if not (folder / "data").is_dir():
        pytest.skip(f"no reference data in {folder}; set DECKPILOT_SHARED")
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("gvsoc") and not os.environ.get("GAP_SDK_HOME"):
        pytest.skip("GVSoC is not installed; set GAP_SDK_HOME")
    if item.get_closest_marker("dory") and not os.environ.get("DORY_HOME"):
        pytest.skip("DORY is not installed; set DORY_HOME and DORY_PYTHON")
