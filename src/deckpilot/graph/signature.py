"""What a model takes and gives, whatever form it is in."""

from dataclasses import dataclass

from deckpilot.choices import View


@dataclass(frozen=True)
class Quantity:
    """One scalar input or output, such as `Quantity("x", "m")`. The unit may be empty."""

    name: str
    unit: str = ""


PITCH, ROLL, CROP_ROW = (
    Quantity("pitch", "rad"),
    Quantity("roll", "rad"),
    Quantity("crop_row", "px"),
)
ATTITUDE = (PITCH, ROLL, CROP_ROW)
# The units of NEMO's outputs, until the user gives their scale.
RAW, OF_RAW = "raw integer", "saturated, of raw integers"
PRESENCE = Quantity("presence")
POSE = (Quantity("x", "m"), Quantity("y", "m"), Quantity("z", "m"), Quantity("phi", "rad"))


@dataclass(frozen=True)
class OwnInput:
    """The main input as another tool's file declares it, which is how users save their tensors."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    channels_last: bool
    # The image's bytes are `round(value * gain + offset)`, by channel. A float model has neither.
    gain: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    takes_pictures: bool = True  # whether those bytes are pixels
    # The file's other 8-bit inputs, each with its scale and zero point.
    integer_states: tuple[tuple[str, float, int], ...] = ()


@dataclass(frozen=True)
class Signature:
    """An image of bytes, usually raw pixels, and some float states go in; floats come out."""

    image_shape: tuple[int, int, int]  # channels, rows, columns
    states: tuple[Quantity, ...]
    outputs: tuple[Quantity, ...]
    view: View = View.MIDDLE
    own_input: OwnInput | None = None

    @property
    def takes_pictures(self) -> bool:
        return self.own_input is None or self.own_input.takes_pictures

    @property
    def could_be_picture(self) -> bool:
        is_declared = self.own_input is None or len(self.own_input.shape) == 4
        return is_declared and self.image_shape[0] in (1, 3)


@dataclass(frozen=True)
class GreyEffect:
    """What grey pixels do to a colour model, as means over its outputs and some images."""

    images: int
    change: float  # of an output
    spread: float  # an output's standard deviation on the colour images
    same_answer: float | None  # the share of images that keep their largest output, if several
