import pytest

from upright.sim.equations import HANGING, PlantState, advance
from upright.sim.inverse import breakaway_command, command_for, force_for, friction_at, one_g
from upright.sim.rig_file import PRESETS, load_rig


@pytest.mark.parametrize("preset", PRESETS)
def test_the_feedforward_gives_the_wanted_acceleration(preset):
    model, step_s = load_rig(preset).model()._replace(drive_lag_s=0.0, pole_friction=0.0), 1e-5
    start, wanted = PlantState(position=0.05, speed=0.2, angle=2.0, spin=3.0, drive=0.0), 0.2 * one_g(model)
    force = force_for(model, start, wanted) + friction_at(model, start.speed)
    end = advance(model, start, command_for(model, force, start.speed), step_s)
    assert (end.speed - start.speed) / step_s == pytest.approx(wanted, rel=0.01)


def test_the_drive_starts_to_move_at_the_breakaway_command():
    model = load_rig("cart").model()._replace(drive_dead_band=0.3, drive_friction=2.0)
    below, above = (advance(model, HANGING, share * breakaway_command(model), 1.0) for share in (0.95, 1.05))
    assert abs(below.position) < 1e-3 and above.position > 0.01
