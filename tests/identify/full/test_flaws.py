import math

import numpy as np
import pytest

import upright
from tests.runtime.fakes import changed, lockstep
from upright.sim.rig_file import PRESETS, TIDY_PRESETS, edit_rig
from upright.sim.sensors import corrected_angle, sensed_angle

MAGNET = {"angle_once_sin": 0.02, "angle_once_cos": -0.015, "angle_twice_sin": 0.01, "angle_twice_cos": 0.02}
GAP = {"angle_gap": math.radians(15), "angle_gap_centre": 1.2}


def fitted_dynamics(rig, folder):
    upright.calibrate_rig(rig, folder / "log.csv", port=lockstep(rig))
    bare = edit_rig(upright.load_rig(folder / "log.rig.toml"), {"dynamics": None})
    return upright.identify_rig(folder / "log.csv", rig=bare).rig.dynamics


@pytest.mark.parametrize("flaws", [MAGNET, GAP])
def test_the_correction_undoes_a_sensors_error_outside_its_gap(flaws):
    model, angles = changed("cart", **flaws).model(), np.linspace(1.4, 1.0 + math.tau, 200)
    readings = np.array([sensed_angle(model, angle) for angle in angles])
    assert np.abs(readings - angles).max() > 0.02
    assert corrected_angle(model, readings, np) == pytest.approx(angles, abs=5e-4)


@pytest.mark.parametrize(
    ("preset", "flaws"),
    [
        ("rotary", {}),
        ("stepper-cart", {}),
        ("cart", MAGNET),
        ("rotary", GAP),
        ("stepper-cart", {"drive_delay_s": 0.03, "angle_delay_s": 0.025, "pole_drag": 0.008}),
        ("cart", {"position_delay_s": 0.03, "angle_noise": 0.004}),
        ("rotary", {"drive_current_limit": 0.6}),
        ("cart", {"drive_coasting": 1.0, "drive_dead_band_skew": 0.5}),
    ],
)
def test_calibration_and_the_fit_find_each_flaw_and_no_other(preset, flaws, tmp_path):
    rig = changed(preset, **flaws)
    assert fitted_dynamics(rig, tmp_path).flaws == pytest.approx(flaws, rel=0.15)


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset not in TIDY_PRESETS])
def test_each_flawed_preset_is_calibrated_and_fitted(preset, tmp_path):
    rig = upright.load_rig(preset)
    found = fitted_dynamics(rig, tmp_path)
    assert found.flaws.keys() >= rig.dynamics.flaws.keys()
    assert found.pole_gravity == pytest.approx(rig.dynamics.pole_gravity, rel=0.01)
