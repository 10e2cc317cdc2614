"""The sources of the app that follows a person from the Crazyflie's own processor."""

from pathlib import Path

from deckpilot.firmware.native import flight_sources

_HERE = Path(__file__).parent


def app_sources() -> dict[str, str]:
    """Each file's name and text. They suit any pose model, since the deck says what it runs."""
    paths = (*sorted(_HERE.glob("stm32/*.[ch]")), *sorted(_HERE.glob("app/wire.[ch]")))
    files = {path.name: path.read_text("utf-8") for path in paths} | flight_sources()
    objects = "".join(f"obj-y += {name[:-2]}.o\n" for name in files if name.endswith(".c"))
    return files | {"Kbuild": objects}


def write_app(folder: Path) -> None:
    folder.mkdir()
    for name, text in app_sources().items():
        (folder / name).write_text(text, "utf-8", newline="\n")
