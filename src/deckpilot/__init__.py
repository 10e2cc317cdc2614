"""From a neural network to a Crazyflie in flight. Start with `load`, `rehearse` and `fly`."""

from importlib import import_module
from typing import Any

# Each is imported on first use, so that the command line starts without NumPy.
_EXPORTS = {
    "api": ("load", "Model", "Build"),
    "errors": ("DeckpilotError",),
    "flying": ("rehearse", "fly", "RealFlight"),
    "flying.many": ("rehearse_many", "Rehearsals"),
    "controllers": ("Observation", "Velocity", "Land", "Ranges"),
    "controllers.examples": ("Avoid", "hover"),
    "controllers.follow": ("Follow",),
    "dronesim.flight": ("Flight",),
    "dronesim.layout": ("Room", "Obstacle", "Person", "Poster"),
    "dronesim.faults": ("Failure", "Fault"),
    "client": ("Deck",),
    "host.deck": ("Frame",),
    "host.flash": ("read_image", "flash"),
    "firmware.wifi": ("Wifi",),
    "data.dataset": ("Dataset",),
    "evaluate.predict": ("Predictor",),
    "evaluate.scores": ("collect", "score"),
    "firmware.messages": ("Attitude", "Prediction"),
    "firmware.simulated": ("RunningImage",),
    "gap8.program": ("Program",),
    "gap8.simulator": ("Simulator", "SimulatorFault"),
    "gap8.himax": ("Exposure", "Sensor"),
    "gap8.toolchain": ("compile_program",),
    "gap8.cpx": ("Function", "Packet", "Target"),
    "gap8.deck": ("SimulatedDeck",),
    "gap8.gvsoc": ("run_on_gvsoc",),
    "studies.offline": ("study_offline",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'deckpilot' has no attribute {name!r}")
    return getattr(import_module(f"deckpilot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
