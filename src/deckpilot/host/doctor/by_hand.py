"""The checks for which someone holds the drone or stands in front of it."""

import math
from collections.abc import Sequence

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction
from deckpilot.host.doctor import Check, Verdict, judged

_LEAST_TILT = math.radians(8)
_MAX_TRIM, _MAX_SPREAD = math.radians(10), math.radians(3)
_LEAST_SIGHTINGS = 10


def tilt_check(predictions: Sequence[Prediction]) -> Check:
    """From predictions made with the nose held down. They repeat the pitch that the deck used."""
    pitches = [prediction.pitch for prediction in predictions if not prediction.flags]
    if not pitches:
        return Check("tilt", Verdict.FAILED, "no attitude reached the deck", "check both links")
    pitch = float(np.median(pitches))
    return judged(
        "tilt",
        pitch > _LEAST_TILT,
        f"with the nose down, the deck's pitch is {math.degrees(pitch):+.0f} degrees",
        "the sign is wrong, so do not fly; check that the camera faces the drone's front, and that "
        "the firmware is stock"
        if pitch < -_LEAST_TILT
        else "tilt it further, and hold it so until the result shows",
    )


def true_elevation(distance: float, head_above: float) -> float:
    if not (1 <= distance <= 4 and abs(head_above) <= distance / 2):
        raise DeckpilotError(
            "for the trim, stand 1 to 4 m away, with your head no more than half of that above or "
            "below the camera; raise the drone, and give metres"
        )
    return math.atan2(head_above, distance)


def trim_check(predictions: Sequence[Prediction], elevation: float) -> Check:
    """From predictions of a head that is straight ahead, at a known angle above the horizon."""
    outputs = [prediction.outputs for prediction in predictions if not prediction.flags]
    heads = [o[:3] for o in outputs if np.isfinite(o).all() and (o[4:] > 0.5).all()]
    if len(heads) < _LEAST_SIGHTINGS:
        return Check("trim", Verdict.FAILED, "nobody was seen", "stand in view, in good light")
    x, y, z = np.transpose(heads)
    trims = np.array([np.arctan2(z, x) - elevation, -np.arctan2(y, x)])
    if trims.std(axis=1).max() > _MAX_SPREAD:
        return Check("trim", Verdict.FAILED, "the head seemed to move", "stand still, and repeat")
    pitch, yaw = np.median(trims, axis=1)
    return judged(
        "trim",
        max(abs(pitch), abs(yaw)) < _MAX_TRIM,
        f"--trim-pitch {math.degrees(pitch):.1f} --trim-yaw {math.degrees(yaw):.1f}",
        "that is too much for a trim; check your measurements, and straighten the camera",
    )
