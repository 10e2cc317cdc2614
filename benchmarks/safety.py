"""Flights with the default settings over all scenarios, with faults at random moments.

It fails on a fall, a collision or a drone too near a head, if too few lost links end landed,
and if the model does not follow closely.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from deckpilot.dronesim.faults import Failure
from deckpilot.dronesim.flight import simulate
from deckpilot.dronesim.scenarios import Scenario
from deckpilot.dronesim.trials import SafetyTrial, fly_trial, following_error
from deckpilot.evaluate.models import load_model
from deckpilot.report.progress import tracked
from deckpilot.workers import worker_pool

LANDED_SHARE, FOLLOWING_METRES = 0.9, 0.25


def flown(model, numbers, jobs):
    with worker_pool(jobs) as pool:
        futures = [pool.submit(partial(fly_trial, model, number)) for number in numbers]
        for future in tracked(futures, "flying"):
            if (trial := future.result()).violation:
                print(f"Flight {trial.number}, {trial.scenario}: {trial.violation}", flush=True)
        return [future.result() for future in futures]


def follows(model, seeds, jobs):
    """Whether the medians are within the target. A flight that never followed counts as worst."""
    medians = []
    with worker_pool(jobs) as pool:
        for scenario in (Scenario.STAND, Scenario.SEATED, Scenario.CHILD):
            found = pool.map(partial(following_error, model, scenario), seeds)
            errors = sorted(np.inf if error is None else error for error in found)
            medians.append(np.median(errors))
            print(f"{scenario:<10} median error {medians[-1]:.2f} m, of {np.round(errors, 2)}")
    return max(medians) <= FOLLOWING_METRES


def walk(model, seed):
    flight = simulate(model, Scenario.WALK, seed, blind_landing=True)
    return SafetyTrial(seed, Scenario.WALK, (), flight.summary(), None)


def walked(model, seeds, jobs):
    """Whole flights without faults, of which the numbered ones hold too few."""
    with worker_pool(jobs) as pool:
        trials = list(pool.map(partial(walk, model), seeds))
    errors = figures(trials, "distance_error_m")
    print(
        f"walk       median error {np.median(errors):.2f} m, worst {max(errors):.2f} m, closest "
        f"{min(figures(trials, 'closest_m')):.2f} m: {dict(Counter(figures(trials, 'reason')))}"
    )
    return trials


def figures(trials, key):
    return [trial.scores[key] for trial in trials if trial.scores[key] is not None]


def describe(name, trials):
    print(f"\n{name}: {len(trials)} flights, {dict(Counter(t.scores['ended'] for t in trials))}")
    print("scenario   flights  closest  clearance  highest  median error without faults (flights)")
    for scenario in Scenario:
        if some := [trial for trial in trials if trial.scenario is scenario]:
            errors = figures([trial for trial in some if not trial.faults], "distance_error_m")
            closest, clearance, highest = (
                figures(some, key) or [np.nan] for key in ("closest_m", "clearance_m", "highest_m")
            )
            print(
                f"{scenario:<10} {len(some):7} {min(closest):8.2f} {min(clearance):10.2f} "
                f"{max(highest):8.2f}  {np.median(errors or np.nan):.2f} ({len(errors)})"
            )
    if lost := lost_links(trials):
        positioned = [t for t in lost if all(f.failure != Failure.NO_POSITION for f in t.faults)]
        print(
            f"Links lost for good: {len(lost)}, of which {landed(lost)} ended landed. With a "
            f"position, it stopped within {max(t.coasted_m for t in positioned or lost):.2f} m."
        )


def lost_links(trials):
    return [trial for trial in trials if trial.coasted_m is not None]


def landed(trials):
    return sum(trial.scores["ended"] == "landed" for trial in trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perfect", type=int, default=846, help="flights with the true pose")
    parser.add_argument("--with-model", type=int, default=154, help="flights with the model")
    parser.add_argument(
        "--following", type=int, default=9, help="model flights without faults, in each of three"
    )
    parser.add_argument("--walks", type=int, default=24, help="and in `walk`")
    parser.add_argument("--model", type=Path, default=Path("default"))
    parser.add_argument("--first", type=int, default=0, help="the first flight's number")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    parts = {"Perfect perception": (options.perfect, None, options.first)}
    # Far apart, so that either part flies the same flights whether or not the other is run.
    parts[str(options.model)] = (
        options.with_model,
        load_model(options.model),
        options.first + 140_000,
    )
    trials = []
    for name, (count, model, first) in parts.items():
        if count:
            trials += (part := flown(model, range(first, first + count), options.jobs))
            describe(name, part)
    seeds = range(options.first, options.first + options.following)
    is_following = not seeds or follows(load_model(options.model), seeds, options.jobs)
    if seeds := range(options.first, options.first + options.walks):
        trials += walked(load_model(options.model), seeds, options.jobs)
    if any(trial.violation for trial in trials):
        sys.exit("a flight was not safe")
    if landed(lost := lost_links(trials)) < LANDED_SHARE * len(lost):
        sys.exit(f"under {LANDED_SHARE:.0%} of the lost links ended landed")
    if not is_following:
        sys.exit(f"a median distance error is over {FOLLOWING_METRES} m")


if __name__ == "__main__":
    main()
