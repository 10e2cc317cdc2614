"""Checks that a build gives the reference's numbers."""

import numpy as np
import onnx
import onnxruntime

from deckpilot.codegen.build import BuildOptions, build
from deckpilot.codegen.layout import GROUP
from deckpilot.codegen.plan import Memory
from deckpilot.codegen.pruning import pruned
from deckpilot.codegen.stages import lower
from deckpilot.evaluate.bench import Bench
from deckpilot.gap8 import chip
from deckpilot.graph.onnx.floats import in_floats
from deckpilot.graph.onnx.write import layer_output_name, network_to_onnx
from networks import hard_images


def stored_layers(bench, image, states, fuse=True):
    """Each layer's integers as (C, H, W), read from the simulated memory, by layer number.

    A convolution that is fused with its pooling has none, nor has one that lost channels.
    """
    simulator, outputs = bench.start(image, states), {}
    stages = lower(pruned(bench.network) if fuse else bench.network, fuse=fuse)
    pauses = bench.stage_starts(simulator)
    next(pauses)
    for stage, record, _ in zip(stages, bench.manifest.stages, pauses, strict=True):
        memory, address = record.output_memory, record.output_offset
        if memory == Memory.RAM:
            data = simulator.read_external(address, stage.output_bytes)
        else:
            base = chip.L1_FREE_BASE if memory == Memory.L1 else bench.program.symbols["l2_scratch"]
            data = simulator.read(base + address, stage.output_bytes)
        if stage.shares_input:
            by_core = np.frombuffer(data, "<i4").reshape(-1, chip.CORES, GROUP)
            data = by_core.sum(axis=1, dtype="<i4").tobytes()
        outputs[stage.last_layer] = stage.output.unpack(data)
    shapes = dict(enumerate(bench.network.shapes[1:]))
    return {n: values for n, values in outputs.items() if values.shape == shapes.get(n)}


def assert_build_agrees(network, folder, images, states=(), **options):
    """Builds, then compares every layer's integers and the float outputs. Returns the manifest."""
    manifest = build(network, folder, BuildOptions(**options))
    bench, states = Bench(folder), np.array(states, np.float32)
    for image in images:
        expected = network.layer_outputs(image[None])
        for layer, values in stored_layers(bench, image, states, options.get("fuse", True)).items():
            np.testing.assert_array_equal(values, expected[layer][0], f"layer {layer}")
    np.testing.assert_allclose(
        bench.run(images[0], states).output,
        network.run(images[:1], states[None])[0],
        rtol=1e-6,
        atol=1e-5,
    )
    return manifest


def assert_all_agree(network, folder, seed=0, **options):
    """NumPy, onnxruntime and the simulator, on every layer."""
    images = hard_images(network.signature.image_shape, seed)[[0, 2, 3]]
    model, names = (
        network_to_onnx(network),
        list(map(layer_output_name, range(len(network.layers)))),
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    theirs = session.run(names, {"image": images.astype(np.float32)})
    for ours, other in zip(network.layer_outputs(images), theirs, strict=True):
        np.testing.assert_array_equal(ours, other)
    quick = onnxruntime.InferenceSession(in_floats(model).SerializeToString(), settings)
    for ours, other in zip(quick.run(names, {"image": images.astype("f")}), theirs, strict=True):
        np.testing.assert_array_equal(ours, other)
    return assert_build_agrees(network, folder, images, **options)
