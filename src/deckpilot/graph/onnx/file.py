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
from deckpilot.graph.signature import ATTITUDE, CROP_ROW, POSE, OwnInput, Quantity, Signature

IMAGE, OUTPUT, BATCH = "image", "output", "batch"
OPSET = 17
FORMAT_VERSION = 2  # which adds the whole view, own inputs and operators; others are version 1
FATAL_ONLY = 4  # as onnxruntime's log level

MAX_BYTES = 256 * 2**20
MAX_NODES = 5000
MAX_IMAGE_VALUES = 2**22
MAX_QUANTITIES = 2**16

_VERSION_KEY, _SIGNATURE_KEY = "deckpilot.format", "deckpilot.signature"
OUTLINE_KEY, _VIEW_KEY = "deckpilot.layers", "deckpilot.view"
_FRONTNET_KERNELS = [[5, 5], *[[3, 3]] * 6]
_OWN_INPUT_KEY = "deckpilot.input"


def load_onnx(path: Path) -> ModelProto:
    """A valid model with a usable signature, and with all its weights in memory."""
    with naming(path):
        model = parse_onnx(read_bytes(path), path.parent)
        signature_of(model)
    return model


def save_onnx(model: ModelProto, path: Path) -> None:
    with replacing_file(path) as staging:
        staging.write_bytes(model.SerializeToString(deterministic=True))


def is_integer_model(model: ModelProto) -> bool:
    """Whether it is one of our int8 files."""
    return OUTLINE_KEY in _metadata(model)


def is_ours(model: ModelProto) -> bool:
    return _VERSION_KEY in _metadata(model)


def describe(model: ModelProto, signature: Signature, version: int = 1) -> None:
    """Record the format version and the signature in the model's metadata."""
    fields = asdict(signature)
    del fields["view"], fields["own_input"]
    recorded = {_VERSION_KEY: str(version), _SIGNATURE_KEY: json.dumps(fields)}
    if signature.view is View.WHOLE:
        recorded |= {_VERSION_KEY: str(FORMAT_VERSION), _VIEW_KEY: signature.view.value}
    if signature.own_input:
        own = json.dumps(asdict(signature.own_input))
        recorded |= {_VERSION_KEY: str(FORMAT_VERSION), _OWN_INPUT_KEY: own}
    others = {k: v for k, v in _metadata(model).items() if k not in (_VIEW_KEY, _OWN_INPUT_KEY)}
    onnx.helper.set_model_props(model, others | recorded)


def with_view(model: ModelProto, view: View | None) -> ModelProto:
    """The model, set to see that part of a picture. None leaves it as it is."""
    if view is None:
        return model
    changed = ModelProto()
    changed.CopyFrom(model)
    if is_ours(model):
        signature = signature_of(model)  # an int8 graph may need its version for its operators
        version = int(_metadata(model)[_VERSION_KEY]) if is_integer_model(model) else 1
        describe(changed, replace(signature, view=view), version)
    else:
        onnx.helper.set_model_props(changed, _metadata(model) | {_VIEW_KEY: view.value})
    return changed


def with_own_input(model: ModelProto, own: OwnInput) -> ModelProto:
    onnx.helper.set_model_props(model, _metadata(model) | {_OWN_INPUT_KEY: json.dumps(asdict(own))})
    return model


def _own_input(text: str, shown: Signature) -> OwnInput:
    try:
        fields = json.loads(text)
        gain, offset = (tuple(map(float, fields[key])) for key in ("gain", "offset"))
        name, shape, dtype = str(fields["name"]), tuple(map(int, fields["shape"])), fields["dtype"]
        flags = bool(fields["channels_last"]), bool(fields["takes_pictures"])
        states = tuple((str(n), float(s), int(z)) for n, s, z in fields.get("integer_states", ()))
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
        raise DeckpilotError("its metadata is damaged; export the model again") from error
    fits = math.prod(shape) == math.prod(shown.image_shape) and dtype in (
        "float32",
        "int8",
        "uint8",
    )
    if not fits or len(gain) != len(offset) or len(gain) not in (0, shown.image_shape[0]):
        raise DeckpilotError("its metadata does not describe its graph; export the model again")
    return OwnInput(name, shape, dtype, flags[0], gain, offset, flags[1], states)


def signature_of(model: ModelProto) -> Signature:
    """The recorded signature; for another tool's file, what its inputs and outputs show."""
    metadata = _metadata(model)
    if metadata.get(_VERSION_KEY, "1") not in map(str, range(1, FORMAT_VERSION + 1)):
        raise DeckpilotError(
            f"its format version is {metadata[_VERSION_KEY]!r} and this deckpilot reads up to "
            f"version {FORMAT_VERSION}; upgrade deckpilot"
        )
    shown, view = _shown_signature(model), None
    if _OWN_INPUT_KEY in metadata:
        shown = replace(shown, own_input=_own_input(metadata[_OWN_INPUT_KEY], shown))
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
    return Signature(shown.image_shape, states, outputs, view or View.MIDDLE, shown.own_input)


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


def fed_inputs(model: ModelProto) -> list[ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}  # old files list these too
    return [value for value in model.graph.input if value.name not in weights]


def main_input(model: ModelProto) -> ValueInfoProto:
    """The one with the most axes, and of those the largest."""

    def size(value: ValueInfoProto) -> tuple[int, int]:
        return len(value.type.tensor_type.shape.dim), math.prod(single_shape(value))

    if not (inputs := fed_inputs(model)):
        raise DeckpilotError("the model has no input; export it again")
    return max(inputs, key=size)


def split_inputs(model: ModelProto) -> tuple[ValueInfoProto, list[ValueInfoProto]]:
    """The image input and the state inputs."""
    inputs, image = fed_inputs(model), main_input(model)
    if len(shape := single_shape(image)) != 4:
        raise DeckpilotError(
            f"input {image.name!r} has the shape {shape}; "
            "export it with a batch of 1 and up to 3 more axes"
        )
    for value in inputs:
        if value.type.tensor_type.elem_type != TensorProto.FLOAT:
            raise DeckpilotError(f"input {value.name!r} is not float32; export a float32 model")
    return image, [value for value in inputs if value.name != image.name]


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


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise DeckpilotError("there is no such file; give the path of an ONNX model")
    _check_size(path.stat().st_size)
    try:
        return path.read_bytes()
    except OSError as error:
        raise DeckpilotError(f"{error.strerror}; make the file readable") from error


def parse_onnx(data: bytes, folder: Path) -> ModelProto:
    try:
        model = onnx.load_from_string(data)
    except Exception as error:
        raise DeckpilotError(
            "it is truncated, damaged or not an ONNX file; copy or export it again"
        ) from error
    if not model.graph.node or not _has_valid_text(model):
        raise DeckpilotError("it is empty, damaged or not an ONNX file; copy or export it again")
    if len(model.graph.node) > MAX_NODES:
        raise DeckpilotError(f"it has more than {MAX_NODES} nodes; use a smaller network")
    _load_side_files(model, folder)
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
