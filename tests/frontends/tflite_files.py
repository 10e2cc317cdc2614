"""Writes small TFLite files, and compares their translations with LiteRT's reference kernels."""

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from deckpilot.frontends.tflite import tflite_to_onnx


class Sketch:
    """A file being written, whose activations have the type `kind`. Tensors are their indices."""

    def __init__(self, kind="float32"):
        self.kind = kind
        self.rng = np.random.default_rng(0)
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def tensor(self, shape=(), kind=None, scale=0.05, zero=-7, data=None, axis=0):
        """`zero` is the zero point as int8; as uint8 it is 128 more."""
        tensor, kind = schema.TensorT(), kind or self.kind
        tensor.name = f"t{len(self.graph.tensors)}"
        tensor.shape, tensor.type = list(shape), getattr(schema.TensorType, kind.upper())
        if scale is not None and (kind.endswith("int8") or np.ndim(scale)):
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.ravel(scale).tolist()
            tensor.quantization.zeroPoint = [zero + 128 * (kind == "uint8")] * np.size(scale)
            tensor.quantization.quantizedDimension = axis
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(data, kind).tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *shape, **details):
        self.graph.inputs.append(self.tensor(shape, **details))
        return self.graph.inputs[-1]

    def ints(self, values):
        return self.tensor(np.shape(values), "int32", data=values)

    def constant(self, *shape, kind=None, **details):
        data = random_values(self.rng, shape, kind or self.kind)
        return self.tensor(shape, kind, data=data, **details)

    def weights(self, *shape, axis=0, per_channel=True):
        """Weights and a bias for an input of the default scale, as each scheme has them."""
        channels = shape[axis]
        if self.kind == "float32":
            return self.constant(*shape), self.constant(channels)
        signed = self.kind == "int8"
        scales = self.rng.uniform(1e-3, 3e-3, channels if signed and per_channel else 1)
        data = np.maximum(random_values(self.rng, shape, self.kind), -127 if signed else 0)
        weights = self.tensor(shape, scale=scales, zero=0 if signed else 9, data=data, axis=axis)
        bias = self.rng.integers(-9000, 9000, channels)
        return weights, self.tensor([channels], "int32", scales * 0.05, 0, bias)

    def op(self, kind, inputs, table=None, out=None, count=1, **options):
        """Add an operator. Its results' shapes are left for the reader to work out."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1  # LiteRT lacks its first
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), list(inputs)
        operator.outputs = [self.tensor(**out or {}) for _ in range(count)]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs = operator.outputs
        return operator.outputs[0]

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def random_values(rng, shape, kind):
    if np.dtype(kind).kind == "f":
        return rng.normal(0, 2, shape).astype(kind)
    return rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)


def run_onnx(model, feeds):
    """Node by node as written: onnxruntime's fused integer kernels saturate on some processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_litert(data, inputs):
    interpreter = Interpreter(
        model_content=data,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return interpreter


def random_inputs(model, seed=1):
    rng, types = np.random.default_rng(seed), [x.type.tensor_type for x in model.graph.input]
    return [
        random_values(
            rng,
            [d.dim_value for d in t.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(t.elem_type),
        )
        for t in types
    ]


def layer_errors(data, inputs=None, model=None):
    """How far each of the file's tensors lies from LiteRT's, when its layer has LiteRT's inputs.

    In steps for integers; for floats, as a share of the tensor's largest value, or of 1.
    """
    model = onnx.ModelProto.FromString((model or tflite_to_onnx(data)).SerializeToString())
    onnx.checker.check_model(model, full_check=True)
    graph, inputs = model.graph, inputs or random_inputs(model)
    litert = run_litert(data, inputs)
    ends = {details["name"]: details["index"] for details in litert.get_output_details()}
    described = {value.name: value for value in (*graph.value_info, *graph.output)}
    feeds = {value.name: x for value, x in zip(graph.input, inputs, strict=True)}
    del graph.output[:]
    expected = {}
    for node in graph.node:
        name = node.output[0]
        if name in ends or name.startswith("tensor_"):
            index = ends[name] if name in ends else int(name.removeprefix("tensor_"))
            feeds[name] = expected[name] = litert.get_tensor(index)
            node.output[0] = f"{name}.ours"
            graph.input.append(described[name])
            graph.output.append(described[name])
            graph.output[-1].name = node.output[0]
    errors = {}
    for (name, theirs), ours in zip(expected.items(), run_onnx(model, feeds), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        error = np.abs(ours.astype(float) - theirs).max()
        floats = ours.dtype.kind == "f"
        errors[name] = float(error / max(np.abs(theirs).max(), 1)) if floats else int(error)
    return errors


def assert_layers_agree(data, inputs=None):
    errors = layer_errors(data, inputs)
    assert errors
    assert not {n: e for n, e in errors.items() if not e <= (1 if isinstance(e, int) else 1e-4)}
