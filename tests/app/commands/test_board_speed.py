"""A DC board that counts more slowly than the rig can move."""

from dataclasses import replace

import pytest

import upright
from tests.runtime.fakes import lockstep, moved, write_policy
from upright.files.errors import BadInput
from upright.runtime.matching import rig_for
from upright.sim.equations import HANGING, advance
from upright.sim.guard import guard, outlook_of
from upright.sim.rig_file import edit_rig, load_rig

CART = load_rig("cart")


def on_board(counts_per_s, rig=CART):
    return lockstep(replace(rig, max_counts_per_s=counts_per_s), zeroed=False, claims_real=True)


def agree(_):
    return True


@pytest.mark.parametrize("preset", ["cart", "rotary"])
def test_the_top_speed_is_near_what_a_run_along_the_whole_travel_reaches(preset):
    rig = load_rig(preset)
    state, fastest = HANGING._replace(position=-rig.limits().position), 0.0
    for _ in range(200):
        state = advance(rig.model(), state, guard(rig.limits(), outlook_of(rig.limits(), state), 1.0), rig.period_s)
        fastest = max(fastest, state.speed)
    assert fastest == pytest.approx(rig.top_speed(), rel=0.2)


def test_a_board_slower_than_the_policy_is_refused_before_anything_moves_but_can_be_timed(tmp_path):
    policy, link = write_policy(tmp_path / "p.onnx"), on_board(3000)
    with pytest.raises(BadInput, match=r"0\.285 m/s.* 0\.593 m/s.*max_counts_per_s = 3000"):
        upright.run_policy(policy, link, seconds=1, confirm=agree)
    upright.measure_timing(policy, link, seconds=0.5)
    assert not moved(link)


@pytest.mark.parametrize(("trained_for", "board"), [(50_000, 7000), (5000, 5000)])
@pytest.mark.parametrize("given", [None, "cart"])
def test_a_board_that_keeps_up_with_training_is_armed(tmp_path, trained_for, board, given):
    policy = write_policy(tmp_path / "p.onnx", replace(CART, max_counts_per_s=trained_for))
    assert upright.run_policy(policy, on_board(board), rig=given, seconds=0.2, confirm=agree).ended == "time"


def test_a_rig_file_may_not_lower_the_limit_below_the_policys_speed(tmp_path):
    policy = upright.load_policy(write_policy(tmp_path / "p.onnx"))
    with pytest.raises(BadInput, match="max_counts_per_s = 50000, but cart has 3000"):
        rig_for(policy, edit_rig(CART, {"max_counts_per_s": 3000}))


@pytest.mark.parametrize(("stated", "board", "recorded"), [(None, 90_000, 90_000), (50_000, 90_000, 50_000)])
def test_calibration_records_a_faster_board_unless_the_owner_set_a_limit(tmp_path, stated, board, recorded):
    rig = edit_rig(CART, {"max_counts_per_s": stated})
    result = upright.calibrate_rig(rig, tmp_path / "log.csv", port=on_board(board), confirm=agree)
    assert load_rig(result.rig_file).max_counts_per_s == recorded


def test_auto_trains_for_a_slow_board_and_goes_on_from_its_folder(tmp_path, monkeypatch):
    bare, trained_for = edit_rig(CART, {"dynamics": None}), []

    def train(rig, *_, **__):
        trained_for.append(load_rig(rig))
        raise ModuleNotFoundError(name="torch")

    monkeypatch.setattr("upright.training.train_policy", train)
    upright.run_auto(bare, tmp_path, port=on_board(4000), confirm=agree)
    assert trained_for[0].limits().speed == pytest.approx(4000 / CART.position_counts_per_unit)
    write_policy(tmp_path / "policy.onnx", trained_for[0])
    assert upright.run_auto(bare, tmp_path, port=on_board(4000), seconds=0.2, confirm=agree).steps == ["run"]
    with pytest.raises(BadInput, match="made from another rig file"):
        upright.run_auto(edit_rig(bare, {"max_counts_per_s": 3000}), tmp_path, port=on_board(4000), confirm=agree)
