"""From a model's file to predictions on the simulated deck: python benchmarks/deck.py [MODEL...]

The deck's outputs are compared with `predict`'s on the same frame. The times in seconds are this
computer's processor time, and the memory is the most that the run has taken so far.
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from deckpilot.choices import Camera
from deckpilot.codegen.build import BuildOptions
from deckpilot.evaluate.models import load_network
from deckpilot.evaluate.predict import Predictor
from deckpilot.firmware.budget import Budget
from deckpilot.firmware.build import DECKS_NETWORK_FOLDER, IMAGE_FILE, build
from deckpilot.firmware.messages import Prediction, SetCamera
from deckpilot.firmware.picture import PicturePlan
from deckpilot.firmware.simulated import RunningImage
from deckpilot.host.deck import Deck
from deckpilot.host.results import ResultLink

COLUMNS = (
    *("model", "camera", "image, kB", "streamed, kB", "build, s", "memory, MB", "predict, s"),
    *("network, ms", "after last pixel, ms", "after exposure, ms", "a second", "outputs"),
)
SECONDS, FEWEST_PREDICTIONS = 0.2, 2


def usage():
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def timed(action):
    before, result, after = usage(), action(), usage()
    return result, sum(b[0] + b[1] - a[0] - a[1] for a, b in zip(before, after, strict=True))


class TimedLink:
    def __init__(self, image):
        self.image, self.send, self.sent_at = image, image.send, {}

    def receive(self):
        heard = self.image.run(0.002)
        self.sent_at |= {m.frame: time for time, m in heard if isinstance(m, Prediction)}
        return [message for _, message in heard]


def fly(folder, frame, frame_rate):
    """The predictions, and the seconds until each was sent from its last pixel and its exposure."""
    image = RunningImage(folder)
    image.deck.scene = lambda _: frame
    image.boot()
    if frame_rate:
        image.send(SetCamera(frame_rate, 0, 0))
        image.run(0.1)
    link, predictions, end = TimedLink(image), [], image.deck.time + SECONDS
    deck = Deck(ResultLink(link), lambda: image.deck.time)
    while image.deck.time < end or len(predictions) < FEWEST_PREDICTIONS:
        predictions += deck.poll()
    last = predictions[-1]
    sent, running = link.sent_at[last.frame], (last.finished_us - last.captured_us) % 2**32 / 1e6
    seen = min(image.deck.frames, key=lambda frame: abs(sent - running - frame.last_pixel_time))
    return predictions, sent - seen.last_pixel_time, sent - seen.time


def measure(path, folder, camera, frame_rate):
    def load_and_build():
        network = load_network(path)
        chosen = camera or (Camera.COLOUR if network.signature.image_shape[0] == 3 else Camera.GREY)
        return PicturePlan(network.signature, chosen), *build(network, folder, camera=chosen)

    (picture, manifest, reason), build_seconds = timed(load_and_build)
    megabytes = max(part.ru_maxrss for part in usage()) // 1000
    if reason:
        return [path.stem, picture.camera, reason]
    frame = np.random.default_rng(0).integers(40, 170, picture.frame, np.uint8)
    Image.fromarray(frame).save(folder / "frame.png")
    [wanted], seconds = timed(lambda: Predictor(folder).predict([folder / "frame.png"], pitch=0.0))
    predictions, after_last_pixel, after_exposure = fly(folder, frame, frame_rate)
    gaps = np.diff([prediction.finished_us for prediction in predictions]) % 2**32
    is_equal = all(np.array_equal(p.outputs, wanted.output) for p in predictions)
    streamed = sum(stage.streamed_bytes for stage in manifest.stages)
    if (folder / DECKS_NETWORK_FOLDER).exists():  # the manifest then describes the library alone
        plan = Budget.of(load_network(path), picture.camera, BuildOptions()).share().plan
        streamed = sum(map(plan.streamed_bytes, range(len(manifest.stages))))
    times = wanted.cycles / 175e6, after_last_pixel, after_exposure
    return [
        *(path.stem, picture.camera),
        *(f"{size / 1000:,.0f}" for size in ((folder / IMAGE_FILE).stat().st_size, streamed)),
        *(f"{build_seconds:.1f}", str(megabytes), f"{seconds:.1f}"),
        *(f"{1000 * time:.1f}" for time in times),
        *(f"{1e6 / gaps.mean():.1f}", "equal" if is_equal else "DIFFER"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=[Path("default")])
    parser.add_argument("--camera", type=Camera, help="by default the one that suits each model")
    parser.add_argument("--frame-rate", type=int, help="instead of the image's own")
    options = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    for path in options.models:
        with tempfile.TemporaryDirectory() as name:
            row = measure(path, Path(name), options.camera, options.frame_rate)
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
