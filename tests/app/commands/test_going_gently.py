"""A limit on the command, from the rig file to the motor, and the settings for a quieter policy."""

import numpy as np
import pytest

import upright
from tests.firmware_bridge.board.bench import Bench
from tests.runtime.fakes import lockstep, write_policy
from upright.firmware_bridge.protocol import FULL_COMMAND, Mode
from upright.sim.rig_file import edit_rig, load_rig, rig_to_table
from upright.train.problems.rig_problem import RigProblem
from upright.train.trainer import Trainer, new_record

LIMIT = 0.4
GENTLE = edit_rig(load_rig("rotary"), {"max_command": LIMIT})


def test_auto_calibrates_trains_and_balances_within_the_limit(tmp_path):
    link = lockstep("rotary", claims_real=True, zeroed=False)
    bare = edit_rig(GENTLE, {"dynamics": None})
    result = upright.run_auto(bare, tmp_path, port=link, seconds=12, confirm=lambda _: True)
    assert result.run.ok
    assert max(abs(state.command) for state in link.states) == int(LIMIT * FULL_COMMAND)
    assert not link.rig.plant.touched_end_stop
    assert max(upright.load_policy(result.policy).metadata["training"]["levels"]) == pytest.approx(LIMIT)


@pytest.mark.parametrize("preset", ["cart", "rotary"])
@pytest.mark.parametrize("seconds", [0.3, 0.6, 1.1, 2.5])
def test_the_board_holds_the_limit_against_any_command_and_still_stops_in_time(preset, seconds):
    bench = Bench(edit_rig(load_rig(preset), {"max_command": 0.25})).arm()
    states = bench.run(seconds, 1.0) + bench.run(1.0)
    assert max(abs(state.command) for state in states) == int(0.25 * FULL_COMMAND)
    assert states[-1].mode == Mode.IDLE
    bench.run(5.0)
    assert not bench.plant.touched_end_stop


@pytest.mark.parametrize(
    ("preset", "changes", "words"),
    [
        ("stepper-cart", {"max_command": 0.5}, "lower `max_acceleration`"),
        ("cart", {"max_command": 50}, "`max_command`"),
        ("cart", {"max_command": 0.2, "dynamics": {"drive_dead_band": 0.3}}, "could never move"),
    ],
)
def test_an_impossible_limit_is_named(preset, changes, words):
    with pytest.raises(upright.BadInput, match=words):
        edit_rig(load_rig(preset), changes)


def test_a_policy_that_needs_more_than_the_limit_is_refused(tmp_path):
    with pytest.raises(upright.BadInput, match="max_command = 1"):
        upright.run_policy(write_policy(tmp_path / "p.onnx", "rotary"), lockstep("rotary"), rig=GENTLE, seconds=1)


def test_a_rig_without_a_limit_is_stored_as_in_the_first_release():
    assert "max_command" not in rig_to_table(load_rig("cart"))


def test_the_effort_cost_gives_a_slower_and_gentler_swing_up(trained, tmp_path):
    def swing_up(policy):
        log = tmp_path / f"{policy.stem}.csv"
        score = upright.run_policy(policy, lockstep("stepper-rotary"), seconds=8, log=log).score
        return score.swing_up_s, np.mean(upright.read_log(log).command ** 2)

    gentle = upright.train_policy(
        "stepper-rotary", tmp_path / "gentle.onnx", steps=2_500_000, settings={"effort_cost": 5}
    )
    (usual_s, usual_effort), (gentle_s, gentle_effort) = swing_up(trained("stepper-rotary")), swing_up(gentle.policy)
    assert gentle_s > usual_s
    assert gentle_effort < 0.8 * usual_effort


def test_the_settings_reach_the_task():
    def first_step(**settings):
        problem = RigProblem(load_rig("cart"), "balance")
        Trainer(problem, new_record(problem, "ppo", None, 0, settings))
        task = problem.make_task(64, np.random.default_rng(0))
        return task.field("pole_gravity").std(), task.step(np.ones(64)).reward.mean()

    spread, reward = first_step()
    assert first_step(change_cost=30)[1] < reward - 1
    assert first_step(randomisation=0.5)[0] == pytest.approx(spread / 2)
    with pytest.raises(upright.BadInput, match="`effort_cost` is for a rig"):
        upright.train_policy(env="CartPole-v1", settings={"effort_cost": 1})
