"""What the equations predict over each segment, for many sets of coefficients at once.

Each set is a *lane*. The innermost loop runs over the lanes, so that the compiler can vectorise it.
"""

import math
from typing import Any

import numpy as np

from upright.identify.full.segments import Segments
from upright.sim.arrays import Array
from upright.sim.compiled import inlined, kernel, strided_tuple
from upright.sim.equations import BLANK_MODEL, Model, PlantState, substep, substeps
from upright.sim.rig import Rig
from upright.sim.sensors import sensed_angle

SCALES = ("position_scale", "angle_scale")  # what a sensor reads for one true unit; fitted only to check the counts
COEFFICIENTS = Model._fields[: Model._fields.index("rotary")]  # the model's other fields are given by the rig file
KEYS = (*COEFFICIENTS, *SCALES)  # all that can be fitted
KEY_INDEX = {key: index for index, key in enumerate(KEYS)}
START_SIZE = 4  # a segment's starting state: position, speed, angle and spin
STATE_SIZE = len(PlantState._fields)
DELAY = KEY_INDEX["drive_delay_s"]
SHORTEST_STEP_S = 1e-9  # stands for a step of no length
MOST_SUBSTEPS = 20  # in one row; bounds the time that a trial with absurd coefficients takes
LAG_MEMORY = 6  # time constants, after which the drive's lag has forgotten a command


def predict(segments: Segments, rig: Rig, values: Array, offsets: Array, starts: Array, bins: int) -> Array:
    """Readings as [segment, position or angle, bin, lane].

    `values` is [key, lane], and `offsets` is [segment, lane]. `starts` is [segment, START_SIZE, lane], as the sensors
    would read it. `drive_delay_s` is the whole delay from a command to the position. `angle_delay_s` is what
    `segments.skew_s` leaves of the skew, so it is short, and may be negative.
    """
    lanes = values.shape[1]
    max_speed = rig.max_speed if rig.drive == "stepper" and rig.max_speed else math.inf
    coefficients, scales = np.split(values, [len(COEFFICIENTS)])
    moving = np.vstack([coefficients, np.full(lanes, float(rig.kind == "rotary")), np.full(lanes, max_speed)])
    of_the_pole = [[key.startswith(("pole_", "angle_"))] for key in Model._fields]
    held = np.where(of_the_pole, moving, 0.0)  # a rig with no drive

    # A reading is the true value times the scale, plus a shift. The angle's zero is taken hanging, so π stays π.
    angle_shift = offsets + math.pi * (1 - scales[1])
    shifts = np.stack([np.zeros_like(offsets), angle_shift], axis=1)
    states = starts.copy()
    states[:, ::2] -= shifts
    states /= scales.repeat(2, axis=0)
    states[:, 1] = states[:, 1].clip(-max_speed, max_speed)

    out = np.zeros((len(segments), 2, bins, lanes))
    models = np.stack([moving, held])
    kinds = segments.held.astype(np.intp)
    _roll_out(models, kinds, states, segments.first, segments.rows, segments.step_s, segments.command, out)
    out *= scales[:, None]
    out += shifts[:, :, None]
    return out


@inlined
def _model(table: Any, lane: int) -> Model:
    """One lane of a table of models."""
    return Model(*strided_tuple(table, lane, table.shape[1], BLANK_MODEL))


@kernel
def _hold(table: Any, states: Any, command: float, lengths_s: Any) -> None:
    """Advance each lane under this command. All take the same substeps, so that differences are derivatives."""
    steps = min(substeps(_model(table, 0), lengths_s[0]), MOST_SUBSTEPS)
    for _ in range(steps):
        for lane in range(len(lengths_s)):
            state = PlantState(states[0, lane], states[1, lane], states[2, lane], states[3, lane], states[4, lane])
            state = substep(_model(table, lane), state, command, max(lengths_s[lane] / steps, SHORTEST_STEP_S))
            states[0, lane], states[1, lane], states[2, lane], states[3, lane], states[4, lane] = state


@kernel
def _roll_out(
    models: Any, kinds: Any, starts: Any, firsts: Any, rows: Any, step_s: Any, command: Any, out: Any
) -> None:
    """Simulate each segment in each lane, and add each row's position and angle to the mean of its bin in `out`."""
    bins, lanes = out.shape[2:]
    states, lengths_s = np.empty((STATE_SIZE, lanes)), np.empty(lanes)
    is_delayed = models[0, DELAY].max() > 0
    for segment in range(len(firsts)):
        table, first, count = models[kinds[segment]], firsts[segment], rows[segment]
        first_lane = _model(table, 0)
        # Begin some rows early, so that the drive's lag has the right state when the segment starts.
        row, lead_s = first, 0.0
        while row > 0 and lead_s <= LAG_MEMORY * first_lane.drive_lag_s:
            row -= 1
            lead_s += step_s[row]
        for part in range(STATE_SIZE):
            for lane in range(lanes):
                states[part, lane] = 0.0
        bin_index = 0
        while bin_index < bins:
            if row == first:
                for part in range(START_SIZE):
                    for lane in range(lanes):
                        states[part, lane] = starts[segment, part, lane]
            # In a segment with fewer rows than bins, one row belongs to several bins.
            while bin_index < bins and bin_index * count // bins <= row - first:
                bin_start = bin_index * count // bins
                bin_rows = max((bin_index + 1) * count // bins - bin_start, 1)
                for lane in range(lanes):
                    out[segment, 0, bin_index, lane] += states[0, lane] / bin_rows
                    model = _model(table, lane)
                    angle = sensed_angle(model, states[2, lane] - model.angle_delay_s * states[3, lane])
                    out[segment, 1, bin_index, lane] += angle / bin_rows
                if row - first < bin_start + bin_rows - 1:
                    break
                bin_index += 1
            # After a delay, two commands share a row: `given` and the one before it.
            given, since_s = row, 0.0
            while given > 1 and since_s + step_s[given - 1] <= first_lane.drive_delay_s:
                given -= 1
                since_s += step_s[given]
            for part in range(0 if is_delayed else 1, 2):
                for lane in range(lanes):
                    older_s = min(table[DELAY, lane] - since_s, step_s[row])
                    lengths_s[lane] = step_s[row] - older_s if part else older_s
                _hold(table, states, command[max(given - 1 + part, 0)], lengths_s)
            row += 1
