"""What the host does with the model that the deck runs, if the user gives it."""

from collections.abc import Sequence

import numpy as np

from deckpilot.firmware.messages import Prediction
from deckpilot.firmware.results import has_long_result, model_id
from deckpilot.graph.ir import Network
from deckpilot.graph.states import states_for
from deckpilot.graph.tensor import Floats
from deckpilot.host.results.parts import Map


class KnownModel:
    def __init__(self, network: Network) -> None:
        self.names = [output.name for output in network.signature.outputs]
        self.id = model_id(network) if has_long_result(network) else None
        self.network = network

    def outputs(self, maps: Sequence[Map], prediction: Prediction) -> Floats:
        """Runs the float tail, which a dense network leaves to the host."""
        attitude = prediction.pitch, prediction.roll, prediction.crop_row
        states = states_for(self.network.signature, *attitude)
        results = np.concatenate([map_.integers for map_ in maps], axis=None, dtype=np.float32)
        outputs: Floats = self.network.tail.run(results[None], states[None])[0]
        return outputs
