"""Each method learns, judged on the exported file. benchmarks/methods.py does so over more seeds and tasks."""

import re
import runpy
from dataclasses import fields
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import upright
from upright.train.methods import METHODS, load_method

ROOT = Path(__file__).parents[3]


def return_in_gymnasium(path, name, episodes):
    """With none of Upright's adapters."""
    file, env, total = upright.load_policy(path), gymnasium.make(name), 0.0
    for seed in range(episodes):
        obs, over = env.reset(seed=seed)[0], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(file.act(obs[None])[0])
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("algo", METHODS)
def test_cartpole_reaches_475(algo, tmp_path):
    trained = upright.train_policy(env="CartPole-v1", algo=algo, output=tmp_path / "p.onnx")
    assert trained.passed and trained.score.episodes >= 100 and trained.score.mean >= 475
    assert return_in_gymnasium(trained.policy, "CartPole-v1", 8) >= 450


@pytest.mark.parametrize(
    ("algo", "policy", "settings"),
    [
        ("hill-climb", "linear", {"variant": "stochastic"}),
        ("hill-climb", "mlp", {"variant": "first-choice", "hidden": 8}),
        ("reinforce", "linear", {"temperature": 2}),
        ("trpo", "tabular", {}),
        ("cross-entropy", "tabular", {"bins": 2}),
    ],
)
def test_other_policies_and_variants_learn(algo, policy, settings, tmp_path):
    options = {"algo": algo, "policy": policy, "settings": settings, "target": 150}
    assert upright.train_policy(env="CartPole-v1", output=tmp_path / "p.onnx", **options).score.mean >= 150


def test_ppo_swings_gymnasiums_pendulum_up(tmp_path):
    trained = upright.train_policy(env="Pendulum-v1", output=tmp_path / "p.onnx")
    assert trained.score.bar == -170 and return_in_gymnasium(trained.policy, "Pendulum-v1", 100) >= -170


def test_reinforce_balances_a_rig(tmp_path):
    options = {"task": "balance", "algo": "reinforce", "output": tmp_path / "p.onnx"}
    assert upright.train_policy("cart", **options).score.success >= 0.99


@pytest.mark.parametrize(("algo", "policy"), [("hill-climb", "linear"), ("actor-critic", "tabular")])
def test_any_policy_for_a_rig_is_the_same_kind_of_file(algo, policy, tmp_path):
    upright.train_policy("cart", tmp_path / "p.onnx", task="balance", algo=algo, policy=policy, steps=20_000)
    file = upright.load_policy(tmp_path / "p.onnx")
    assert file.probs(np.zeros((2, file.window, 3), np.float32)).sum(axis=1) == pytest.approx([1, 1])


@pytest.mark.parametrize("first_logit", [3, -3])  # right with probability 0.05, and 0.95
def test_reinforce_finds_the_short_corridors_best_policy(first_logit, tmp_path):
    options = {"algo": "reinforce", "policy": "tabular", "settings": {"first_logit": first_logit}}
    path = upright.train_policy(env="upright/ShortCorridor-v0", output=tmp_path / "p.onnx", **options).policy
    file, obs = upright.load_policy(path), np.zeros(20_000, np.int64)
    assert file.probs(obs)[0, 1] == pytest.approx(0.59, abs=0.015)
    assert file.metadata["action"] == "sample" and file.act(obs).mean() == pytest.approx(0.59, abs=0.03)
    assert upright.evaluate_policy(path, episodes=3000).value.mean == pytest.approx(-11.66, abs=0.6)
    assert upright.evaluate_policy(path, episodes=2, action="greedy").value.mean == -1000


def test_the_lesson_on_variance_shows_it(capsys):
    lesson = runpy.run_path(str(ROOT / "examples/lesson_variance.py"))
    trajectory, step, _, baseline, _ = (rows[:, 1].var() for rows in lesson["estimates"].values())
    assert trajectory > step > baseline and "exactly 11.33" in capsys.readouterr().out


def test_the_lesson_on_start_states_shows_it(capsys):
    runpy.run_path(str(ROOT / "examples/lesson_start_states.py"))
    first, anywhere = map(float, re.findall(r"value from the first state: (\S+)", capsys.readouterr().out))
    assert first < 1.1 and anywhere > 8


def test_the_docs_name_every_method_and_setting():
    page = (ROOT / "docs/methods.md").read_text("utf-8")
    names = {*METHODS, *(spec.name for algo in METHODS for spec in fields(load_method(algo).Settings))}
    assert [name for name in names if f"`{name}`" not in page] == []
