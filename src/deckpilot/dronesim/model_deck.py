"""Any model on the emulated deck, at about the pace of the real one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper

from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.data.model_input import network_input
from deckpilot.dronesim.emulated_deck import EmulatedDeck, Pixels
from deckpilot.dronesim.world import World
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.names import packed_name, packed_names
from deckpilot.frontends.onnx import read_graph
from deckpilot.gap8.chip import CLUSTER_MAX_HZ
from deckpilot.geometry import capture_size
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import FATAL_ONLY, IMAGE, is_integer_model
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx, value_name
from deckpilot.graph.states import states_for
from deckpilot.graph.tensor import SIGNED, Floats, Grid
from deckpilot.host.flight.model import expected_of
from deckpilot.host.results.parts import Map
from deckpilot.quantize.calibration import sketched

_MACS_PER_CYCLE = 8  # for a network that the planner cannot place


class ModelDeck(EmulatedDeck):
    """onnxruntime gives an int8 model's integers exactly, and sooner than the simulated chip.

    The room is grey, so a colour model gets the grey pixel in each channel.
    """

    def __init__(self, world: World, model: ModelProto, build_id: int = 0) -> None:
        self.expected = expected = expected_of(model)
        self._session = Session(model)
        signature, known = self._session.signature, expected.known
        self._dense = _DenseSession(known.network) if known and known.network.is_dense else None
        names = packed_names(signature)
        if Trait.LONG_RESULT in expected.traits:
            names = [
                packed_name(name) for name in (self._dense.names if self._dense else ["output"])
            ]
        super().__init__(world, expected.traits, names, build_id)
        self.frame_size = capture_size(signature.image_shape[1:], signature.view) or self.frame_size
        self.inference_seconds = _cycles(model.SerializeToString()) / CLUSTER_MAX_HZ
        if Trait.LONG_RESULT in expected.traits:
            self.predict(0, lambda: np.zeros(self.frame_size, np.uint8), 0, 0, self._crop.row)
            self.describe_long_result((known and known.id) or 0, len(signature.outputs))

    def predict(
        self, time: float, pixels: Pixels, pitch: float, roll: float, crop_row: int
    ) -> Sequence[float] | Floats:
        signature = self._session.signature
        channels, rows, columns = signature.image_shape
        grey = network_input(pixels()[None], (rows, columns), signature.view, crop_row)
        image = grey.repeat(channels, axis=0)[None]
        states = states_for(signature, pitch, roll, crop_row)[None]
        if self._dense:
            self.maps, outputs = self._dense.run(image, states)
            return outputs
        return np.asarray(self._session.run(image, states)[0])


class _DenseSession:
    def __init__(self, network: Network) -> None:
        self._network, model = network, network_to_onnx(network)
        self.names = [network.layers[tensor - 1].name for tensor in network.results]
        self._results = value_name(tail.RESULTS)
        model.graph.output.append(
            helper.make_tensor_value_info(self._results, TensorProto.FLOAT, None)
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = FATAL_ONLY, 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, image: NDArray[np.uint8], states: Floats) -> tuple[tuple[Map, ...], Floats]:
        network, maps = self._network, []
        feed = {one.name: states[:, [n]] for n, one in enumerate(network.signature.states)}
        [outputs], [results] = self._session.run(None, feed | {IMAGE: image.astype(np.float32)})
        for tensor in (network.tensors[number] for number in network.results):
            grid = tensor.grid or Grid.of(1, 0, tensor.shape.channels)
            own, results = np.split(results, [np.prod(tensor.shape)])
            integers = own.reshape(tensor.shape).astype("i1" if tensor.bounds == SIGNED else "u1")
            maps.append(Map(integers, grid.scale.astype(np.float32), grid.zero.astype(np.int16)))
        return tuple(maps), outputs


@lru_cache(4)
def _cycles(serialised: bytes) -> float:
    """The planner's estimate. A float model that the compiler cannot read counts as instant."""
    model, macs = ModelProto.FromString(serialised), 0
    with suppress(DeckpilotError):
        is_integer = is_integer_model(model)
        network = network_from_onnx(model) if is_integer else sketched(read_graph(model))
        macs = network.macs
        return Draft.of(network, BuildOptions(), is_hasty=True).plan(BuildOptions()).cycles
    return macs / _MACS_PER_CYCLE
