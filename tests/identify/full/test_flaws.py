import math

import numpy as np
import pytest

import upright
from benchmarks.wide.draw import draw_wide_rig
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
        ("stepper-cart", {"vibration_hz": 14.0, "vibration_damping": 0.02, "vibration_gain": 0.3}),
    ],
)
def test_calibration_and_the_fit_find_each_flaw_and_no_other(preset, flaws, tmp_path):
    rig = changed(preset, **flaws)
    assert fitted_dynamics(rig, tmp_path).flaws == pytest.approx(flaws, rel=0.15)


@pytest.mark.parametrize(("index", "flaw"), [(92, "flexing-pole"), (20, "flexing-base")])
def test_the_fit_finds_where_a_mujoco_rig_rings(index, flaw, tmp_path):
    drawn = draw_wide_rig(index, seed=0, flaws=[flaw])
    upright.calibrate_rig(drawn.bare, tmp_path / "log.csv", port=drawn.link(), confirm=lambda _: True)
    found = upright.identify_rig(tmp_path / "log.csv", rig=tmp_path / "log.rig.toml").rig.dynamics
    assert found.vibration_hz == pytest.approx(min(drawn.wide.pole_hz, drawn.wide.base_hz), rel=0.1)
    assert (found.vibration_gain < 0) == (flaw == "flexing-pole")


@pytest.mark.parametrize(("index", "seed"), [(187, 0), (3, 1)])
def test_a_stepper_arm_with_a_potentiometer_and_uneven_microsteps_is_calibrated(index, seed, tmp_path):
    """The first pulses once walked one rig off its centre, and the other's ripple passed for wrong counts."""
    drawn = draw_wide_rig(index, seed)
    upright.calibrate_rig(drawn.bare, tmp_path / "log.csv", port=drawn.link(), confirm=lambda _: True)
    found = upright.identify_rig(tmp_path / "log.csv", rig=tmp_path / "log.rig.toml").rig.dynamics
    assert found.pole_coupling == pytest.approx(drawn.known.dynamics.pole_coupling, rel=0.05)


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset not in TIDY_PRESETS])
def test_each_flawed_preset_is_calibrated_and_fitted(preset, tmp_path):
    rig = upright.load_rig(preset)
    found = fitted_dynamics(rig, tmp_path)
    assert found.flaws.keys() >= rig.dynamics.flaws.keys()
    assert found.pole_gravity == pytest.approx(rig.dynamics.pole_gravity, rel=0.01)
