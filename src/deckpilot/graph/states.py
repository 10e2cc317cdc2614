"""The state inputs of a pose model, in the form that it was trained on."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deckpilot import geometry
from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import ATTITUDE, CROP_ROW, PITCH, Signature


def states_for(
    signature: Signature,
    pitch: ArrayLike,
    roll: ArrayLike,
    crop_row: ArrayLike,
    others: Mapping[str, float] | None = None,
) -> NDArray[np.float32]:
    """(..., states) from the true attitude, the crop's first row and any other states by name.

    A model without a crop row input is one of the paper's, and takes the crop as more pitch.
    """
    if CROP_ROW not in signature.states:
        pitch = geometry.paper_pitch(pitch, crop_row)
    known = dict(zip(ATTITUDE, np.broadcast_arrays(pitch, roll, crop_row), strict=True))
    states = np.empty((*known[PITCH].shape, len(signature.states)), np.float32)
    for index, state in enumerate(signature.states):
        states[..., index] = known.get(state, (others or {}).get(state.name, np.nan))
        if not np.isfinite(states[..., index]).all():
            raise DeckpilotError(
                f"the model's input {state.name!r} needs a finite value; "
                "`predict` takes it as --state NAME=VALUE"
            )
    return states
