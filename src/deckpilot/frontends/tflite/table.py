"""How each TFLite operator is written in ONNX. A new operator is a row here and a test case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from deckpilot.frontends.tflite import arithmetic, maps, moves, resizes
from deckpilot.frontends.tflite.arithmetic import along_last_axis, binary, reduction, squared, unary
from deckpilot.frontends.tflite.layer import TfliteLayer
from deckpilot.frontends.tflite.writer import OnnxValue


class OperatorRow(NamedTuple):
    write: Callable[[TfliteLayer], OnnxValue | list[OnnxValue]]
    copies: bool  # whether TFLite's kernel works on the bytes alone, and never reads their scales


computes = partial(OperatorRow, copies=False)
copies = partial(OperatorRow, copies=True)

OPERATORS: dict[str, OperatorRow] = {
    # With weights
    "CONV_2D": computes(partial(maps.convolution, depthwise=False)),
    "DEPTHWISE_CONV_2D": computes(partial(maps.convolution, depthwise=True)),
    "TRANSPOSE_CONV": computes(maps.transposed_convolution),
    "FULLY_CONNECTED": computes(arithmetic.fully_connected),
    "BATCH_MATMUL": computes(arithmetic.matrix_product),
    # On feature maps
    "AVERAGE_POOL_2D": copies(partial(maps.pool, op="AveragePool", count_include_pad=0)),
    "MAX_POOL_2D": copies(partial(maps.pool, op="MaxPool")),
    "RESIZE_BILINEAR": copies(resizes.bilinear),
    "RESIZE_NEAREST_NEIGHBOR": copies(resizes.nearest),
    "DEPTH_TO_SPACE": copies(partial(maps.regroup, op="DepthToSpace")),
    "SPACE_TO_DEPTH": copies(partial(maps.regroup, op="SpaceToDepth")),
    # Of two or more values
    "ADD": computes(partial(binary, op="Add")),
    "SUB": computes(partial(binary, op="Sub")),
    "MUL": computes(partial(binary, op="Mul")),
    "DIV": computes(partial(binary, op="Div")),
    "POW": computes(partial(binary, op="Pow")),
    "MAXIMUM": copies(partial(binary, op="Max")),
    "MINIMUM": copies(partial(binary, op="Min")),
    "ADD_N": computes(arithmetic.add_all),
    "FLOOR_DIV": computes(arithmetic.floor_divide),
    "SQUARED_DIFFERENCE": computes(lambda layer: squared(layer, binary(layer, "Sub"))),
    # Of each value
    "RELU": computes(lambda layer: unary(layer, "Relu")),
    "RELU6": computes(lambda layer: layer.clipped(layer.real(), 0, 6)),
    "RELU_0_TO_1": computes(lambda layer: layer.clipped(layer.real(), 0, 1)),
    "RELU_N1_TO_1": computes(lambda layer: layer.clipped(layer.real(), -1, 1)),
    "LEAKY_RELU": computes(arithmetic.leaky_relu),
    "PRELU": computes(arithmetic.prelu),
    "ELU": computes(lambda layer: unary(layer, "Elu")),
    "GELU": computes(arithmetic.gelu),
    "HARD_SWISH": computes(lambda layer: unary(layer, "HardSwish")),
    "LOGISTIC": computes(lambda layer: unary(layer, "Sigmoid")),
    "TANH": computes(lambda layer: unary(layer, "Tanh")),
    "EXP": computes(lambda layer: unary(layer, "Exp")),
    "LOG": computes(lambda layer: unary(layer, "Log")),
    "ABS": computes(lambda layer: unary(layer, "Abs")),
    "NEG": computes(lambda layer: unary(layer, "Neg")),
    "SIN": computes(lambda layer: unary(layer, "Sin")),
    "COS": computes(lambda layer: unary(layer, "Cos")),
    "FLOOR": computes(lambda layer: unary(layer, "Floor")),
    "SQRT": computes(lambda layer: unary(layer, "Sqrt")),
    "RSQRT": computes(lambda layer: unary(layer, "Sqrt", "Reciprocal")),
    "SQUARE": computes(lambda layer: squared(layer, layer.real())),
    # Along axes
    "SOFTMAX": computes(arithmetic.softmax),
    "LOG_SOFTMAX": computes(lambda layer: along_last_axis(layer, "LogSoftmax", layer.real())),
    "L2_NORMALIZATION": computes(
        lambda layer: along_last_axis(layer, "LpNormalization", layer.real())
    ),
    "MEAN": computes(partial(reduction, op="ReduceMean")),
    "SUM": computes(partial(reduction, op="ReduceSum")),
    "REDUCE_PROD": computes(partial(reduction, op="ReduceProd")),
    "REDUCE_MAX": copies(partial(reduction, op="ReduceMax")),
    "REDUCE_MIN": copies(partial(reduction, op="ReduceMin")),
    "ARG_MAX": computes(partial(arithmetic.position, op="ArgMax")),
    "ARG_MIN": computes(partial(arithmetic.position, op="ArgMin")),
    # Types: every row's inputs are dequantised and its results quantised, which is all two need
    "QUANTIZE": computes(TfliteLayer.real),
    "DEQUANTIZE": computes(TfliteLayer.real),
    "CAST": computes(moves.cast),
    # Moves
    "CONCATENATION": computes(moves.concatenation),  # it rescales uint8
    "PACK": copies(moves.pack),
    "SPLIT": copies(moves.split),
    "SPLIT_V": copies(moves.split_by_sizes),
    "UNPACK": copies(moves.unpack),
    "SLICE": copies(moves.slice_),
    "STRIDED_SLICE": copies(moves.strided_slice),
    "REVERSE_V2": copies(moves.reverse),
    "GATHER": copies(moves.gather),
    "GATHER_ND": copies(moves.gather_nd),
    "PAD": copies(moves.pad),
    "PADV2": copies(moves.pad),
    "MIRROR_PAD": copies(moves.mirror_pad),
    "TILE": copies(moves.tile),
    "BROADCAST_TO": copies(partial(moves.broadcast, values=0, sizes=1)),
    "FILL": copies(partial(moves.broadcast, values=1, sizes=0)),
    "SHAPE": computes(moves.shape),
    "RESHAPE": copies(moves.reshape),
    "SQUEEZE": copies(moves.squeeze),
    "EXPAND_DIMS": copies(moves.expand_dims),
    "TRANSPOSE": copies(moves.transpose),
    "SPACE_TO_BATCH_ND": copies(moves.space_to_batch),
    "BATCH_TO_SPACE_ND": copies(moves.batch_to_space),
}
