"""The follower's settings. The C struct and its defaults are generated from this class."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from deckpilot.errors import DeckpilotError


def _setting(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"low": low, "high": high, "meaning": meaning})


@dataclass(frozen=True)
class FollowerSettings:
    """Metres, seconds and radians. The defaults are for real flights.

    A drone whose commands stop coasts for 2 s, so the distance is far more than that takes.
    """

    distance: float = _setting(2.0, 1.0, 5.0, "to keep from the head, horizontally")
    max_speed: float = _setting(0.5, 0.1, 1.5, "horizontal")
    max_climb: float = _setting(0.5, 0.1, 1.0, "vertical speed")
    max_acceleration: float = _setting(1.2, 0.2, 3.0, "each m/s^2 tilts the camera by 6 degrees")
    height_offset: float = _setting(0.0, -1.0, 1.0, "to fly above the head's centre")
    take_off_height: float = _setting(1.0, 0.3, 2.0, "from which it looks for the person")
    floor: float = _setting(0.4, 0.2, 2.0, "the lowest height while following")
    ceiling: float = _setting(2.1, 0.5, 4.0, "the greatest height")
    fence: float = _setting(3.0, 0.5, 30.0, "the radius around the take-off point")
    duration: float = _setting(0.0, 0.0, 600.0, "from take-off's end to landing; 0 is no limit")
    patience: float = _setting(5.0, 1.0, 60.0, "how long it holds for a lost person")
    low_battery: float = _setting(3.1, 2.9, 3.6, "volts in flight; take-off needs 0.5 more")
    trim_pitch: float = _setting(0.0, -0.3, 0.3, "how far the camera is mounted looking down")
    trim_yaw: float = _setting(0.0, -0.3, 0.3, "how far the camera is mounted looking left")

    def __post_init__(self) -> None:
        for setting in fields(self):
            low, high = setting.metadata["low"], setting.metadata["high"]
            if not low <= getattr(self, setting.name) <= high:
                if setting.name.startswith("trim"):
                    raise DeckpilotError(f"a trim must be within {math.degrees(high):.0f} degrees")
                raise DeckpilotError(
                    f"the {setting.name.replace('_', ' ')} must be {low} to {high}"
                )
        if not self.floor <= self.take_off_height <= self.ceiling:
            raise DeckpilotError(
                f"the take-off height, {self.take_off_height:g} m, must lie between the floor, "
                f"{self.floor:g} m, and the ceiling, {self.ceiling:g} m"
            )


PRESETS = {
    "safe": FollowerSettings(),
    "paper": FollowerSettings(
        distance=1.3, max_speed=1.2, max_climb=0.8, take_off_height=0.5, fence=10.0
    ),
}


def c_header() -> str:
    """The text of `follower_settings.h`."""
    settings = fields(FollowerSettings)
    members = "".join(f"    float {s.name}; /* {s.metadata['meaning']} */\n" for s in settings)
    rows = "".join(
        f"    X({s.name}, {s.default}f, {s.metadata['low']}f, {s.metadata['high']}f) \\\n"
        for s in settings
    )
    return (
        "/* Metres, seconds and radians. Generated from deckpilot.firmware.follower_settings. */\n"
        "#ifndef FOLLOWER_SETTINGS_H\n#define FOLLOWER_SETTINGS_H\n\n"
        f"typedef struct {{\n{members}}} follower_settings_t;\n\n"
        "/* Calls X(name, default, lowest, highest) for each. */\n"
        f"#define FOLLOWER_SETTINGS(X) \\\n{rows}\n#endif\n"
    )
