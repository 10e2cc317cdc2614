"""The checks before a flight. Each says what it found and, if that is not right, what to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from deckpilot.choices import Camera
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import VERSION, Flag, Stage, Status, Trait
from deckpilot.firmware.native import load_library
from deckpilot.firmware.pilot.binding import take_off_volts
from deckpilot.firmware.pilot.settings import HIGHEST_FLOOR
from deckpilot.host.doctor.survey import Survey, take_survey
from deckpilot.host.links import Links
from deckpilot.host.links.deck import DeckLink
from deckpilot.host.links.drone import DroneLink
from deckpilot.host.links.telemetry import Info

_SURVEY_SECONDS = 1.0
_NEWEST_PROTOCOL = 12
_BRIGHTNESS = range(40, 201)
_SLOW_SECONDS, _STALE_SECONDS = 0.15, 0.3
_SUPERVISOR_FAULTS = {
    Info.LOCKED: ("locked by its watchdog or an emergency stop", "switch it off and on"),
    Info.TUMBLED: ("not upright", "stand it on level ground"),
    Info.CRASHED: ("it has crashed", "check the propellers, then switch it off and on"),
    Info.DECK_FAULT: ("a deck reports a fault", "reseat the decks"),
}
_STAGE_REMEDIES = {
    Stage.CLOCKS: "charge the battery",
    Stage.CLUSTER: "switch the drone off and on, then flash again",
    Stage.SELF_TEST: "flash again",
    Stage.CAMERA: "reseat the camera's connector",
    Stage.SPI: "update the ESP32's firmware with cfclient",
    Stage.WIFI: "flash again, and check the network's name, key and band",
}


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    finding: str
    remedy: str | None = None


@dataclass(frozen=True)
class Examination:
    checks: list[Check]
    status: Status | None


def judged(
    name: str, is_good: bool, finding: str, remedy: str, otherwise: Verdict = Verdict.FAILED
) -> Check:
    return Check(name, Verdict.OK, finding) if is_good else Check(name, otherwise, finding, remedy)


def require_passed(checks: list[Check]) -> None:
    for check in checks:
        if check.verdict is Verdict.FAILED:
            raise DeckpilotError(f"{check.name}: {check.finding}; {check.remedy}")


def examine(
    links: Links, build_id: str | None = None, settings: FollowerSettings | None = None
) -> Examination:
    """Every check that needs no hands. A link that is down does not hide the other's results."""
    load_library()
    checks, drone, deck = list[Check](), None, None
    try:
        drone = links.drone
    except DeckpilotError as error:
        checks.append(_no_link("drone link", error))
    try:
        deck = links.deck
    except DeckpilotError as error:
        checks.append(_no_link("deck link", error))
    found = take_survey(drone, deck, _SURVEY_SECONDS if drone or deck else 0)
    if drone:
        checks += _drone_checks(drone, found, settings or FollowerSettings())
    if drone and "bcLighthouse4" in drone.telemetry.decks:
        checks.append(_lighthouse_check(isinstance(links.deck_address, str), found.is_old_image))
    if deck:
        checks += _deck_checks(deck, found, build_id)
    if drone and found.ages:
        checks += _timing_checks(found)
    return Examination(checks, found.status)


def _no_link(name: str, error: DeckpilotError) -> Check:
    finding, _, remedy = str(error).rpartition("; ")
    return Check(name, Verdict.FAILED, finding, remedy)


def _lighthouse_check(is_serial: bool, is_old_image: bool) -> Check:
    is_shared = is_serial or is_old_image
    return judged(
        "lighthouse",
        not is_shared,
        f"the deck's UART {'sends on' if is_shared else 'leaves'} the Lighthouse deck's wire",
        "reach the deck by Wi-Fi" if is_serial else "build again with this deckpilot, and flash",
    )


def _drone_checks(drone: DroneLink, found: Survey, settings: FollowerSettings) -> Iterator[Check]:
    rate, telemetry = len(found.states) / found.seconds, drone.telemetry
    yield judged(
        "drone link",
        rate >= 50,
        f"{rate:.0f} states a second{_round_trip(found.drone_round_trips)}",
        "move closer, use the 2M rate, try another channel, or close busy programs",
        Verdict.WARNING if found.states else Verdict.FAILED,
    )
    if not found.states:
        return
    yield judged(
        "versions",
        drone.protocol <= _NEWEST_PROTOCOL,
        f"firmware {drone.firmware_version() or 'unknown'}, protocol {drone.protocol}",
        f"deckpilot knows protocols up to {_NEWEST_PROTOCOL}; look for a newer deckpilot",
        Verdict.WARNING,
    )
    yield judged(
        "decks",
        "bcAI" in telemetry.decks,
        ", ".join(sorted(telemetry.decks)) or "none",
        "the AI-deck (bcAI) is not among them; reseat it with the drone switched off, and "
        "remove a Loco deck, beside which no deck starts",
    )
    faults = [words for bit, words in _SUPERVISOR_FAULTS.items() if telemetry.supervisor & bit]
    if faults:
        yield Check("supervisor", Verdict.FAILED, *faults[0])
    else:
        is_flying = bool(telemetry.supervisor & Info.FLYING)
        finding = "flying, or only just landed" if is_flying else "ready"
        yield judged(
            "supervisor", not is_flying, finding, "land it (`fly --land`), and wait for 2 s"
        )
    control = telemetry.control_problem
    yield judged("controller", not control, control or "stock PID", "set it back, with cfclient")
    problem = telemetry.positioning(drone.now()).problem()
    yield judged(
        "position",
        problem is None,
        f"there is no position estimate: {problem}"
        if problem
        else f"from {' and '.join(sorted(telemetry.position_sources(drone.now())))}",
        "fit a Flow deck over a textured floor, or set up Lighthouse or motion capture "
        "with stabilizer.estimator = 2",
    )
    if problem is None:
        height = found.states[-1].position[2]
        remedy = "it will not take off above the floor; stand it there, and let that be z = 0"
        yield judged("height", height <= HIGHEST_FLOOR, f"{height:.2f} m", remedy, Verdict.WARNING)
    volts = found.states[-1].battery_volts
    needed = take_off_volts(settings, found.states[-1].low_volts)
    yield judged(
        "battery", volts >= needed, f"{volts:.2f} V", f"charge it; take-off needs {needed:.2f} V"
    )


def _deck_checks(deck: DeckLink, found: Survey, build_id: str | None) -> Iterator[Check]:
    if not (status := found.status):
        other = deck.decoder.other_version
        yield Check(
            "deck link",
            Verdict.FAILED,
            "the deck does not answer" if other is None else f"messages of version {other}",
            "close other programs that use it, and flash a build with `deckpilot flash`"
            if other is None
            else f"this deckpilot speaks version {VERSION}; build and flash again",
        )
        return
    yield Check("deck link", Verdict.OK, f"it answers{_round_trip(found.deck_round_trips)}")
    running = f"{status.build_id:016x}"
    is_expected = build_id in (None, running)
    finding = running if is_expected else f"the deck runs {running}, not {build_id}"
    yield judged("build", is_expected, finding, "write your build with `deckpilot flash`")
    if status.traits & Trait.DAMAGED_WEIGHTS:
        finding = "the weights in flash are missing or damaged, as after an interrupted write"
        yield Check("bring-up", Verdict.FAILED, finding, "flash again, with the drone on USB power")
        return
    if failed := [stage for stage in Stage if not status.stages & stage]:
        # A deck on a serial port flies without the ESP32.
        verdict = Verdict.WARNING if failed[0] in (Stage.SPI, Stage.WIFI) else Verdict.FAILED
        name = str(failed[0].name).lower().replace("_", "-")
        yield Check("bring-up", verdict, f"the {name} stage failed", _STAGE_REMEDIES[failed[0]])
    else:
        yield Check("bring-up", Verdict.OK, f"all {len(Stage)} stages passed")
    yield _model_check(Trait(status.traits))
    if found.inquiry and found.inquiry.has_sample:
        yield _sensor_check(found.inquiry.sensor, Trait(status.traits))
    is_dark = status.brightness < _BRIGHTNESS.start
    yield judged(
        "exposure",
        status.brightness in _BRIGHTNESS,
        f"mean {status.brightness} of 255, at {status.exposure_us / 1000:.1f} ms "
        f"and gain {status.gain}",
        "add light, and uncover the lens" if is_dark else "turn the camera away from bright light",
        Verdict.WARNING,
    )
    yield _predictions_check(found, status)


def _predictions_check(found: Survey, status: Status) -> Check:
    camera_remedy = "reseat the camera's connector, then switch the drone off and on"
    half, rate = len(found.predictions) / 2, found.predictions_a_second
    if sum(bool(p.flags & Flag.REPEATED_FRAME) for p in found.predictions) > half:
        return Check("predictions", Verdict.FAILED, "the camera's picture is frozen", camera_remedy)
    if sum(not np.isfinite(p.outputs).all() for p in found.predictions) > half:
        remedy = "try the build with `deckpilot predict`, and flash a sound one"
        return Check("predictions", Verdict.FAILED, "they are not numbers", remedy)
    return judged(
        "predictions",
        bool(found.predictions),
        f"{rate:.{int(rate < 10)}f} a second; since its start the deck has "
        f"restarted the camera {status.camera_restarts} and the link {status.link_restarts} times",
        camera_remedy,
    )


def _sensor_check(sensor: Camera | None, traits: Trait) -> Check:
    built_for = Camera.COLOUR if Trait.COLOUR_CAMERA in traits else Camera.GREY
    if sensor is None:
        finding = f"the image is for the {built_for} one, and this view does not show which it is"
        return Check("camera", Verdict.WARNING, finding, "point it at lit, colourful things")
    return judged(
        "camera",
        sensor is built_for,
        f"the sensor is the {sensor} one, and the image is for the {built_for} one",
        f"build with --camera {sensor}, and flash again",
    )


def _model_check(traits: Trait) -> Check:
    if Trait.POSE not in traits:
        return Check(
            "model", Verdict.OK, "it gives no pose, so it flies with any controller but follow"
        )
    return judged(
        "model",
        Trait.PRESENCE in traits,
        f"a pose, {'with' if Trait.PRESENCE in traits else 'without'} a presence output",
        "it would follow an empty room, so `fly` needs --blind-seconds",
        Verdict.WARNING,
    )


def _timing_checks(found: Survey) -> Iterator[Check]:
    remedy = "move closer, close busy programs, or put the radio on a channel far from the Wi-Fi's"
    median, slow = np.percentile(found.ages, (50, 95))
    running = np.median([(p.finished_us - p.captured_us) % 2**32 for p in found.predictions]) / 1e6
    yield judged(
        "latency",
        slow < _SLOW_SECONDS,
        f"from exposure to here, {median * 1000:.0f} ms; 95% within {slow * 1000:.0f} ms",
        f"the network takes {running * 1000:.0f} ms of that; fly with a faster one"
        if running > median / 2
        else remedy,
        Verdict.WARNING if median < _STALE_SECONDS else Verdict.FAILED,
    )
    fresh = np.mean([not p.flags & Flag.STALE_ATTITUDE for p in found.predictions])
    finding = f"in time for {fresh:.0%} of frames"
    yield judged("attitude", bool(fresh >= 0.8), finding, remedy, Verdict.WARNING)


def _round_trip(trips: list[float]) -> str:
    return f", round trip {np.median(trips) * 1000:.0f} ms" if trips else ""
