"""ONNX files, float or integer: reading, writing, and what their inputs and outputs mean."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, ValueInfoProto, external_data_helper

from deckpilot.choices import View
from deckpilot.errors import DeckpilotError, naming
from deckpilot.files import replacing_file
from deckpilot.geometry import POSE_INPUT_SIZES
from deckpilot.graph.signature import ATTITUDE, CROP_ROW, POSE, Quantity, Signature

IMAGE, OUTPUT, BATCH = "image", "output", "batch"
OPSET = 17
FORMAT_VERSION = 2  # which adds the whole view; a file that has a crop is written as version 1
FATAL_ONLY = 4  # as onnxruntime's log level

MAX_BYTES = 64 * 2**20
MAX_NODES = 5000
MAX_IMAGE_VALUES = 2**22
MAX_QUANTITIES = 2**16

_VERSION_KEY, _SIGNATURE_KEY = "deckpilot.format", "deckpilot.signature"
OUTLINE_KEY, _VIEW_KEY = "deckpilot.layers", "deckpilot.view"
_FRONTNET_KERNELS = [[5, 5], *[[3, 3]] * 6]
_ON_EACH_ELEMENT = ("Identity", "Cast", "Add", "Sub", "Mul", "Div")


def load_onnx(path: Path) -> ModelProto:
    """A valid model with a usable signature, and with all its weights in memory."""
    with naming(path):
        model = _read(path)
        _put_channels_first(model)
        signature_of(model)
    return model


def save_onnx(model: ModelProto, path: Path) -> None:
    with replacing_file(path) as staging:
        staging.write_bytes(model.SerializeToString(deterministic=True))


def is_integer_model(model: ModelProto) -> bool:
    """Whether it is one of our int8 files."""
    return OUTLINE_KEY in _metadata(model)


def refuse_foreign_integers(model: ModelProto) -> None:
    marks = ("uantizeLinear", "QLinear", "Integer", "MatMulNBits")
    operators = (node.op_type for node in model.graph.node)
    if not is_integer_model(model) and any(mark in name for name in operators for mark in marks):
        raise DeckpilotError(
            "another tool quantised it, and deckpilot builds only its own int8 form; "
            "give the float file to `deckpilot quantize`"
        )


def is_ours(model: ModelProto) -> bool:
    return _VERSION_KEY in _metadata(model)


def describe(model: ModelProto, signature: Signature) -> None:
    """Record the format version and the signature in the model's metadata."""
    fields = asdict(signature)
    del fields["view"]
    recorded = {_VERSION_KEY: "1", _SIGNATURE_KEY: json.dumps(fields)}
    if signature.view is View.WHOLE:
        recorded |= {_VERSION_KEY: str(FORMAT_VERSION), _VIEW_KEY: signature.view.value}
    others = {key: value for key, value in _metadata(model).items() if key != _VIEW_KEY}
    onnx.helper.set_model_props(model, others | recorded)


def with_view(model: ModelProto, view: View | None) -> ModelProto:
    """The model, set to see that part of a picture. None leaves it as it is."""
    if view is None:
        return model
    changed = ModelProto()
    changed.CopyFrom(model)
    if is_ours(model):
        describe(changed, replace(signature_of(model), view=view))
    else:
        onnx.helper.set_model_props(changed, _metadata(model) | {_VIEW_KEY: view.value})
    return changed


def signature_of(model: ModelProto) -> Signature:
    """The recorded signature; for another tool's file, what its inputs and outputs show."""
    metadata = _metadata(model)
    if metadata.get(_VERSION_KEY, "1") not in map(str, range(1, FORMAT_VERSION + 1)):
        raise DeckpilotError(
            f"its format version is {metadata[_VERSION_KEY]!r} and this deckpilot reads up to "
            f"version {FORMAT_VERSION}; upgrade deckpilot"
        )
    shown, view = _shown_signature(model), None
    if _VIEW_KEY in metadata:
        if metadata[_VIEW_KEY] not in list(View):
            raise DeckpilotError("its metadata is damaged; export the model again")
        view = View(metadata[_VIEW_KEY])
    if _SIGNATURE_KEY not in metadata:
        usual = View.MIDDLE if _is_frontnet(model, shown) else View.WHOLE
        return replace(shown, view=view or usual)
    try:
        fields = json.loads(metadata[_SIGNATURE_KEY])
        states, outputs = (
            tuple(Quantity(str(entry["name"]), str(entry["unit"])) for entry in fields[key])
            for key in ("states", "outputs")
        )
        recorded = (tuple(fields["image_shape"]), len(states), len(outputs))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DeckpilotError("its metadata is damaged; export the model again") from error
    if recorded != (shown.image_shape, len(shown.states), len(shown.outputs)):
        raise DeckpilotError("its metadata does not describe its graph; export the model again")
    return Signature(shown.image_shape, states, outputs, view or View.MIDDLE)


def _metadata(model: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def _is_frontnet(model: ModelProto, shown: Signature) -> bool:
    """Whether another tool's file is a pose network, which is trained on the camera's crop."""
    names = [output.name for output in shown.outputs]
    kernels = [
        list(attribute.ints)
        for node in model.graph.node
        for attribute in node.attribute
        if (node.op_type, attribute.name) == ("Conv", "kernel_shape")
    ]
    return shown.image_shape[1:] in POSE_INPUT_SIZES and (
        CROP_ROW in shown.states
        or {part.name for part in POSE} <= set(names)
        or (kernels == _FRONTNET_KERNELS and len(names) == len(POSE))
    )


def split_inputs(model: ModelProto) -> tuple[ValueInfoProto, list[ValueInfoProto]]:
    """The image input and the state inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}  # old files list these too
    inputs = [value for value in model.graph.input if value.name not in weights]
    images = [value for value in inputs if len(value.type.tensor_type.shape.dim) == 4]
    if len(images) != 1:
        raise DeckpilotError(
            f"the model has {len(images)} inputs of shape (batch, channels, rows, columns); "
            "export it with exactly one"
        )
    for value in inputs:
        if value.type.tensor_type.elem_type != TensorProto.FLOAT:
            raise DeckpilotError(f"input {value.name!r} is not float32; export a float32 model")
    return images[0], [value for value in inputs if value.name != images[0].name]


def single_shape(value: ValueInfoProto) -> tuple[int, ...]:
    """The shape of an input or output when the batch is one image."""
    shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    if shape and shape[0] <= 0:
        shape[0] = 1
    if min(shape, default=1) <= 0:
        raise DeckpilotError(
            f"{value.name!r} has no fixed size; export with only the batch axis dynamic"
        )
    return tuple(shape)


def one_line(error: Exception) -> str:
    """Another library's message, short enough to quote in ours."""
    return " ".join(str(error).split())[:200]


def _read(path: Path) -> ModelProto:
    if not path.is_file():
        raise DeckpilotError("there is no such file; give the path of an ONNX model")
    _check_size(path.stat().st_size)
    try:
        model = onnx.load_from_string(path.read_bytes())
    except OSError as error:
        raise DeckpilotError(f"{error.strerror}; make the file readable") from error
    except Exception as error:
        raise DeckpilotError(
            "it is truncated, damaged or not an ONNX file; copy or export it again"
        ) from error
    if not model.graph.node or not _has_valid_text(model):
        raise DeckpilotError("it is empty, damaged or not an ONNX file; copy or export it again")
    if len(model.graph.node) > MAX_NODES:
        raise DeckpilotError(f"it has more than {MAX_NODES} nodes; use a smaller network")
    _load_side_files(model, path.parent)
    try:
        onnx.checker.check_model(model)
    except Exception as error:
        raise DeckpilotError(
            f"it is not valid ONNX ({one_line(error)}); export it again"
        ) from error
    return model


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise DeckpilotError(
            f"it is larger than {MAX_BYTES >> 20} MiB, far more than GAP8 holds; "
            "use a smaller network"
        )


def _has_valid_text(message: Message) -> bool:
    """Protobuf hands over a string that is not UTF-8 as bytes, instead of failing."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for item in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(item, bytes) or not (isinstance(item, str) or _has_valid_text(item)):
                    return False
    return True


def _load_side_files(model: ModelProto, folder: Path) -> None:
    """PyTorch's newer exporter puts the weights in a second file. onnx confines it to `folder`."""
    size = 0
    attributes = [attribute.t for node in model.graph.node for attribute in node.attribute]
    for tensor in filter(
        external_data_helper.uses_external_data, [*model.graph.initializer, *attributes]
    ):
        place = {entry.key: entry.value for entry in tensor.external_data}
        location = place.get("location", "")
        try:
            size += int(place.get("length") or (folder / location).stat().st_size)
            _check_size(size)
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise DeckpilotError(
                f"its weights are in {location!r}, which is missing, damaged or outside the "
                "model's folder; keep the two files together"
            ) from error
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


def _put_channels_first(model: ModelProto) -> None:
    """Keras writes (N, H, W, C). Such a model gets our layout, and a Transpose to its own."""
    image, _ = split_inputs(model)
    _, rows, columns, channels = single_shape(image)
    readers = [node for node in model.graph.node if image.name in node.input]
    reorders = any(node.op_type in ("Transpose", "Reshape") for node in model.graph.node)
    is_convolved = any(node.op_type.startswith("Conv") for node in readers)
    is_last = channels in (1, 3) and min(rows, columns) > 4 and reorders and not is_convolved
    if not (is_last or _is_turned_first(model, image.name)) or is_ours(model):
        return
    turned = f"{image.name}/channels_last"
    for node in readers:
        node.input[:] = [turned if name == image.name else name for name in node.input]
    turn = onnx.helper.make_node("Transpose", [image.name], [turned], turned, perm=(0, 2, 3, 1))
    model.graph.node.insert(0, turn)
    sizes = channels, rows, columns
    for dim, size in zip(image.type.tensor_type.shape.dim[1:], sizes, strict=True):
        dim.dim_value = size


def _is_turned_first(model: ModelProto, image: str) -> bool:
    """Whether the graph itself brings the image's last axis to the front."""
    names = {image}
    for node in model.graph.node:
        if names.intersection(node.input):
            if node.op_type not in _ON_EACH_ELEMENT:
                orders = [list(attribute.ints) for attribute in node.attribute]
                return node.op_type == "Transpose" and orders == [[0, 3, 1, 2]]
            names.update(node.output)
    return False


def _shown_signature(model: ModelProto) -> Signature:
    image, states = split_inputs(model)
    batch, channels, rows, columns = single_shape(image)
    if batch != 1:
        raise DeckpilotError(f"its batch size is fixed at {batch}; export it with a batch of 1")
    if channels * rows * columns > MAX_IMAGE_VALUES:
        raise DeckpilotError(
            f"its image has more than {MAX_IMAGE_VALUES:,} values; use a smaller input"
        )
    outputs = list(model.graph.output)
    if not outputs:
        raise DeckpilotError("the model has no output; export it again")
    if _has_unstated_sizes(outputs):
        outputs = _inferred_outputs(model)
    named_states = [
        {q.name: q for q in ATTITUDE}.get(state.name, state) for state in _quantities(states)
    ]
    return Signature((channels, rows, columns), tuple(named_states), _quantities(outputs))


def _has_unstated_sizes(values: list[ValueInfoProto]) -> bool:
    return any(d.dim_value <= 0 for value in values for d in value.type.tensor_type.shape.dim[1:])


def _inferred_outputs(model: ModelProto) -> list[ValueInfoProto]:
    """With a dynamic batch, exporters often leave an output's other sizes unstated too."""
    single = ModelProto()
    single.CopyFrom(model)
    del single.graph.value_info[:]
    image, states = split_inputs(single)
    for value in (image, *states):
        for dim, size in zip(value.type.tensor_type.shape.dim, single_shape(value), strict=True):
            dim.dim_value = size
    try:
        outputs = list(onnx.shape_inference.infer_shapes(single, data_prop=True).graph.output)
        if not _has_unstated_sizes(outputs):
            return outputs
        # Inference cannot follow the nodes with which PyTorch computes a Pad's sizes.
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        session = onnxruntime.InferenceSession(
            single.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        zeros = {value.name: np.zeros(single_shape(value), "f") for value in (image, *states)}
        return [
            onnx.helper.make_tensor_value_info(output.name, TensorProto.FLOAT, result.shape)
            for output, result in zip(outputs, session.run(None, zeros), strict=True)
        ]
    except Exception as error:
        raise DeckpilotError(
            f"its shapes are inconsistent ({one_line(error)}); export it again"
        ) from error


def _quantities(values: list[ValueInfoProto]) -> tuple[Quantity, ...]:
    sizes = [math.prod(single_shape(value)) for value in values]
    if sum(sizes) > MAX_QUANTITIES:
        raise DeckpilotError(
            f"it has more than {MAX_QUANTITIES:,} outputs or states; use a smaller network"
        )
    return tuple(
        Quantity(value.name if size == 1 else f"{value.name}_{index}")
        for value, size in zip(values, sizes, strict=True)
        for index in range(size)
    )
