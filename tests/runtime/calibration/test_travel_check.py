"""Calibration of rigs whose end stops are nearer than their files say."""

import math
import random
import re

import pytest

from benchmarks.random_rigs import draw_rig, draw_rigs
from tests.runtime.calibration.test_stages import farthest, make_link, run
from upright.files.errors import BadInput
from upright.firmware_bridge.protocol import POSITION_ZEROED, Mode
from upright.sim.rig_file import TIDY_PRESETS, load_rig

HARMLESS = 0.2  # m/s at the pole's pivot


def refused_at(link, rig, **misstated):
    """Where the message puts the stop. The rig must be off, with no centre."""
    with pytest.raises(BadInput, match="`travel`") as refusal:
        run(link, rig, **misstated)
    assert link.rig.board.mode == Mode.IDLE
    assert not link.rig.board.zeroed & POSITION_ZEROED
    return float(re.search(r"([\d.]+) \w+ from the centre", str(refusal.value))[1])


@pytest.mark.parametrize(("factor", "start"), [(2, 0), (1.2, 0), (1, 0.6), (1, -0.2), (5, 0)])
@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_stop_inside_the_travel_is_met_slowly_and_named(preset, factor, start):
    rig = load_rig(preset)
    link = make_link(rig, position=start * rig.travel, wiring=(-1, 1, -1))
    assert refused_at(link, rig, travel=factor) == pytest.approx((1 - abs(start)) * rig.travel, rel=0.15)
    lever = 9.81 * rig.dynamics.pole_coupling / rig.dynamics.pole_gravity
    near_the_stop = [abs(speed) for _, position, speed, *_ in link.truth if abs(position) > 0.97 * rig.travel]
    assert max(near_the_stop) * lever < HARMLESS


@pytest.mark.parametrize("drawn", [*draw_rigs(4, seed=1), draw_rig(44, seed=100)], ids=lambda drawn: drawn.name)
def test_a_soft_stop_and_lost_steps_are_found_in_mujoco(drawn):
    link = drawn.link(switches=False, position=0.0)
    if math.isinf(drawn.bare.travel):
        assert run(link, drawn.bare)  # a slip ring has no stop to find
    else:
        assert refused_at(link, drawn.bare, travel=1.2) == pytest.approx(drawn.bare.travel, rel=0.15)


@pytest.mark.parametrize("factor", [1.2, 2])
@pytest.mark.parametrize("preset", ["cart", "stepper-rotary"])
def test_limit_switches_show_the_travel_without_contact(preset, factor):
    rig = load_rig(preset)
    link = make_link(rig, switches=True, position=0.3 * rig.travel)
    assert refused_at(link, rig, travel=factor) == pytest.approx(0.96 * rig.travel, rel=0.03)
    assert not link.rig.plant.touched_end_stop


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_rig_centred_by_eye_walks_most_of_its_travel_and_touches_nothing(preset):
    rig = load_rig(preset)
    run(link := make_link(rig, position=0.05 * rig.travel), rig)
    assert 0.9 < farthest(link) < 0.98


@pytest.mark.parametrize("seed", range(8))
def test_an_arms_counts_a_turn_given_as_counts_a_radian_are_refused_far_from_the_stops(seed):
    rig, rng = load_rig("rotary"), random.Random(seed)
    wiring = tuple(rng.choice((1, -1)) for _ in range(3))
    link = make_link(rig, wiring=wiring, position=rng.uniform(-0.25, 0.25), angle=math.pi + rng.uniform(-0.3, 0.3))
    with pytest.raises(BadInput, match="`position_counts_per_unit` should be about"):
        run(link, rig, position_counts_per_unit=math.tau)
    link.sleep(10)
    assert farthest(link) < 0.5
