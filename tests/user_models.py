"""Small models as users bring them, written without torch, and pictures for them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

EDGES = ("top", "bottom", "left", "right")


def graph(shape, steps, outputs):
    """A chain of (operator, constants, attributes). `outputs` is a count, or a name for each."""
    nodes, constants, x = [], [], "input"
    for n, (operator, given, attributes) in enumerate(steps):
        names = [f"c{n}_{k}" for k in range(len(given))]
        constants += map(numpy_helper.from_array, (np.asarray(v, "f") for v in given), names)
        nodes.append(helper.make_node(operator, [x, *names], [x := f"x{n}"], **attributes))
    if isinstance(outputs, int):
        nodes.append(helper.make_node("Identity", [x], ["output"]))
        ports = [("output", (1, outputs))]
    else:
        nodes.append(helper.make_node("Split", [x], list(outputs), axis=1))
        ports = [(name, (1, 1)) for name in outputs]
    given, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, size)
        for name, size in [("input", (1, *shape)), *ports]
    )
    body = helper.make_graph(nodes, "user", [given], results, constants)
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def edges(size=(32, 32), channels=1, before=(), gain=1.0, outputs=4):
    """The mean of each edge's eighth of the first channel, of pixels from 0 to 1."""
    rows, columns = size[0] // 4, size[1] // 4
    blocks = np.zeros((2, channels, 4, 4))
    blocks[:, 0] = gain / 16
    masks = np.zeros((4, 2, rows, columns))
    masks[0, :, : rows // 8] = masks[1, :, -(rows // 8) :] = 1
    masks[2, :, :, : columns // 8] = masks[3, :, :, -(columns // 8) :] = 1
    masks = masks.reshape(4, -1)
    steps = [
        ("Conv", [blocks], {"strides": (4, 4)}),
        ("Relu", [], {}),
        ("Flatten", [], {}),
        ("Gemm", [masks / masks.sum(axis=1, keepdims=True)], {"transB": 1}),
    ]
    return graph((channels, *size), [*before, *steps], outputs)


def framed(size=(162, 162), bright=(230, 60, 180, 120)):
    """Dark in the middle, with each edge's eighth at its own brightness."""
    picture, rows, columns = np.full(size, 16, np.uint8), round(size[0] / 8), round(size[1] / 8)
    picture[:, :columns], picture[:, -columns:] = bright[2:]
    picture[:rows], picture[-rows:] = bright[:2]
    return picture


FRAMED_EDGES = np.array([230, 60, (290 + 6 * 180) / 8, (290 + 6 * 120) / 8]) / 255


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, onnx.ModelProto):
        onnx.save(content, path)
    else:
        Image.fromarray(content).save(path)
    return path


def framed_folder(folder, count=4):
    for n, bright in enumerate(np.random.default_rng(0).integers(30, 241, (count, 4))):
        save(folder / f"{n}.png", framed(bright=np.roll([240, *bright[1:]], n)))
    return folder
