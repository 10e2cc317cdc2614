"""Compares the compiler's own layers with LiteRT's reference kernels, on the same inputs."""

import numpy as np
from tflite_files import run_litert

from deckpilot.evaluate.feeding import feed_of
from deckpilot.graph.tensor import BYTES


def _theirs(interpreter):
    """Each computed 8-bit tensor, as steps from its zero point in (1, C, H, W), by its scale."""
    computed = {n for op in interpreter._get_ops_details() for n in op["outputs"]}
    for details in interpreter.get_tensor_details():
        scale, zero = details["quantization"]
        if details["index"] in computed and details["dtype"] in (np.int8, np.uint8) and scale:
            steps = interpreter.get_tensor(details["index"]).astype(int) - zero
            steps = steps.reshape(1, *(1, 1, *steps.shape[1:])[-3:])
            yield details["index"], scale, steps.transpose(0, 3, 1, 2)


def layer_errors(network, data, x):
    """In steps, for each of the file's tensors that a layer gives. The next layers get LiteRT's."""
    theirs, errors = list(_theirs(run_litert(data, [x]))), {}
    values = [feed_of(x, network.signature).image[None]]
    for (layer, _, output), sources in zip(network.steps(), network.sources, strict=True):
        ours = layer.run(*(values[n] for n in sources))
        if output.bounds in BYTES and output.grid:
            zero = output.grid.zero[:, None, None]
            alike = [
                (np.abs(ours - zero - steps).max(), index, steps)
                for index, scale, steps in theirs
                if steps.shape == ours.shape and np.allclose(output.grid.scale, scale, 1e-5, 0)
            ]
            if alike:  # ReLU6 gives many layers one scale; a wrong layer is near none of them
                error, index, steps = min(alike, key=lambda found: found[:2])
                if error <= errors.get(index, 255):
                    errors[index] = int(error)
                if error <= 1:
                    ours = (steps + zero).astype(ours.dtype)
        values.append(ours)
    return errors
