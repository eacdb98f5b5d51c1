"""Moving a balanced pole, and putting it down, through the real loop."""

import io
import math
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.fakes import change_at, changed, lockstep, moved, write_policy
from upright import BadInput, load_policy, read_log, run_policy
from upright.cli import main
from upright.cli.views.run_view import LiveView, picture
from upright.cli.views.screen import KEY
from upright.firmware_bridge.protocol import Mode
from upright.runtime.control.loop import Window
from upright.runtime.control.setpoint import Positioner, farthest_setpoint
from upright.runtime.control.status import Status
from upright.sim.equations import wrap

RELEASED = Path(__file__).parents[2] / "released" / "files" / "policy.onnx"


@pytest.fixture(scope="module")
def stored():
    return load_policy(RELEASED)


def mean_position(log, start_s, end_s):
    return log.position[(log.time > start_s) & (log.time < end_s)].mean()


@pytest.mark.parametrize("share", [-0.5, 0.2, 0.5])
def test_a_stored_policy_settles_at_the_setpoint_despite_a_wrong_zero(stored, tmp_path, share):
    change_at(link := lockstep(stored.rig), 1, angle_offset=math.radians(0.5))
    travel = stored.rig.travel
    assert run_policy(stored, link, seconds=30, setpoint=share * travel, log=tmp_path / "run.csv").ok
    log = read_log(tmp_path / "run.csv")
    assert np.abs(log.position[log.time > 22] - share * travel).max() < 0.02 * travel


def test_it_follows_a_function_of_time_and_swings_up_again_after_a_knock(stored, tmp_path):
    link, half = lockstep(stored.rig), stored.rig.travel / 2

    def setpoint(seconds):
        if seconds == 16:
            link.rig.plant.push(6.0)
        return half if seconds < 30 else -half

    result = run_policy(stored, link, seconds=45, setpoint=setpoint, log=tmp_path / "r.csv")
    log = read_log(tmp_path / "r.csv")
    assert (result.ok, result.falls, link.rig.plant.touched_end_stop) == (True, 1, False)
    assert [mean_position(log, 12, 16), mean_position(log, 39, 45)] == pytest.approx([half, -half], abs=0.04 * half)


def test_a_function_cannot_take_the_rig_past_the_guard(stored):
    result = run_policy(stored, link := lockstep(stored.rig), seconds=20, setpoint=lambda _: 100.0)
    assert result.ok
    assert result.score.farthest < 0.95 * stored.rig.travel
    assert not link.rig.plant.touched_end_stop


@pytest.mark.parametrize("setpoint", [5.0, math.nan, "0.1"])
def test_a_bad_setpoint_moves_nothing(stored, setpoint):
    with pytest.raises(BadInput, match="setpoint"):
        run_policy(stored, link := lockstep(stored.rig), seconds=1, setpoint=setpoint)
    assert not moved(link)


def test_the_command_refuses_a_setpoint_past_the_travel(capsys):
    assert main(["run", str(RELEASED), "--port", "sim", "--setpoint", "-5"]) == 2
    assert "no room to balance" in capsys.readouterr().err


def test_a_function_that_fails_leaves_the_drive_off(stored):
    with pytest.raises(BadInput, match="finite number"):
        run_policy(stored, link := lockstep(stored.rig), seconds=9, setpoint=lambda t: 0.0 if t < 5 else math.inf)
    assert link.states[-1].mode == Mode.IDLE


def test_the_arrow_keys_move_the_setpoint_within_its_limits(stored):
    rig, view = stored.rig, LiveView(io.StringIO())
    status = Status(rig, "balancing", True, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0)
    view.show(status)
    assert view.setpoint(0) is None
    for keys, expected in (
        ("\x1b[C\x1bOC\x1b[A\xe0M\x1b[D", 0.1 * rig.travel),
        ("\xe0K" * 99, -farthest_setpoint(rig)),
    ):
        for key in KEY.findall(keys):
            view._press(key)
        assert view.setpoint(0) == pytest.approx(expected)
    assert not view.stop.is_set()
    assert picture(Status(**vars(status) | {"setpoint": rig.travel / 2}))[6].index("^") == 40


def test_a_run_that_ends_by_time_puts_the_pole_down_after_its_log(stored, tmp_path):
    link, ticks_s = lockstep(stored.rig), []
    result = run_policy(
        stored, link, seconds=8, setpoint=lambda _: ticks_s.append(link.now()), log=tmp_path / "run.csv"
    )
    log, lowering_s, swing = read_log(tmp_path / "run.csv"), link.now() - ticks_s[-1], []
    link.rig.on_tick = lambda _: swing.append(abs(wrap(link.rig.plant.state.angle - math.pi)))
    link.sleep(3)
    assert (result.ok, log.time[-1]) == (True, 8)
    assert abs(wrap(log.angle[-1])) < 0.05
    assert lowering_s < 6
    assert max(swing) < math.radians(10)


@pytest.mark.parametrize("stop_s", [7.0, 9.0])
def test_a_stop_brakes_at_once_even_while_the_pole_is_being_lowered(stored, stop_s):
    link, stop, began_s = lockstep(stored.rig), threading.Event(), []

    def plan_the_stop(seconds):
        if not seconds:
            began_s.append(link.now())
            link.at(link.now() + stop_s, stop.set)

    run_policy(stored, link, seconds=8, setpoint=plan_the_stop, stop=stop)
    assert stop_s < link.now() - began_s[0] < stop_s + 1
    assert link.states[-1].mode == Mode.IDLE


def test_a_pole_that_its_bearing_holds_upright_is_put_down_too(tmp_path):
    """Left standing, it would be taken for a hanging pole by the next run."""
    sticky = changed("stepper-cart", pole_friction=3.0)
    idle = write_policy(tmp_path / "idle.onnx", sticky, task="balance")
    assert run_policy(idle, link := lockstep(sticky), seconds=2).ok
    assert abs(wrap(link.rig.plant.state.angle - math.pi)) < math.radians(10)


@pytest.mark.parametrize(("friction", "share", "winds"), [(0.0, 0.1, True), (2.0, 0.1, False), (2.0, 0.4, True)])
def test_the_trim_does_not_wind_up_near_the_centre_on_a_sticky_bearing(friction, share, winds):
    rig, window = changed("cart", pole_friction=friction), Window(4)
    positioner = Positioner(rig, window)
    for tick in range(500):
        positioner.add(tick * rig.period_s, share * rig.travel, held=True)
    assert (window.trim_rad > 0) == winds
