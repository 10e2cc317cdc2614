"""Float models whose results no one message holds, as users export them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class _Graph:
    def __init__(self):
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(0)

    def add(self, operator, *inputs, **attributes):
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, values):
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        scale = np.sqrt(2 / np.prod(shape[1:]))
        return [
            self.random.normal(0, s, n).astype("f") for s, n in ((scale, shape), (0.1, shape[0]))
        ]

    def conv(self, x, given, channels, side=3, stride=1):
        weights = self.weights(channels, given, side, side)
        return self.add("Conv", x, *weights, strides=[stride] * 2, pads=[side // 2] * 4)

    def block(self, *arguments, **options):
        return self.add("Relu", self.conv(*arguments, **options))

    def model(self, size, outputs):
        ports = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, *shape))
            for name, shape in {"input": (1, *size), **outputs}.items()
        ]
        body = helper.make_graph(self.nodes, "user", ports[:1], ports[1:], self.constants)
        return helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def depth(side=80):
    """A U-Net with one map of the image's size."""
    g = _Graph()
    fine = g.block("input", 1, 4)
    coarse = g.block(fine, 4, 4, stride=2)
    grown = g.add("Resize", coarse, "", np.float32([1, 1, 2, 2]), mode="nearest")
    last = g.conv(g.add("Concat", fine, grown, axis=1), 8, 1, side=1)
    return g.model((side, side), {last: (1, side, side)})


def detector():
    """Two grids. The fine one ends in a softmax over each cell's channels."""
    g = _Graph()
    fine = g.block(g.block("input", 1, 4, stride=2), 4, 8, stride=2)
    coarse = g.block(fine, 8, 8, stride=2)
    classes = g.add("Softmax", g.conv(fine, 8, 7, side=1), axis=1)
    return g.model((64, 64), {classes: (7, 16, 16), g.conv(coarse, 8, 18, side=1): (18, 8, 8)})


def classifier():
    g = _Graph()
    features = g.add("Flatten", g.block(g.block("input", 1, 4, stride=4), 4, 4, stride=4))
    scores = g.add("Gemm", features, *g.weights(1000, 16), transB=1)
    return g.model((32, 32), {g.add("Softmax", scores, axis=1): (1000,)})
