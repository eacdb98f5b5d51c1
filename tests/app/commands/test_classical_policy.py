"""The classical controller as a policy file, and the figures beside it."""

import json

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import upright
from tests.runtime.fakes import lockstep
from upright.cli import main
from upright.sim.rig_file import edit_rig
from upright.train.classical import energy_swing_up, lqr
from upright.train.tasks.rig.knocks import largest_knock

CART = upright.load_rig("cart")
FITTED = edit_rig(CART, {"uncertainty": dict.fromkeys(("drive_gain", "pole_gravity", "pole_coupling"), 0.0)})


@pytest.fixture(scope="module")
def swing_up(tmp_path_factory):
    return upright.train_policy(FITTED, tmp_path_factory.mktemp("lqr") / "lqr.onnx", algo="lqr")


def test_it_swings_up_a_rig_that_claims_to_be_real_and_goes_to_a_setpoint(swing_up):
    link = lockstep(claims_real=True, zeroed=False, wiring=(-1, 1, 1))
    assert (swing_up.passed, swing_up.checkpoint) == (True, None)
    assert upright.run_policy(swing_up.policy, link, seconds=15, setpoint=0.05, confirm=lambda _: True).ok


def test_the_file_and_the_compiled_controller_agree(swing_up):
    policy, controller, rng = upright.load_policy(swing_up.policy), energy_swing_up(FITTED), np.random.default_rng(0)
    newest, change = rng.uniform(-1, 1, (2, 500, 1, 3)) * [0.15, np.pi, 1] * rng.random((500, 1, 1)) ** 3
    obs = (newest - 0.02 * change * np.arange(policy.window)[::-1, None]).astype(np.float32)
    assert policy.act(obs) == pytest.approx(controller(obs), abs=2e-3)
    assert np.mean(np.abs(controller(obs)) < 0.9) > 0.2


def test_the_json_holds_a_design_that_any_tool_can_check(tmp_path, capsys):
    path = tmp_path / "balance.onnx"
    assert main(["train", "--rig", "cart", "--algo", "lqr", "--task", "balance", "-o", str(path), "--json"]) == 0
    design = json.loads(capsys.readouterr().out)["design"]
    a, b, q, r, k = (np.array(design[name]) for name in "ABQRK")
    cost_to_go = solve_discrete_are(a, b, q, r)
    assert k == pytest.approx(np.linalg.solve(r + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a))
    assert max(abs(np.linalg.eigvals(a - b @ k))) < 1 < max(abs(np.linalg.eigvals(a)))
    assert design == vars(upright.design_lqr("cart")) == upright.load_policy(path).metadata["training"]["design"]
    assert upright.run_policy(path, lockstep(), seconds=5).ok


@pytest.mark.parametrize(
    ("options", "words"), [({"env": "CartPole-v1"}, "needs --rig"), ({"rig": "cart", "steps": 5}, "not take --steps")]
)
def test_what_only_learning_can_use_is_refused(tmp_path, options, words):
    with pytest.raises(upright.BadInput, match=words):
        upright.train_policy(output=tmp_path / "p.onnx", algo="lqr", **options)
    assert not any(tmp_path.iterdir())


def test_the_largest_knock_is_what_the_real_loop_survives(swing_up):
    knock = upright.evaluate_policy(swing_up.policy, episodes=20).performance.knock_rad_s

    def falls(spin):
        return upright.run_policy(swing_up.policy, lockstep(pushes=((11, spin),)), seconds=16).falls

    assert (falls(0.7 * knock), falls(1.5 * knock)) == (0, 1)


def test_a_weaker_drive_survives_less_and_no_control_survives_nothing():
    weak = edit_rig(CART, {"max_command": 0.4})
    strong_knock, weak_knock = (largest_knock(each := lqr(rig), rig, each.window) for rig in (CART, weak))
    assert strong_knock > weak_knock > 0
    assert largest_knock(lambda obs: np.zeros(len(obs)), CART, 2) < 0.05 * strong_knock


def test_evaluate_and_the_report_show_both_controllers(swing_up, tmp_path, capsys):
    assert main(["evaluate", str(swing_up.policy), "--episodes", "20"]) == 0
    page = upright.write_report(swing_up.policy, tmp_path / "page.html").output.read_text(encoding="utf-8")
    for text in (capsys.readouterr().out, page):
        assert all(words in text for words in ("energy swing-up with LQR", "largest knock", "effort", "RMS angle"))
