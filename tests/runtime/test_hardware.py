"""A vendor's rig, on a virtual clock."""

import math

import pytest

from tests.runtime.fakes import write_policy
from upright import Failed, load_policy, load_rig, run_policy
from upright.runtime.hardware import HardwareLink
from upright.sim.equations import wrap
from upright.sim.plant import ModelPlant


class Vendor:
    """Its zeros are anywhere, its angle wraps and runs backwards, and time passes only in `sleep`."""

    def __init__(self, rig, monkeypatch):
        self.plant, self.command, self.time_s, self.on_read = ModelPlant(rig), None, 0.0, lambda: None
        monkeypatch.setattr(HardwareLink, "now", lambda _: self.time_s)
        monkeypatch.setattr(HardwareLink, "sleep", lambda _, seconds: self.sleep(seconds))

    def sleep(self, seconds):
        self.time_s += seconds
        if seconds:
            self.plant.step(self.command, seconds)

    def read(self):
        self.on_read()
        position, angle = self.plant.sense()
        return position + 0.7, wrap(0.01 - angle)

    def write(self, command):
        self.command = command


@pytest.mark.parametrize("preset", ["cart", "stepper-rotary"])
def test_a_policy_swings_up_through_two_methods(trained, monkeypatch, preset):
    policy = load_policy(trained(preset))
    vendor = Vendor(policy.rig, monkeypatch)
    result = run_policy(policy, vendor, seconds=10, confirm=lambda _: True)
    assert result.ok
    assert vendor.command is None
    assert not vendor.plant.touched_end_stop


@pytest.mark.parametrize("trouble", ["freeze", "error", "nan"])
def test_the_drive_ends_up_off_after_trouble(tmp_path, monkeypatch, trouble):
    vendor = Vendor(load_rig("cart"), monkeypatch)

    def strike():
        if vendor.command == pytest.approx(0.123, abs=1e-4):
            vendor.on_read = lambda: None
            if trouble == "error":
                raise ConnectionError
            if trouble == "nan":
                vendor.plant.sense = lambda: (math.nan, 0.0)
            vendor.sleep(0.3)

    vendor.on_read = strike
    policy = write_policy(tmp_path / "p.onnx", command=0.123)
    if trouble == "freeze":
        assert run_policy(policy, vendor, seconds=5, confirm=lambda _: True).fault == "watchdog"
    else:
        with pytest.raises(ConnectionError if trouble == "error" else Failed):
            run_policy(policy, vendor, seconds=5, confirm=lambda _: True)
    assert vendor.command is None
