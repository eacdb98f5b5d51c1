"""From logs to coefficients: guess, fit, set outliers aside, check the counts, and estimate the errors."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from upright.files.errors import BadInput
from upright.files.log.layout import Layout
from upright.files.log.schema import Log
from upright.identify.diagnosis.spikes import describe_spikes, without_spikes
from upright.identify.full.checks import (
    check_scales,
    describe_outliers,
    describe_unrecorded,
    find_outliers,
    unexplained_logs,
)
from upright.identify.full.flaws import describe_flaws, fit_flaws
from upright.identify.full.segments import FEWEST_ROWS, Indices
from upright.identify.full.shooting import ShootingEstimate, ShootingProblem, find_starts, misfit, solve
from upright.identify.full.start import POLE_KEYS, PULLS, first_estimate, free_keys, guess_from_each
from upright.identify.full.uncertainty import Trace, Validation, model_errors, standard_errors, validate
from upright.identify.full.vibration import find_resonance, unexplained_vibration
from upright.identify.rough.delays import command_seems_late, delay_keys
from upright.sim.equations import DELAY_KEYS
from upright.sim.rig import Rig

RECORD_MOVES = (
    "record about 30 s of steps of many sizes, both ways, with the pole hanging and swinging widely, "
    "as `upright calibrate` does"
)
RECORD_SWING = (
    "record at least 10 s of the pole swinging widely with its pivot held still, "
    "or if the rig was driven, name the columns with --position and --command"
)
ESSENTIAL = ("drive_gain", "pole_gravity", "pole_coupling")  # no policy can be trained without these
# The keys that change by the same factor when the lag and the damping's time constant are exchanged.
PER_INERTIA = ("drive_gain", "drive_damping", "drive_friction", "drive_recoil", "drive_lag_s", *PULLS)
FEWEST_SEGMENTS = 6  # about three swings
SEARCH_SEGMENTS = 240  # long logs are sampled down to this many, for all but the last steps of the fit
MOST_OUTLIERS = 0.4  # of a log's segments; with more, the equations are what is wrong
WELL_EXPLAINED, HARDLY_EXPLAINED = 0.2, 0.8  # the error, as a share of the movement
ROUGH, USELESS = 0.05, 0.5  # an essential coefficient's standard error, as a share of it
SHOWN = 2  # standard errors from 0, for a pull to be kept
CONTRADICTION = 4  # standard errors between the earlier fit and the new one
# The drive's delay and its lag have much the same effect. So the delay is fixed once it is found, and the error of
# their sum is stated as the lag's. Each delay gets this one.
DELAY_ERROR_S = 0.001
NOISE_ERROR = 0.1  # as a share of it, from the scatter of the few stretches that measure it
# Likewise for a resonance, whose frequency also changes a little with the pole's angle.
RESONANCE_ERRORS = {"vibration_hz": 0.03, "vibration_damping": 0.2, "vibration_gain": 0.1}
SHIFT_GAIN = 0.3  # in the logarithm of the two sensors' squared errors; a shift that gains less is not kept
CLEARLY_BETTER = 0.8  # an earlier value is kept if its error is below this share of the new one's


@dataclass(frozen=True)
class Coefficient:
    value: float
    error: float  # one standard error


@dataclass(frozen=True)
class Fit:
    coefficients: dict[str, Coefficient]
    absent: list[str]  # the keys of the pulls and flaws that were looked for and not found
    angle_offsets: list[Coefficient]  # one for each log
    fitted_seconds: list[float]
    validation: Validation
    traces: list[Trace]
    notes: list[str]
    misfit: float  # the cost of a segment, by which two fits of the same logs can be compared


def fit_logs(logs: Sequence[Log], names: Sequence[str], rig: Rig, layout: Layout) -> Fit:
    """Fit the equations to the logs, or raise BadInput with what to correct or to record."""
    logs = [_prepared(log, name) for log, name in zip(logs, names, strict=True)]
    try:
        return _fit_with_any_shift(logs, names, rig, layout)
    except BadInput:
        # A few wild readings can look like any other mistake, so the refusal stands only if it remains without them.
        cleaned = [without_spikes(log, rig) for log in logs]
        notes = [
            describe_spikes(log, name, rows) for (log, rows), name in zip(cleaned, names, strict=True) if len(rows)
        ]
        if not notes:
            raise
    fit = _fit_with_any_shift([log for log, _ in cleaned], names, rig, layout)
    return replace(fit, notes=notes + fit.notes)


def _fit_with_any_shift(logs: Sequence[Log], names: Sequence[str], rig: Rig, layout: Layout) -> Fit:
    """A log may hold each command in the row after the one from which it acted.

    Its commands are moved only if the fit is then clearly better, or if the logs cannot be fitted as they are.
    """
    moved, notes = list(logs), []
    for index, (log, name) in enumerate(zip(logs, names, strict=True)):
        if command_seems_late(log, rig):
            moved[index] = replace(log, command=np.append(log.command[1:], log.command[-1]))
            notes.append(f"In {name}, each command is logged a row late, so it was moved to the row before.")
    shifted = None
    if notes:
        with suppress(BadInput):
            shifted = _fit(moved, names, rig, layout)
    if shifted is None:
        return _fit(logs, names, rig, layout)
    with suppress(BadInput):
        if (plain := _fit(logs, names, rig, layout)).misfit < shifted.misfit + SHIFT_GAIN:
            return plain
    return replace(shifted, notes=[*notes, *shifted.notes])


def _fit(logs: Sequence[Log], names: Sequence[str], rig: Rig, layout: Layout) -> Fit:
    notes = [note for log, name in zip(logs, names, strict=True) for note in describe_unrecorded(log, name, rig)]
    free = free_keys(logs, rig)
    guesses, suspicions = guess_from_each(logs, names, rig, layout)

    def refusal(reason: str) -> BadInput:
        if suspicions:
            return BadInput(next(iter(suspicions.values())))
        advice = RECORD_SWING if free == POLE_KEYS else RECORD_MOVES
        return BadInput(" ".join([f"{', '.join(names)} cannot determine the model: {reason}; {advice}.", *notes]))

    if free != POLE_KEYS and not any(np.nan_to_num(log.command).any() for log in logs):
        raise refusal("the position moves, but there is no command")
    if not (start := first_estimate(logs, guesses, rig, free)):
        raise refusal("there is no steady relation of command, position and angle")
    problem, estimate = start
    if len(problem.segments) < FEWEST_SEGMENTS:
        raise refusal(f"only {problem.segments.seconds.sum():.1f} s show movement with every command known")
    problem, estimate, absent = _solve_all(problem, estimate)
    cost = misfit(problem, estimate) / len(problem.segments)
    for index in suspicions.keys() & unexplained_logs(problem, estimate, WELL_EXPLAINED):
        raise BadInput(suspicions[index])

    outliers = find_outliers(problem, estimate)
    source = problem.segments.log
    worst = max(np.unique(source), key=lambda log: outliers[source == log].mean())
    if outliers[source == worst].mean() > MOST_OUTLIERS or np.count_nonzero(~outliers) < FEWEST_SEGMENTS:
        raise refusal(f"the equations miss too much of {names[worst]}, so check `kind`, `drive` and the columns")
    notes += describe_outliers(problem, outliers, names)
    whole = problem
    problem, estimate = problem.take(~outliers), estimate.take(~outliers)
    estimate = solve(problem, estimate)
    sample = _sample(problem)
    notes += check_scales(problem.take(sample), estimate.take(sample), names)

    errors, offset_errors = standard_errors(problem, estimate)
    for key, error in model_errors(problem.take(sample), estimate.take(sample)).items():
        errors[key] = math.hypot(errors[key], error)
    no_pulls = [key for key in PULLS if key in errors and abs(estimate[key]) < SHOWN * errors[key]]
    earlier, earlier_notes = _better_in_earlier_fit(rig, estimate, errors)
    notes += earlier_notes
    fixed = dict.fromkeys(no_pulls, 0.0) | {key: known.value for key, known in earlier.items()}
    if fixed:
        problem = replace(problem, free=tuple(key for key in problem.free if key not in fixed))
        estimate = solve(problem, estimate.with_values(fixed))
    resonance = _resonance(whole, estimate) if free != POLE_KEYS else {}
    unexplained = unexplained_logs(problem, estimate, HARDLY_EXPLAINED)
    # A run in which a mode rang shows little else, but it is the best evidence of that mode.
    is_ringing = any(each.value for each in resonance.values()) and len(unexplained) < len(logs)
    if unexplained and not is_ringing:
        raise refusal(f"the equations do not explain what the sensors show in {names[unexplained[0]]}")

    found = {key: Coefficient(estimate[key], errors[key]) for key in errors if key not in no_pulls} | earlier
    if free != POLE_KEYS:
        measured = _delays_and_noise(problem.take(sample), estimate.take(sample)) | resonance
        found |= {key: each for key, each in measured.items() if each.value}
        absent += [key for key, each in measured.items() if not each.value]
    shares = {key: found[key].error / found[key].value for key in ESSENTIAL if key in found}
    if useless := [f"`{key}`" for key, share in shares.items() if not share <= USELESS]:
        raise refusal(f"the movement shows too little of {' and '.join(useless)}")
    if rough := [f"`{key}` to {share:.0%}" for key, share in shares.items() if share > ROUGH]:
        notes.append(f"The logs give only {' and '.join(rough)}. For a closer fit, {RECORD_MOVES}.")
    notes += describe_flaws({key: each.value for key, each in found.items()}, rig.unit)

    validation, traces = validate(problem.take(sample), estimate.take(sample))
    offsets = [Coefficient(*pair) for pair in zip(estimate.offsets.tolist(), offset_errors.tolist(), strict=True)]
    seconds = np.bincount(problem.segments.log, problem.segments.seconds, len(logs))
    return Fit(found, [*no_pulls, *absent], offsets, seconds.tolist(), validation, traces, notes, cost)


def _delays_and_noise(problem: ShootingProblem, estimate: ShootingEstimate) -> dict[str, Coefficient]:
    delays = delay_keys(estimate["drive_delay_s"], problem.segments.skew_s + estimate["angle_delay_s"])
    noise = np.hypot(problem.noise, unexplained_vibration(problem, estimate)).tolist()
    noises = dict(zip(("position_noise", "angle_noise"), noise, strict=True))
    return {key: Coefficient(value, DELAY_ERROR_S) for key, value in delays.items()} | {
        key: Coefficient(value, NOISE_ERROR * value) for key, value in noises.items()
    }


def _resonance(problem: ShootingProblem, estimate: ShootingEstimate) -> dict[str, Coefficient]:
    """`problem` keeps its outliers, since the segments in which a mode rings are often among them."""
    values = find_resonance(problem, estimate)._asdict()
    return {key: Coefficient(value, RESONANCE_ERRORS[key] * abs(value)) for key, value in values.items()}


def _prepared(log: Log, name: str) -> Log:
    """Whole turns are taken off the angle, so that the pole hangs at π, where its zero was taken."""
    if len(log.time) < 2 * FEWEST_ROWS:
        raise BadInput(f"{name} has only {len(log.time)} rows, too few to fit: {RECORD_MOVES}.")
    if not np.ptp(log.angle):
        raise BadInput(f"The angle never changes in {name}: check its encoder and --angle, and {RECORD_MOVES}.")
    turns = math.floor(log.angle[0] / math.tau + 0.25)  # the first angle then lies between -90° and 270°
    return replace(log, angle=log.angle - math.tau * turns)


def _sample(problem: ShootingProblem) -> Indices:
    """Segments spread evenly over each log, so that a long log does not crowd out a short one."""
    logs = np.unique(problem.segments.log)
    members = [np.flatnonzero(problem.segments.log == log) for log in logs]
    return np.concatenate([each[:: math.ceil(len(each) * len(logs) / SEARCH_SEGMENTS)] for each in members])


def _solve_all(
    problem: ShootingProblem, estimate: ShootingEstimate
) -> tuple[ShootingProblem, ShootingEstimate, list[str]]:
    """Search on a sample of the segments, and finish on all of them.

    Returns the problem with the flaws that were found, its solution, and the keys of the flaws that were not found.
    """
    sample = problem.take(_sample(problem))
    found = solve(sample, find_starts(sample, estimate))
    if (ratio := found["drive_damping"] * found["drive_lag_s"]) > 1:
        # The lag and the damping's time constant have much the same effect. The lag is usually the shorter,
        # so try the two exchanged.
        swapped = {key: found[key] / ratio for key in PER_INERTIA}
        other = solve(sample, find_starts(sample, found.with_values(swapped)))
        found = min(found, other, key=lambda each: misfit(sample, each))
    usual = ~find_outliers(sample, found)
    usual = usual if usual.mean() > 1 - MOST_OUTLIERS else np.ones_like(usual)
    found, shown, absent = fit_flaws(sample.take(usual), found.take(usual))
    problem = replace(problem, free=(*problem.free, *shown))
    found = solve(problem, find_starts(problem, found))
    absent = [key for key in absent if key not in DELAY_KEYS]
    return replace(problem, free=tuple(key for key in problem.free if key not in DELAY_KEYS)), found, absent


def _better_in_earlier_fit(
    rig: Rig, estimate: ShootingEstimate, errors: Mapping[str, float]
) -> tuple[dict[str, Coefficient], list[str]]:
    """What an earlier fit in the rig file measured better than these logs do, unless they contradict it, and notes."""
    if rig.dynamics is None:
        return {}, []
    earlier = {
        key: Coefficient(getattr(rig.dynamics, key), rig.uncertainty[key]) for key in errors if key in rig.uncertainty
    }
    changed = [
        f"`{key}`"
        for key, old in earlier.items()
        if abs(estimate[key] - old.value) > CONTRADICTION * math.hypot(errors[key], old.error)
    ]
    if changed:
        return {}, [f"The logs contradict the earlier fit's {', '.join(changed)}, so none of that fit is kept."]
    better = {key: old for key, old in earlier.items() if old.error < CLEARLY_BETTER * errors[key]}
    if not better:
        return {}, []
    kept = ", ".join(f"`{key}`" for key in better)
    return better, [f"The earlier fit measured {kept} better than these logs do, so its values are kept for those."]
