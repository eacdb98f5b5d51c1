import math

import pytest

from benchmarks.guard import farthest_in_model, farthest_on_board
from benchmarks.wide.draw import draw_wide_rig
from tests.runtime.fakes import changed
from tests.sim.guarded import Guarded
from upright.sim.history import recent_sums, remember, value_ago
from upright.sim.rig_file import PRESETS, TIDY_PRESETS, load_rig

HARD = {
    "late drive": changed("rotary", drive_delay_s=0.08),
    "late angle": changed("rotary", angle_delay_s=0.05),
    "late position": changed("rotary", position_delay_s=0.05),
    "late stepper": changed("stepper-cart", drive_delay_s=0.08),
    "heavy pole": changed("rotary", drive_recoil=0.62),
    "weak braking": changed("cart", drive_current_limit=0.4, drive_coasting=1.0, drive_delay_s=0.04),
    "potentiometer": changed("rotary", angle_noise=0.012, angle_gap=0.26, angle_gap_centre=2.0),
}


@pytest.mark.parametrize("rig", [*PRESETS, *HARD.values()], ids=[*PRESETS, *HARD])
def test_no_commands_reach_an_end_stop_on_any_randomised_rig_and_little_travel_is_given_away(rig):
    assert 0.85 < farthest_in_model(load_rig(rig), copies=512, seconds=6) < 0.99


@pytest.mark.parametrize("index", [0, 1, 17, 25, 48])
def test_no_commands_take_a_flawed_mujoco_rig_to_an_end_stop(index):
    assert 0.3 < max(farthest_on_board(draw_wide_rig(index, seed=0), seed)[0] for seed in range(2)) < 1


@pytest.mark.parametrize("preset", TIDY_PRESETS)
@pytest.mark.parametrize("wanted", [-1.0, 0.3, 1.0])
def test_a_command_at_rest_in_the_centre_passes_unchanged(preset, wanted):
    assert Guarded(load_rig(preset)).tick(0.0, math.pi, wanted)[2] == wanted


def test_a_history_gives_past_values_and_sums_between_ticks():
    buffer = [0.0] * 9
    for value in (8.0, 4.0, 2.0, 1.0):
        remember(buffer, 1, 2, 4, value)
    assert buffer == [0, 1, 0, 2, 0, 4, 0, 8, 0]
    assert value_ago(buffer, 1, 2, 1.25) == 2.5
    assert recent_sums(buffer, 1, 2, 2.5) == (1 + 2 + 2, 1 * 0.5 + 2 * 1.5 + 2 * 2.25)
