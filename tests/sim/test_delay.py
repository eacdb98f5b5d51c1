import math
from dataclasses import replace

import pytest

from tests.runtime.fakes import changed
from upright.sim.delay import CommandDelay
from upright.sim.equations import HANGING
from upright.sim.mujoco.twin import mujoco_twin
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import load_rig, rig_from_table, rig_to_table


def test_commands_come_out_in_order_and_split_across_ticks():
    delay = CommandDelay(0.025)
    acting = [delay.pass_on(command, 0.02) for command in (1.0, 2.0, 3.0)]
    assert [[command for command, _ in tick] for tick in acting] == [[None], [None, 1.0], [1.0, 2.0]]
    assert [seconds for _, seconds in acting[2]] == pytest.approx([0.005, 0.015])
    assert sum(seconds for _, seconds in delay.waiting) == pytest.approx(0.025)


@pytest.mark.parametrize("make_plant", [ModelPlant, mujoco_twin])
def test_a_delayed_drive_makes_the_same_move_later(make_plant):
    prompt, late = (make_plant(changed("cart", drive_delay_s=delay_s), HANGING) for delay_s in (0.0, 0.03))
    prompt.step(0.5, 0.07)
    for _ in range(5):
        late.step(0.5, 0.02)
    assert late.state[:4] == pytest.approx(prompt.state[:4], rel=0.01)
    assert prompt.state.position > 0.005


@pytest.mark.parametrize("preset", ["cart", "stepper-cart"])
def test_the_guard_allows_for_the_delay(preset):
    prompt, late = load_rig(preset).limits(), changed(preset, drive_delay_s=0.03).limits()
    assert math.isclose(late.reaction_s, prompt.reaction_s + 0.03)
    assert math.isclose(late.delay_ticks, prompt.delay_ticks + 1.5)


def test_a_late_sensor_reads_what_was_true_that_long_ago():
    plant, angles = ModelPlant(changed("cart", angle_delay_s=0.04)), []
    for _ in range(10):
        plant.step(1.0, 0.02)
        angles.append(plant.state.angle)
    assert plant.sense() == pytest.approx((plant.state.position, angles[-3]))


def test_a_policy_s_rig_names_a_delay_only_if_it_has_one():
    late = changed("cart", drive_delay_s=0.03)
    assert "drive_delay_s" not in rig_to_table(load_rig("cart"))["dynamics"]
    assert rig_from_table(rig_to_table(late), "late") == replace(late, text="")
