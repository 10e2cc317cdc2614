"""Finding the motion capture's time at a recording's start, from how the drone turned in both."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deckpilot.data.recording.mocap.body import Track
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles, wrap_angle

_STEP = 0.01
_TURN_STEPS = 20  # comparing changes over this long removes mounting angles and the yaw's drift
_FINE_TURN_STEPS, _SLOPE_SECONDS = 40, 0.04
_SHOWS_DRIFT_SECONDS = 30  # the spread in time that the turns need
_MIN_STEPS = 300
_MIN_CORRELATION = 0.8
_REMEDY = "give --offset or --wall-clock, or turn and rock the drone unevenly while recording"


class Clock(NamedTuple):
    """The motion capture's, against the recording's."""

    offset: float
    drift: float = 0.0  # seconds gained each second

    def at(self, times: Doubles) -> Doubles:
        return self.offset + times * (1 + self.drift)


def own_track(attitude: Doubles) -> Track:
    """`attitude` is the drone's own: rows of time, yaw, pitch and roll."""
    return Track(attitude[:, 0], np.zeros((len(attitude), 3)), attitude[:, 1:])


def estimate_clock(attitude: Doubles, readings: Sequence[Track]) -> Clock:
    """`readings` are the drone's captured track, with each axis that may be up."""
    if len(attitude) < 2:
        raise DeckpilotError(f"the recording has no attitude to match the clocks by; {_REMEDY}")
    errors = []
    # The yaw alone still matches if the body's x is not forward.
    for angles in range(readings[0].angles.shape[1], 0, -2):
        own, matches = own_track(attitude[:, : 1 + angles]), []
        for drone in readings:
            try:
                matches.append(_match(own, replace(drone, angles=drone.angles[:, :angles])))
            except DeckpilotError as error:
                errors.append(error)
        if matches:
            return max(matches)[1]
    raise errors[0]


def _match(own: Track, drone: Track) -> tuple[float, Clock]:
    """The correlation, and the clock."""
    own_turns = _turns(own)
    scores = _correlations(_turns(drone), own_turns)
    peaks = 1 + np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:]))
    peaks = peaks[np.argsort(-scores[peaks])]
    if not len(peaks) or scores[peaks[0]] < _MIN_CORRELATION:
        raise DeckpilotError(f"the drone's turns match the recording's at no time; {_REMEDY}")
    best = scores[peaks[0]]
    rival = scores[peaks[np.abs(peaks - peaks[0]) > _TURN_STEPS]].max(initial=0)
    if 1 - rival < 2 * (1 - best) + 0.02:
        raise DeckpilotError(f"the drone's turns match the recording's at several times; {_REMEDY}")
    lag = peaks[0] - (len(own_turns) - 1)
    return best, _refined(own, drone, drone.times[0] - own.times[0] + lag * _STEP)


def _refined(own: Track, drone: Track, offset: float) -> Clock:
    """By least squares. Jitter ripples the correlation, so its peak may be several steps off."""
    times, clock = np.arange(own.times[0], own.times[-1], _STEP), Clock(float(offset))

    def turns(track: Track, moments: Doubles) -> Doubles:
        angles = track.at(moments)[1]
        return wrap_angle(angles[_FINE_TURN_STEPS:] - angles[:-_FINE_TURN_STEPS])

    own_turns = turns(own, times)
    for _ in range(3):
        before, now, after = (
            turns(drone, clock.at(times) + n * _SLOPE_SECONDS) for n in (-1, 0, 1)
        )
        slope, miss = (after - before) / (2 * _SLOPE_SECONDS), own_turns - now
        known = np.flatnonzero(~np.isnan(slope + miss).any(axis=1))
        if len(known) < _FINE_TURN_STEPS:
            break
        slope = slope[known] - slope[known].mean(axis=0)  # so that the yaw's drift does not count
        weights, pulls = (slope**2).sum(axis=1) + 1e-12, (slope * miss[known]).sum(axis=1)
        middle = np.average(times[known], weights=weights)
        apart = times[known] - middle
        shows_drift = np.average(apart**2, weights=weights) > _SHOWS_DRIFT_SECONDS**2
        drift = float(pulls @ apart / (weights @ apart**2)) if shows_drift else 0.0
        step = np.clip(pulls.sum() / weights.sum(), -_SLOPE_SECONDS, _SLOPE_SECONDS)
        clock = Clock(float(clock.offset + step - drift * middle), clock.drift + drift)
    return clock


def _turns(track: Track) -> Doubles:
    angles = track.at(np.arange(track.times[0], track.times[-1], _STEP))[1]
    return wrap_angle(angles[_TURN_STEPS:] - angles[:-_TURN_STEPS])


def _correlations(first: Doubles, second: Doubles) -> Doubles:
    """For every lag, over the samples that both have. 0 where those are too few or too still."""
    if min(len(first), len(second)) < _MIN_STEPS:
        return np.zeros(0)

    def sums(left: Doubles, right: Doubles) -> Doubles:
        lags = len(left) + len(right) - 1
        size = 1 << lags.bit_length()
        return np.fft.irfft(np.fft.rfft(left, size) * np.fft.rfft(right[::-1], size))[:lags]

    has_first, has_second = (1.0 - np.isnan(turns[:, 0]) for turns in (first, second))
    first, second = np.nan_to_num(first), np.nan_to_num(second)
    overlap = sums(has_first, has_second)
    products = sum(sums(left, right) for left, right in zip(first.T, second.T, strict=True))
    energies = sums((first**2).sum(axis=1), has_second), sums(has_first, (second**2).sum(axis=1))
    enough = overlap > max(_MIN_STEPS, min(has_first.sum(), has_second.sum()) / 2)
    enough &= np.minimum(*energies) > overlap * np.radians(0.1) ** 2
    return np.where(enough, products / np.sqrt(np.maximum(energies[0] * energies[1], 1e-12)), 0)
