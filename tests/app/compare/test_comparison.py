import json
import math

import gymnasium
import pytest

import upright
from upright.cli import main
from upright.compare import jobs as comparison_jobs
from upright.compare.summary import interval

QUICK = {"env": "CartPole-v1", "algos": "cross-entropy", "steps": 2000, "seeds": 2, "workers": 1}


def saved(path):
    return json.loads(path.read_text())


def outcomes(result):
    return [(row["label"], row["score"], row["curve"]) for row in result.rows]


def test_the_command_on_a_rig(tmp_path, capsys):
    output = tmp_path / "c.json"
    options = "--rig cart --task balance --algo ppo --set learning_rate=0,0.006 --set envs=128 --steps 300000"
    assert main(["compare", *options.split(), "--seeds=1", "--workers=1", "-o", str(output)]) == 0
    result, text = saved(output), capsys.readouterr().out
    still, learning = result["rows"]
    assert (result["kind"], result["format"], result["complete"]) == ("comparison", 1, True)
    assert still["label"] == "ppo learning_rate=0.0" and still["changes"] == {"learning_rate": 0, "envs": 128}
    assert still["score"]["mean"] < 0.1 < 0.5 < learning["score"]["mean"]
    assert learning["curve"]["mean"][-1] > still["curve"]["mean"][-1] and learning["curve"]["steps"][-1] == 300_000
    lqr, rule = result["baselines"]
    assert lqr["score"] > 0.9 > rule["score"]
    assert learning["performance"]["knock_rad_s"] > 0.3 and lqr["performance"]["knock_rad_s"] > 0.3
    assert still["performance"]["knock_rad_s"] == 0 and 0 < lqr["performance"]["rms_deg"] < 1
    for shown in (text, (tmp_path / "c.html").read_text()):
        assert "knock" in shown and f"{lqr['performance']['knock_rad_s']:.2f}" in shown
    variances = {each["label"]: each["variance"]["mean"] for each in result["variances"]}
    assert variances["reinforce-trajectory"] > variances["reinforce"] > 0
    for name in (learning["label"], "three-action rule", "reinforce-trajectory"):
        assert name in text and name in (tmp_path / "c.html").read_text()


def test_it_resumes_and_workers_give_the_same_result(tmp_path):
    def interrupt(ended):
        if ended.done:
            raise KeyboardInterrupt

    output = tmp_path / "c.json"
    with pytest.raises(KeyboardInterrupt, match="same command"):
        upright.compare_methods(output=output, on_progress=interrupt, **QUICK)
    assert not saved(output)["complete"] and len(saved(output)["runs"]) == 1
    resumed = upright.compare_methods(output=output, **QUICK)
    parallel = upright.compare_methods(output=tmp_path / "p.json", **QUICK | {"workers": 2})
    assert (resumed.reused, parallel.reused) == (1, 0) and outcomes(resumed) == outcomes(parallel)
    assert resumed.rows[0]["curve"]["low"] != resumed.rows[0]["curve"]["high"]


def test_other_settings_are_never_reused_and_never_lost(tmp_path, monkeypatch):
    def reused(**changes):
        return upright.compare_methods(output=tmp_path / "c.json", **QUICK | {"seeds": 1} | changes).reused

    assert reused() == 0
    for change in ({"steps": 2001}, {"settings": {"envs": 2}}, {"policies": "mlp"}, {"env": "upright/Chain-v0"}):
        assert reused(**change) == 0
    assert reused(seeds=2, policies="linear") == 1
    monkeypatch.setattr(comparison_jobs, "code_hash", lambda: "after an edit")
    assert reused() == 0


def test_a_rig_that_changed_under_the_same_name_has_other_keys():
    from upright.sim.rig_file import edit_rig
    from upright.training import make_problem

    cart = upright.load_rig("cart")
    before, after = (
        {job.key for job in comparison_jobs.plan(make_problem(rig, "balance"), ["ppo"], [None], {}, 1, 10)}
        for rig in (cart, edit_rig(cart, {"dynamics": {"drive_gain": 8.0}}))
    )
    assert len(before) == 4 and not before & after


def test_a_run_that_fails_is_counted_and_the_rest_go_on(tmp_path, monkeypatch):
    def try_method(rig, task, algo, policy, seed, *rest, real=comparison_jobs.try_method):
        if seed == 0:
            raise upright.Failed("Training diverged.")
        return real(rig, task, algo, policy, seed, *rest)

    monkeypatch.setattr(comparison_jobs, "try_method", try_method)
    (row,) = upright.compare_methods(output=tmp_path / "c.json", **QUICK).rows
    assert (row["runs"], row["failed"], row["score"]["low"]) == (2, 1, None)


def test_workers_get_an_environment_that_only_the_caller_registered(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Mine-v0", gymnasium.spec("CartPole-v1").entry_point, max_episode_steps=7
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    result = upright.compare_methods(output=tmp_path / "c.json", **QUICK | {"env": spec.id, "workers": 2})
    assert result.rows[0]["score"]["mean"] == 7 and result.bar is None


def test_the_interval_is_students_and_the_curve_weighs_updates_by_their_steps():
    error = 4.3027 / math.sqrt(3)
    assert interval([1, 2, 3]) == pytest.approx({"mean": 2, "low": 2 - error, "high": 2 + error}, abs=1e-4)
    assert comparison_jobs._resampled([(3, 1.0), (120, 5.0)], 100)[:3] == [1, 3, 5]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--algo pop", "no method `pop`"),
        ("--algo ppo --set clipp=1,2", "did you mean `clip`"),
        ("--algo ppo --set clip=0.1,much", "not 'much'"),
        ("--algo ppo --set clip=", "at least one value"),
        ("--set hidden=32,64", "hidden=32x64 for one network"),
        ("--seeds 0", "must be positive"),
        ("--seeds 1000000000", "more than the 2000 runs"),
        ("--task balance", "--task is for a rig"),
        ("--algo ppo --ray local", "running cluster"),
        ("-o notes.json", "not a comparison"),
        ("-o page.json", "not a report"),
        ("-o rig.toml", "ends in .json"),
    ],
)
def test_bad_input(options, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mine = [tmp_path / name for name in ("notes.json", "page.html", "rig.toml")]
    for path in mine:
        path.write_text("[1]")
    assert main(["compare", "--env", "CartPole-v1", *options.split()]) == 2
    assert words in capsys.readouterr().err and all(path.read_text() == "[1]" for path in mine)


def test_results_that_are_not_reused_are_reported(tmp_path):
    messages = []
    options = QUICK | {"output": tmp_path / "c.json", "seeds": 1, "on_message": messages.append}
    assert upright.compare_methods(**options).not_reused == 0 and not messages
    assert upright.compare_methods(**options | {"steps": 2001}).not_reused == 1
    assert len(messages) == 1 and messages[0].startswith("1 of the results in")
