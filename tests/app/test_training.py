"""What a training promises, whatever it trains on."""

import json
import pickle
import re
import signal
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import tests.train.tasks.known_envs  # noqa: F401
import upright
from tests.runtime.fakes import write_policy
from upright.cli import main
from upright.sim.rig_file import edit_rig
from upright.train.checkpoint import checksum
from upright.train.problems import recipes

QUICK = ["--env", "CartPole-v1", "--steps", "2000"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(capsys, *argv, status=2):
    """The one sentence with which a command ends."""
    capsys.readouterr()
    assert main(argv) == status
    output = capsys.readouterr()
    (sentence,) = (line for line in output.err.splitlines() if not line.endswith("steps so far"))
    assert not output.out
    return sentence


def with_header(path, **changes):
    """A copy with these changes and the checksum that goes with them."""
    with safetensors.safe_open(path, "np") as file:
        header = json.loads(file.metadata()["upright"])
    header["training"] |= changes.pop("training", {})
    header, tensors = header | changes, safetensors.torch.load_file(path)
    header["checksum"] = changes.get("checksum") or checksum(header, tensors)
    safetensors.torch.save_file(tensors, "edited", {"upright": json.dumps(header)})
    return "edited"


@pytest.mark.parametrize(
    "options",
    [
        {"rig": "cart", "task": "balance", "steps": 60_000},
        {"env": "CartPole-v1"},
        {"env": "CartPole-v1", "algo": "reinforce-q", "steps": 3000},
        {"env": "CartPole-v1", "algo": "genetic", "steps": 10_000},
        {"env": "upright/ShortCorridor-v0", "algo": "hill-climb", "steps": 3000},
    ],
)
def test_a_seed_repeats_a_run(options):
    first, again, other = (upright.train_policy(seed=seed, **options).policy.read_bytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("algo", ["ppo", "hill-climb"])
def test_ctrl_c_keeps_a_checkpoint_that_resumes(algo):
    seen = []

    def interrupt(progress):
        seen.append(progress)
        if len(seen) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="--resume"):
        upright.train_policy(env="CartPole-v1", algo=algo, target=501, on_progress=interrupt)
    assert [path.name for path in Path().iterdir()] == ["policy.unfinished.checkpoint"]
    for other in {"seed": 5}, {"policy": "tabular"}, {"env": "Acrobot-v1"}:
        with pytest.raises(upright.BadInput, match="leave out --resume"):
            upright.train_policy(**{"env": "CartPole-v1", "algo": algo, "resume": True} | other)
    assert upright.train_policy(env="CartPole-v1", algo=algo, resume=True, on_progress=seen.append).passed
    assert seen[2].steps > seen[1].steps
    assert sorted(path.name for path in Path().iterdir()) == ["policy.checkpoint", "policy.onnx"]


def test_a_failed_training_exits_1_and_leaves_no_file_that_looks_usable(capsys):
    hopeless = "train", "--env", "CartPole-v1", "--set", "round_steps=500", "--set", "rounds=2", "--target", "501"
    assert "No policy passed" in refusal(capsys, *hopeless, status=1)
    assert [path.name for path in Path().iterdir()] == ["policy.unfinished.checkpoint"]
    assert "below the pass threshold" in refusal(
        capsys, "export", "policy.unfinished.checkpoint", "-o", "p.onnx", status=1
    )
    assert not Path("p.onnx").exists()

    earlier = write_policy(Path("policy.onnx")).read_bytes()
    assert "still the earlier policy" in refusal(capsys, *hopeless, status=1)
    assert Path("policy.onnx").read_bytes() == earlier


def test_training_from_a_checkpoint_starts_with_its_weights_on_another_fit(trained, capsys):
    refitted = edit_rig(upright.load_rig("cart"), {"dynamics": {"drive_gain": 7.6, "drive_friction": 0.25}})
    checkpoint = trained("cart").with_suffix(".checkpoint")
    options = {"rig": refitted, "steps": 30_000, "settings": {"learning_rate": 1e-5}}
    assert upright.train_policy(output="on.onnx", start_from=checkpoint, **options).score.success > 0.9
    assert upright.train_policy(output="new.onnx", **options).score.success < 0.1
    assert "do not suit" in refusal(capsys, "train", *QUICK, "--from", str(checkpoint))


def test_a_hopeless_rig_stops_after_two_rounds_with_its_cause(monkeypatch):
    monkeypatch.setitem(recipes.PPO_ON_FLAWED_RIGS, "round_steps", 1_500_000)
    rig = edit_rig(upright.load_rig("stepper-rotary"), {"dynamics": {"drive_delay_s": 0.09, "angle_noise": 0.002}})
    with pytest.raises(upright.Failed, match="The cause is the delay of 90 ms"):
        upright.train_policy(rig)
    with safetensors.safe_open("policy.unfinished.checkpoint", "np") as file:
        assert json.loads(file.metadata()["upright"])["training"]["round"] == 2


def test_a_fixed_budget_keeps_a_failure_and_marks_it(capsys):
    assert main(["train", *QUICK, "--set", "learning-rate=0", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["passed"] is False and 2000 <= result["steps"] < 3100 and result["score"]["bar"] == 475
    assert not upright.load_policy("policy.onnx").passed
    assert main(["evaluate", "policy.onnx"]) == 1


def test_a_task_with_no_pass_threshold_is_trained_for_one_round_and_says_so(capsys):
    assert main(["train", "--env", "upright/Chain-v0", "--set", "round_steps=2048"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Scored: ") and "no pass threshold" in out and "2,048 steps" in out


def test_the_listed_settings_can_be_typed_back(capsys):
    assert main(["train", *QUICK, "--set", "hidden=8x4", "--list-settings"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert "hidden=8,4" in listed and not list(Path().iterdir())
    main(["train", *QUICK, *(f"--set={setting}" for setting in listed)])
    assert upright.load_policy("policy.onnx").metadata["training"]["settings"]["hidden"] == [8, 4]


def test_the_temperature_divides_the_logits():
    options = {"env": "upright/Chain-v0", "steps": 1, "settings": {"first_logit": 2, "learning_rate": 0}}
    upright.export_policy(upright.train_policy(**options).checkpoint, "warm.onnx", temperature=4)
    cold, warm = (np.log(upright.load_policy(name).probs(np.arange(16))) for name in ("policy.onnx", "warm.onnx"))
    assert np.diff(cold) == pytest.approx(-2, abs=0.05) and np.diff(warm) == pytest.approx(np.diff(cold) / 4, abs=1e-4)


def test_loading_a_pickle_runs_none_of_it(capsys):
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    Path("pickled").write_bytes(pickle.dumps(Payload()))
    assert "not a checkpoint" in refusal(capsys, "export", "pickled", "-o", "p.onnx")
    assert "not an ONNX file" in refusal(capsys, "evaluate", "pickled")
    assert not Path("ran").exists()


def test_a_module_that_a_file_names_is_imported_only_if_the_user_names_it_too(capsys, monkeypatch, tmp_path):
    Path("my_envs.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    name = "my_envs:known/Echo-v0"
    assert main(["train", "--env", name]) == 0
    for command in ["evaluate", "policy.onnx"], ["export", "policy.checkpoint", "-o", "p.onnx"]:
        del sys.modules["my_envs"]
        assert "give that ID as --env" in refusal(capsys, *command) and "my_envs" not in sys.modules
        assert main([*command, "--env", name]) == 0
    del sys.modules["my_envs"]


def test_a_damaged_checkpoint_gets_one_sentence(capsys):
    main(["train", *QUICK])
    whole = Path("policy.checkpoint").read_bytes()
    flipped = whole[:-300] + bytes([whole[-300] ^ 1]) + whole[-299:]
    for data in b"", whole[:100], whole[:-1], flipped, Path("policy.onnx").read_bytes():
        Path("broken").write_bytes(data)
        assert "damaged" in refusal(capsys, "export", "broken", "-o", "p.onnx")
    for changes, cause in [
        ({"format": 99}, "newer Upright"),
        ({"task": "Acrobot-v1"}, "damaged"),
        ({"task": 7}, "damaged"),
        ({"training": {"algo": "os"}}, "no method"),
        ({"training": {"steps": "many"}}, "damaged"),
        ({"training": {"curve": [1]}}, "damaged"),
        ({"training": {"settings": {"hidden": [10**6]}}}, "`hidden`"),
    ]:
        assert cause in refusal(capsys, "export", with_header("policy.checkpoint", **changes), "-o", "p.onnx")
    assert "Cannot read" in refusal(capsys, "export", "missing", "-o", "p.onnx")
    assert "no mean" in refusal(capsys, "export", "policy.checkpoint", "-o", "p.onnx", "--action", "mean")


def test_no_changed_digit_in_a_checkpoints_header_goes_unseen():
    trained = upright.train_policy("cart", task="balance", steps=1, settings={"envs": 32})
    whole = trained.checkpoint.read_bytes()
    digits = [match.start() for match in re.finditer(rb"(?<=: )\d", whole[: whole.index(b'"critic.')])]
    assert whole.index(b"0.198") in digits and whole[digits[0]] == ord("2")  # the travel, and the format
    for index in digits:
        Path("broken").write_bytes(whole[:index] + (b"3" if whole[index] == ord("1") else b"1") + whole[index + 1 :])
        with pytest.raises(upright.BadInput, match="damaged"):
            upright.export_policy("broken", "p.onnx", keep_failed=True)


def test_a_checkpoint_of_format_1_still_opens():
    trained = upright.train_policy(env="upright/Chain-v0", steps=1)
    tensors = safetensors.torch.load_file(trained.checkpoint)
    weights_only = zlib.crc32(b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors)))
    old = with_header(trained.checkpoint, format=1, checksum=weights_only)
    assert upright.export_policy(old, "p.onnx").steps == trained.steps


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set learning_rat=1", "learning_rate"),
        ("--set epochs=1.5", "whole number"),
        ("--set discount=nan", "from 0 to 1"),
        ("--set hidden=32,zero", "`hidden`"),
        ("--set hidden=1,1,1,1,1,1,1,1,1", "at most 8"),
        ("--set envs=100000 --set rollout=100000", "GB of memory"),
        ("--algo genetic --set population=10000 --set envs=100000", "GB of memory"),
        ("--algo hill-climb --set variant=best", "steepest, stochastic, first-choice"),
        ("--algo bayesian --policy mlp", "200 at most"),
        ("--set noise=0.5", "discrete actions"),
        ("--algo sac", "no method `sac`"),
        ("--policy cnn", "mlp, linear, tabular"),
        ("--policy tabular --set bins=100", "4096 cells"),
        ("--task balance", "--task is for a rig"),
        ("--target inf", "finite"),
        ("--seed -1", "seed"),
        ("--steps 0", "positive"),
        ("-o rig.toml", ".onnx"),
    ],
)
def test_a_bad_request_gets_one_sentence_and_writes_nothing(options, cause, capsys):
    assert cause in refusal(capsys, "train", *QUICK, *options.split())
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_program_that_is_told_to_end_keeps_a_checkpoint(name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_DFL)  # as it is without nohup
    try:
        with pytest.raises(KeyboardInterrupt, match="--resume"):
            upright.train_policy(env="CartPole-v1", on_progress=lambda _: signal.raise_signal(number))
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert [path.name for path in Path().iterdir()] == ["policy.unfinished.checkpoint"]
