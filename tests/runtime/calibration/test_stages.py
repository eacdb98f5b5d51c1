import itertools
import math
import re
from dataclasses import replace

import numpy as np
import pytest

import upright
from benchmarks.wide.draw import draw_wide_rigs
from tests.runtime.test_hardware import Vendor
from upright.files.errors import BadInput, Failed
from upright.firmware_bridge.protocol import Mode
from upright.firmware_bridge.simulated.line import LinkFaults
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.runtime.calibration.preparing import get_permission
from upright.runtime.calibration.probing import DirectionFinder
from upright.runtime.calibration.stages import calibrate
from upright.runtime.host.ports import connect
from upright.runtime.stream import RigFault
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import TIDY_PRESETS, edit_rig, load_rig


def make_link(rig, faults=None, **setup):
    link = LockstepLink(SimulatedRig(rig, Setup(zeroed=False, claims_real=True, **setup)), faults)
    link.rig.on_tick = lambda _: link.truth.append((link.now(), *link.rig.plant.state))
    link.truth = []
    return link


def farthest(link):
    return max(abs(row[1]) for row in link.truth) / link.rig.rig.travel


def run(port, rig, **misstated):
    bare = replace(rig, dynamics=None, **{key: getattr(rig, key) * factor for key, factor in misstated.items()})
    with connect(port, bare) as connection:
        get_permission(connection, lambda _: True, yes=True)
        return calibrate(connection, lambda _: None, lambda _: None)


def directions(rig):
    return rig.motor_direction, rig.position_direction, rig.angle_direction


@pytest.mark.parametrize("wiring", list(itertools.product((1, -1), repeat=3)))
@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_the_directions_are_found_quickly_and_in_little_room(preset, wiring):
    rig = load_rig(preset)
    link = make_link(rig, wiring=wiring)
    with connect(link, rig) as connection:
        found, _ = DirectionFinder(connection, rig).perform()
        assert connection.state.mode == Mode.IDLE
    motor, position, angle = wiring
    truth = np.array([motor, motor if rig.drive == "stepper" else position, angle])
    assert directions(found) in (tuple(truth), tuple(-truth))
    assert link.now() < 4
    assert farthest(link) < 0.2


def test_stated_directions_are_measured_again_but_the_position_keeps_its_own():
    rig = replace(load_rig("cart"), motor_direction=1, position_direction=-1, angle_direction=1)
    with connect(make_link(rig, wiring=(-1, -1, -1)), rig) as connection:
        assert directions(DirectionFinder(connection, rig).perform()[0]) == (-1, -1, -1)


@pytest.mark.parametrize(
    ("preset", "changes", "setup"),
    [
        ("cart", {}, {"switches": True, "position": 0.15}),
        ("cart", {"dynamics": {"drive_dead_band": 0.3, "drive_gain": 44.0}}, {}),
        ("rotary", {"dynamics": {"drive_gain": 1200.0}}, {}),
        ("rotary", {"dynamics": {"drive_friction": 0.0, "drive_lag_s": 0.03}}, {}),
        ("stepper-cart", {"rate_hz": 20}, {"angle": math.pi - 1}),
        ("stepper-rotary", {"travel": math.inf, "dynamics": {"pole_friction": 2.0}}, {}),
    ],
)
def test_awkward_rigs_are_recorded_with_wide_swings_and_a_true_zero(preset, changes, setup):
    rig = edit_rig(load_rig(preset), changes)
    link = make_link(rig, wiring=(1, 1, -1), **setup)
    found, samples = run(link, rig)
    assert directions(found) == (1, 1, -1)
    assert not link.rig.plant.touched_end_stop
    assert 24 < samples[-1].time_s < 45
    assert max(abs(sample.angle - math.pi) for sample in samples) > math.radians(70)
    # With the drive off again, the last tick read and the truth differ only by the zeros.
    assert link.rig.board.angle * -1 / rig.angle_counts_per_rad == pytest.approx(link.truth[-1][3] - math.pi, abs=0.008)
    assert max(abs(sample.position) for sample in samples) < 0.75 * min(rig.travel, math.pi)


def test_a_lossy_link_is_tolerated():
    rig = load_rig("rotary")
    link = make_link(rig, LinkFaults(drop=0.02, corrupt=0.01), wiring=(-1, 1, 1))
    found, samples = run(link, rig)
    assert directions(found) == (-1, 1, 1)
    assert samples[-1].missed > 50
    assert farthest(link) < 0.95


@pytest.mark.parametrize("at_s", [2.4, 3.5, 5, 10, 18, 20, 22, 33, 40])
def test_a_host_that_freezes_leaves_the_rig_off_its_end_stops(at_s):
    rig = load_rig("rotary")
    link = make_link(rig, wiring=(-1, 1, -1))
    link.at(at_s, lambda: link.sleep(5))
    with pytest.raises(RigFault, match="no command in time"):
        run(link, rig)
    assert not link.rig.plant.touched_end_stop


@pytest.mark.parametrize(
    ("preset", "key", "factor"),
    [
        ("cart", "angle_counts_per_turn", 1 / 4),
        ("cart", "position_counts_per_unit", 4),
        ("stepper-cart", "position_counts_per_unit", 2),
        ("rotary", "position_counts_per_unit", 4),
        ("rotary", "position_counts_per_unit", 2),
        ("rotary", "angle_counts_per_turn", 1 / 4),
        ("stepper-rotary", "angle_counts_per_turn", 2000 / 2400),
    ],
)
def test_wrong_counts_are_named_before_they_lead_to_an_end_stop(preset, key, factor):
    rig = load_rig(preset)
    link = make_link(rig)
    with pytest.raises(BadInput) as refusal:
        run(link, rig, **{key: factor})
    advised = re.search(rf"`{key}`[a-z ]* about (\d+)", str(refusal.value))
    assert float(advised[1]) == pytest.approx(getattr(rig, key), rel=0.12)
    assert not link.rig.plant.touched_end_stop


@pytest.mark.parametrize("preset", ["cart", "rotary"])
@pytest.mark.parametrize(("broken", "cause"), [("dead_position", "position encoder"), ("dead_angle", "pole's angle")])
def test_a_dead_sensor_is_named_after_only_small_moves(preset, broken, cause):
    rig = load_rig(preset)
    link = make_link(rig)
    setattr(link.rig, broken, True)
    with pytest.raises(Failed, match=cause):
        run(link, rig)
    assert farthest(link) < 0.3


def test_a_motor_without_power_is_named():
    rig = load_rig("cart")
    link = make_link(rig)
    link.rig.motor_direction = 0
    with pytest.raises(Failed, match="motor's supply"):
        run(link, rig)


def test_no_pulse_is_given_beside_an_end_stop():
    rig = load_rig("cart")
    link = LockstepLink(SimulatedRig(rig, Setup(position=0.9 * rig.travel)))
    with pytest.raises(Failed, match="push it to the middle"):
        run(link, rig)
    assert link.rig.plant.state.position == pytest.approx(0.9 * rig.travel)


def test_a_vendors_hardware_is_calibrated(monkeypatch):
    rig = load_rig("rotary")
    vendor = Vendor(rig, monkeypatch)
    found, samples = run(vendor, rig)
    assert directions(found) == (1, 1, -1)
    from_hanging = np.array([sample.angle for sample in samples]) - math.pi  # it may have gone over the top
    assert np.angle(np.exp(1j * from_hanging).mean()) == pytest.approx(0, abs=0.1)
    assert vendor.command is None
    assert not vendor.plant.touched_end_stop


class FlawedDrive(ModelPlant):
    """Its commands come late, and it cogs twelve times a turn with this share of its full force."""

    def __init__(self, rig, state, delay_s, cogging):
        super().__init__(rig, state)
        self.waiting, self.cogging = [None] * round(delay_s * rig.rate_hz), cogging * self.model.drive_gain

    def step(self, command, seconds):
        self.model = self.model._replace(drive_bias=-self.cogging * math.sin(12 * self.state.position))
        self.waiting.append(command)
        super().step(self.waiting.pop(0), seconds)


def flawed_link(delay_s, cogging):
    setup = Setup(zeroed=False, claims_real=True)
    return LockstepLink(
        SimulatedRig(load_rig("rotary"), setup, lambda rig, state: FlawedDrive(rig, state, delay_s, cogging))
    )


def test_a_drive_that_is_too_late_is_not_blamed_on_the_sensors():
    with pytest.raises(Failed, match="delay") as failure:
        run(flawed_link(delay_s=0.15, cogging=0.0), load_rig("rotary"))
    assert "sensor" not in str(failure.value)


def test_a_drive_that_cogs_is_calibrated():
    found, _ = run(link := flawed_link(delay_s=0.0, cogging=0.08), load_rig("rotary"))
    assert (directions(found), link.rig.plant.touched_end_stop) == ((1, 1, 1), False)


@pytest.mark.parametrize("index", [21, 30], ids=["very light arm with a late angle", "bearing that holds the pole"])
def test_hard_rigs_are_calibrated_without_touching_a_stop(tmp_path, index):
    drawn = draw_wide_rigs(index + 1, seed=3)[index]
    link = drawn.link()
    calibrated = upright.calibrate_rig(drawn.bare, tmp_path / "log.csv", port=link, confirm=lambda _: True)
    link.sleep(3.0)
    assert drawn.agrees(calibrated.rig) and not link.rig.plant.touched_end_stop
