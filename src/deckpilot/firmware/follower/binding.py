"""The C follower, called from Python. follower.h and deck_needs.h explain its functions."""

from ctypes import c_float

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import OWN_FIELDS, FollowerSettings
from deckpilot.firmware.messages import Prediction, SetCrop, Status
from deckpilot.firmware.native import floats, load_library, micros, zeroed
from deckpilot.firmware.pilot.binding import Pilot

_DECK_PROBLEMS = {
    1: "the deck has not passed its bring-up; run `deckpilot doctor`",
    2: "the deck's model does not give a pose in metres; flash one that does",
    3: "the deck's model has no presence output, so it would follow an empty room; "
    "give the flight's length with --blind-seconds",
}


def check_deck(status: Status, blind_seconds: float | None) -> None:
    judge = load_library().bound_follower_judge_deck
    if verdict := judge(int(status.stages), int(status.traits), floats(blind_seconds or 0)):
        raise DeckpilotError(_DECK_PROBLEMS[verdict])


def duration_of(settings: FollowerSettings, blind_seconds: float | None) -> float:
    seconds = floats(settings.duration, blind_seconds or 0)
    return round(float(load_library().bound_follower_duration(seconds)), 4)


def crop_for(
    settings: FollowerSettings, traits: int, gimbal: bool, start_distance: float
) -> SetCrop:
    start = floats(settings.take_off_height, start_distance)
    both = load_library().bound_follower_crop(_own_floats(settings), start, int(traits), gimbal)
    return SetCrop(*divmod(both, 256))


def _own_floats(settings: FollowerSettings) -> bytes:
    return floats(*(getattr(settings, one.name) for one in OWN_FIELDS))


class Follower:
    """The controller of `pilot`, on whose clock its times are."""

    def __init__(self, pilot: Pilot, settings: FollowerSettings, traits: int, now: float) -> None:
        self._library, self._pilot = load_library(), pilot.struct
        self._struct = zeroed(self._library.bound_follower_size())
        self._library.bound_follower_start(
            self._struct, _own_floats(settings), int(traits), micros(now)
        )

    def observe(self, prediction: Prediction) -> bool:
        """Whether it was taken as the person."""
        exposed, outputs = prediction.peer_exposed_us, prediction.rest
        return bool(
            self._library.bound_follower_observe(
                self._struct, self._pilot, exposed, prediction.flags, outputs, len(outputs) // 4
            )
        )

    def wish(self, now: float) -> None:
        self._library.bound_follower_wish(self._struct, self._pilot, micros(now))

    def person(self, now: float) -> tuple[float, ...] | None:
        """The head's x, y, z and heading in the world, while there is a track."""
        values = (c_float * 4)()
        is_there = self._library.bound_follower_person(self._struct, micros(now), values)
        return tuple(values) if is_there else None
