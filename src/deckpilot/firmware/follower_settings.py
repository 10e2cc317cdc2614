"""The settings of a flight that follows a person: the pilot's, and the follower's own."""

from dataclasses import dataclass, fields

from deckpilot.firmware.pilot.settings import PilotSettings, setting


@dataclass(frozen=True, kw_only=True)
class FollowerSettings(PilotSettings):
    """By default it flies at waist height, so that nobody can walk into it with their face."""

    distance: float = setting(2.0, 1.0, 5.0, "to keep from the head, horizontally")
    height_offset: float = setting(-0.8, -1.0, 1.0, "to fly above the head's centre")
    trim_pitch: float = setting(0.0, -0.3, 0.3, "of the camera's mounting, down", angle=True)
    trim_yaw: float = setting(0.0, -0.3, 0.3, "of the camera's mounting, left", angle=True)
    gain: float = setting(1.6, 0.5, 1.6, "m/s for each metre from the distance to keep")
    smoothing: float = setting(0.0, 0.0, 2.0, "seconds, of the person's speed towards or away")


OWN_FIELDS = fields(FollowerSettings)[len(fields(PilotSettings)) :]

PRESETS = {
    "safe": FollowerSettings(),
    "paper": FollowerSettings(
        distance=1.3,
        height_offset=0.0,
        max_speed=1.2,
        max_climb=0.8,
        max_acceleration=6.0,  # full speed is asked for at once, as by the authors' controller
        take_off_height=0.5,
        ceiling=2.1,
        fence=10.0,
        roam=1.0,
        duration=10.0,
        gain=1.0,
        smoothing=0.9,
    ),
}
