"""Controllers by name."""

from typing import Any

from deckpilot.controllers import Controller
from deckpilot.controllers.examples import Avoid, hover
from deckpilot.errors import DeckpilotError


def controller_of(given: Controller | type | str, outputs: int | None) -> Controller | None:
    """None is the follower, on the flight's own pilot. `outputs` counts the model's, if known."""
    if isinstance(given, str) and given == "follow":
        return None
    found: Any = {"avoid": Avoid, "hover": hover}.get(given) if isinstance(given, str) else given
    controller: Controller | None = found() if isinstance(found, type) else found
    if not callable(controller):
        raise DeckpilotError(
            f"{given!r:.60} is no controller; give follow, avoid, hover or, in Python, a function"
        )
    if isinstance(controller, Avoid) and outputs not in (None, 2):
        raise DeckpilotError(
            f"the model has {outputs} outputs, and avoid takes two: steering and the probability "
            "of a collision; use such a model, or another controller"
        )
    return controller
