"""What a user must be told about the meaning of a model's outputs."""

from dataclasses import dataclass

from deckpilot.graph.ir import Network
from deckpilot.graph.signature import OF_RAW, RAW, GreyEffect, Signature
from deckpilot.quantize.grey import grey_effect
from deckpilot.quantize.probes import probe_images

_PROBES = 32


@dataclass(frozen=True)
class GreyReport(GreyEffect):
    on_calibration_images: bool  # or else, for want of colour among them, on made-up pictures

    def __str__(self) -> str:
        images = "colour calibration images" if self.on_calibration_images else "made-up pictures"
        text = (
            f"On {self.images} {images}, grey pixels change an output by {self.change:.3g} on "
            f"average, where it varies by {self.spread:.3g}"
        )
        if self.same_answer is None:
            return f"{text}."
        return f"{text}; the largest output stays the same in {self.same_answer:.0%}."


def grey_report(network: Network) -> GreyReport:
    """For a colour model."""
    effect = network.grey_effect or grey_effect(
        network, probe_images(_PROBES, network.signature.image_shape)
    )
    assert effect
    return GreyReport(**vars(effect), on_calibration_images=bool(network.grey_effect))


def raw_outputs_note(signature: Signature) -> str | None:
    units = {output.unit for output in signature.outputs}
    if not units & {RAW, OF_RAW}:
        return None
    saturated = ", and a sigmoid or softmax of them gives only 0 or 1" * (OF_RAW in units)
    return (
        f"the outputs are NEMO's raw integers, not real values{saturated}; give NEMO's file with "
        "--output-scale, the eps of its last layer, and any --output-bias"
    )
