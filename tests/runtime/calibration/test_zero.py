import math

import numpy as np
import pytest

from tests.runtime.fakes import change_at, changed, lockstep, moved
from upright import Failed, load_rig
from upright.firmware_bridge.protocol import Damps
from upright.runtime.alignment import lean
from upright.runtime.calibration.zero import take_zero
from upright.runtime.host.ports import connect
from upright.sim.equations import wrap
from upright.sim.rig_file import PRESETS, TIDY_PRESETS


@pytest.mark.parametrize("preset", TIDY_PRESETS)
@pytest.mark.parametrize(("friction_deg", "start_deg"), [(0, 0), (0, 25), (0, 135), (1.6, 1.5), (1.6, -8), (0.5, 170)])
def test_the_zero_is_where_gravity_hangs_the_pole(preset, friction_deg, start_deg):
    rig = load_rig(preset)
    truth = changed(rig, pole_friction=rig.dynamics.pole_gravity * math.radians(friction_deg), angle_offset=0.1)
    with connect(link := lockstep(truth, angle=math.pi + math.radians(start_deg)), rig) as connection:
        take_zero(connection)
        error = connection.sample.angle - link.rig.plant.state.angle
    assert abs(math.degrees(error)) < 0.3
    assert not link.rig.plant.touched_end_stop
    assert friction_deg or moved(link) == (start_deg == 0)  # a swinging pole is only watched


def test_a_pole_that_is_held_is_refused():
    link = lockstep(changed("cart", pole_friction=100.0), angle=1.5)
    with connect(link, load_rig("cart")) as connection, pytest.raises(Failed, match=r"hang|swings freely"):
        take_zero(connection)


def test_a_pole_that_keeps_spinning_is_refused():
    link = lockstep("stepper-cart")
    change_at(link, 0, pole_damping=0.0)
    link.rig.plant.push(20.0)
    with connect(link, load_rig("stepper-cart")) as connection, pytest.raises(Failed, match="does not hang"):
        take_zero(connection)
    assert not moved(link)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("friction_deg", "start_deg"), [(3, 2.9), (3, -40), (0.5, 60)])
def test_the_zero_is_found_through_a_sticky_bearing_noise_and_a_bent_sensor(preset, friction_deg, start_deg):
    rig = changed(preset, pole_friction=load_rig(preset).dynamics.pole_gravity * math.radians(friction_deg))
    link = lockstep(changed(rig, angle_offset=0.1), angle=math.pi + math.radians(start_deg))
    with connect(link, rig) as connection:
        take_zero(connection)
        model = rig.model()
        errors = [lean(model, connection.step()) - link.rig.plant.state.angle for _ in range(100)]
    assert abs(math.degrees(wrap(np.mean(np.unwrap(errors))))) < 0.4
    assert not link.rig.plant.touched_end_stop


def test_a_heavy_pole_is_left_swinging_for_its_zero_and_damped_again_afterwards():
    rig = changed("rotary", drive_recoil=0.6, drive_bias=0.6 * load_rig("rotary").dynamics.drive_friction)
    with connect(link := lockstep(rig), rig) as connection:
        during = []
        take_zero(connection, lambda _: (during.append(link.rig.board.config.damps_pole), link.rig.plant.push(3.0)))
        assert (during, link.rig.board.config.damps_pole) == ([Damps.AFTER_SPINNING], Damps.ALWAYS)
