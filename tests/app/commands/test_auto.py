import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import upright
from benchmarks.random_rigs import draw_rig
from tests.runtime.fakes import changed, lockstep
from upright import training
from upright.files.errors import BadInput
from upright.sim.rig_file import edit_rig

DRAWN = draw_rig(1, seed=1)
BASE_INSTALL = ("lazy_loader", "numpy", "onnxruntime", "serial", "cobs", "tomlkit", "rich", "filelock")
BASE_INSTALL += ("charset_normalizer",)
ON_THE_PI = """
import sys
from upright import load_rig
from upright.cli import main
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.simulated_rig import Setup, SimulatedRig
from upright.runtime.host import ports

setup = Setup(wiring=(-1, -1, 1), zeroed=False, claims_real=True)
ports.SerialLink = lambda *_: LockstepLink(SimulatedRig(load_rig("stepper-cart"), setup))
sys.exit(main(sys.argv[1:]))
"""


def auto(folder, rig=DRAWN.bare, **options):
    link, asked = DRAWN.link(switches=False, position=0.0), []
    result = upright.run_auto(rig, folder, port=link, confirm=lambda text: not asked.append(text), **options)
    assert not link.rig.plant.touched_end_stop
    return result, asked


@pytest.fixture(scope="module")
def first_time(tmp_path_factory):
    return auto(tmp_path_factory.mktemp("auto"), seconds=15)


@pytest.fixture
def folder(first_time, tmp_path):
    return shutil.copytree(first_time[0].folder, tmp_path / "copy")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def cannot_train(monkeypatch):
    def missing(*_, **__):
        raise ModuleNotFoundError(name="torch")

    monkeypatch.setattr("upright.training.train_policy", missing)


def test_an_unknown_mujoco_rig_ends_up_balanced_after_one_round_of_questions(first_time):
    result, asked = first_time
    assert result.steps == ["calibrate", "identify", "train", "run"]
    assert result.run.ok
    assert result.run.score.swing_up_s < 10
    assert len(asked) == 2


def test_a_second_time_only_runs_and_keeps_every_file(folder):
    before = contents(folder)
    result, asked = auto(folder, seconds=12)
    assert result.steps == ["run"]
    assert result.run.ok
    assert len(asked) == 2
    assert contents(folder) == before | {"run-2.csv": result.run_log.read_bytes()}


def training_badly(monkeypatch, folder, times):
    """The next trainings are far too short, so that their policies fail on the rig. Returns where each began."""
    train, starts = training.train_policy, []

    def train_badly(*arguments, **options):
        starts.append(options["start_from"])
        return train(*arguments, **options | ({"steps": 30_000} if len(starts) <= times else {}))

    monkeypatch.setattr(training, "train_policy", train_badly)
    monkeypatch.setattr("upright.commands.running.is_worth_a_trial", lambda _: True)
    (folder / "policy.onnx").unlink()
    return starts


def test_a_policy_that_fails_its_trial_is_refitted_trained_on_and_tried_again(folder, monkeypatch):
    starts, said = training_badly(monkeypatch, folder, times=1), []
    result, _ = auto(folder, seconds=25, on_message=said.append)
    assert [trial.held for trial in result.trials] == [False, True]
    assert result.run.ok
    assert starts == [None, folder / "policy.checkpoint"]
    assert sum("Retry 1 of at most 3" in message for message in said) == 1
    assert "run-2.csv" in (folder / "fitted.fit.json").read_text()
    assert upright.load_policy(result.policy).trial["outcome"] == "balanced"


def test_three_retries_are_the_most_and_the_failure_is_explained(folder, monkeypatch):
    starts = training_badly(monkeypatch, folder, times=10)
    monkeypatch.setattr(training, "explain_failure", lambda *_: "What the experiments showed.")
    result, _ = auto(folder, seconds=25)
    assert len(starts) == len(result.trials) == 4
    assert not result.run.ok
    assert result.run.advice.startswith("No policy kept the pole up in 4 trials.")
    assert result.run.advice.endswith("What the experiments showed.")
    assert not upright.load_policy(result.policy).is_proven


def test_run_accepts_a_policy_below_the_threshold_only_after_its_trial(folder, monkeypatch):
    def run():
        link = DRAWN.link(switches=False, position=0.0)
        return upright.run_policy(folder / "policy.onnx", link, seconds=10, confirm=lambda _: True)

    monkeypatch.setattr("upright.train.tasks.evaluator.PASS_THRESHOLD", 2.0)
    assert not upright.export_policy(folder / "policy.checkpoint", folder / "policy.onnx", keep_failed=True).passed
    with pytest.raises(BadInput, match="did not pass its check"):
        run()
    assert auto(folder, seconds=25)[0].steps == ["run"]
    assert run().ok


def test_a_changed_drive_is_measured_again_but_other_counts_are_refused(folder, cannot_train):
    fitted, before, said = upright.load_rig(folder / "fitted.toml"), contents(folder), []

    def auto_on(rig):
        link = lockstep(rig, claims_real=True, zeroed=False)
        return upright.run_auto(DRAWN.bare, folder, port=link, confirm=lambda _: True, on_message=said.append)

    with pytest.raises(BadInput, match="does not match"):
        auto_on(edit_rig(fitted, {"position_counts_per_unit": 2 * fitted.position_counts_per_unit}))
    assert before.items() <= contents(folder).items()
    assert auto_on(changed(fitted, drive_gain=2.2 * fitted.dynamics.drive_gain)).laptop_command
    assert sum("Retry 1 of at most 3: measuring the rig again" in message for message in said) == 1
    assert (folder / "log.csv").read_bytes() != before["log.csv"] == (folder / "earlier-1" / "log.csv").read_bytes()


@pytest.mark.parametrize("kept", ["log.rig.toml", "fitted.toml", "policy.onnx"])
def test_files_of_another_rig_file_are_refused_and_left_alone(folder, kept):
    for name in {"log.rig.toml", "fitted.toml", "policy.onnx"} - {kept}:
        (folder / name).unlink()
    before = contents(folder)
    with pytest.raises(BadInput, match=f"{kept} was made from another rig file"):
        auto(folder, edit_rig(DRAWN.bare, {"angle_counts_per_turn": 600}))
    assert contents(folder) == before


def test_an_edited_fit_is_trained_on_and_the_old_policy_set_aside(folder, cannot_train):
    policy = (folder / "policy.onnx").read_bytes()
    fitted = edit_rig(upright.load_rig(folder / "fitted.toml"), {"dynamics": {"pole_damping": 0.5}})
    (folder / "fitted.toml").write_text(fitted.text)
    result, asked = auto(folder, seed=7)
    assert result.laptop_command.endswith("copy && upright train --rig fitted.toml --seed 7 --for-trial -o policy.onnx")
    assert (folder / "earlier-1" / "policy.onnx").read_bytes() == policy
    assert not asked


def test_an_unfinished_log_is_recorded_again_and_nothing_stale_is_used_or_lost(folder, cannot_train):
    (folder / "log.rig.toml").unlink()
    before = contents(folder)
    result, _ = auto(folder)
    assert "calibrate" in result.steps
    assert not (folder / "policy.onnx").exists()
    assert contents(folder / "earlier-1") | {"run-1.csv": before["run-1.csv"]} == before


def test_a_simulated_rigs_files_are_not_used_on_a_real_one(first_time, tmp_path, cannot_train):
    upright.run_auto(DRAWN.bare, tmp_path, port=DRAWN.link(claims_real=False, zeroed=True, position=0.0))
    for name in ("fitted.toml", "policy.onnx"):
        shutil.copy(first_time[0].folder / name, tmp_path)
    with pytest.raises(BadInput, match="made from a simulated rig"):
        auto(tmp_path)


def test_the_owners_rig_file_is_never_set_aside(tmp_path):
    (tmp_path / "fitted.toml").write_text(DRAWN.bare.text)
    with pytest.raises(BadInput, match="is an input of this command"):
        auto(tmp_path, tmp_path / "fitted.toml")
    assert list(contents(tmp_path)) == ["fitted.toml"]


def test_a_second_auto_in_the_folder_is_refused_and_changes_nothing(tmp_path, cannot_train):
    refused = []

    def start_another():
        while not (tmp_path / "log.csv").exists():
            time.sleep(0.01)
        with pytest.raises(BadInput, match="Another command is writing"):
            auto(tmp_path)
        refused.append([path.name for path in tmp_path.iterdir()])

    link = DRAWN.link(switches=False, position=0.0)
    link.at(35, start_another)
    upright.run_auto(DRAWN.bare, tmp_path, port=link, confirm=lambda _: True)
    assert refused == [["log.csv"]]
    assert upright.read_log(tmp_path / "log.csv").time[-1] > 25


def test_an_owner_who_says_no_finds_the_folder_as_it_was(folder, tmp_path):
    (folder / "log.rig.toml").unlink()
    before = sorted(tmp_path.rglob("*"))
    for output in folder, tmp_path / "new" / "folder":
        with pytest.raises(BadInput, match="Nothing was moved"):
            upright.run_auto(DRAWN.bare, output, port=DRAWN.link(), confirm=lambda _: False)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_interrupted_training_goes_on_where_it_stopped(folder):
    (folder / "policy.onnx").unlink()
    steps = []

    def interrupt(progress):
        steps.append(progress.steps)
        raise KeyboardInterrupt

    for seed in 0, 0, 1:
        with pytest.raises(KeyboardInterrupt, match="same command goes on"):
            auto(folder, seed=seed, on_progress=interrupt)
    assert steps == [steps[0], 2 * steps[0], steps[0]]
    assert (folder / "earlier-2" / "policy.unfinished.checkpoint").exists()


def base_install(site):
    """A folder of packages with Upright and what its base install brings, and nothing else."""
    (site / "upright").mkdir(parents=True)
    for name in BASE_INSTALL:
        (site / name).symlink_to(importlib.import_module(name).__path__[0])
    parts = {path.name: path for path in Path(upright.__file__).parent.iterdir()}
    for name in ("files", "sim", "firmware_bridge", "runtime", "identify", "train", "export"):
        parts[name] = importlib.import_module(f"upright.{name}").__path__[0]
    for name, path in parts.items():
        (site / "upright" / name).symlink_to(path)
    return site


def test_a_pi_records_a_laptop_trains_and_the_pi_runs(tmp_path):
    site, pi, laptop, name = base_install(tmp_path / "site"), tmp_path / "pi", tmp_path / "laptop", "Ann's $rig; 2"
    pi.mkdir()
    (pi / "rig.toml").write_text(edit_rig(upright.load_rig("stepper-cart"), {"dynamics": None}).text)

    def auto_on_the_pi():
        options = ["auto", "--port", "/dev/rig", "--rig", "rig.toml", "-o", name, "--seconds", "12"]
        command, environment = [sys.executable, "-S", "-c", ON_THE_PI, *options], {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=pi, env=environment, input="y\ny\n", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (command,) = (line for line in auto_on_the_pi().splitlines() if line.startswith("    "))
    shutil.copytree(pi, laptop)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, shell=True, cwd=laptop, env=os.environ | {"PATH": path}, check=True)
    shutil.copy(laptop / name / "policy.onnx", pi / name)
    auto_on_the_pi()
    assert upright.score_run(upright.read_log(pi / name / "run-1.csv")).balanced
