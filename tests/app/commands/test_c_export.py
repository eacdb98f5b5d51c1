"""The policy as C, compiled and held to onnxruntime."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

import upright
from benchmarks.c_export import act_of, largest_difference
from tests.firmware_bridge.firmware.emulator import toolchain
from upright.cli import main
from upright.export.c_source import TOLERANCE
from upright.files.errors import BadInput
from upright.sim.equations import wrap
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import edit_rig
from upright.sim.tick import count
from upright.train.problems.rig_problem import RigProblem
from upright.train.tasks.evaluator import evaluate_rig

TOP = Path(__file__).parents[3]
RELEASED = TOP / "tests" / "released" / "files"
STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC")


def compiled(*sources):
    toolchain.require("gcc")
    library = sources[0].with_suffix(".so")
    toolchain.run("gcc", *STRICT, "-o", library, *sources, "-lm")
    return ctypes.CDLL(library)


def assert_agrees(path, folder):
    library = compiled(upright.export_c(path, folder / "policy.c", keep_failed=True).source)
    assert library.policy_self_test() == 0
    assert largest_difference(path, library) < TOLERANCE


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return upright.export_c(RELEASED / "policy.onnx", tmp_path_factory.mktemp("c") / "policy.c")


def test_a_new_policy_agrees_with_onnxruntime_on_visited_states(trained, tmp_path):
    assert_agrees(trained("cart"), tmp_path)


def test_a_policy_that_corrects_its_sensor_agrees(tmp_path):
    rig = edit_rig(upright.load_rig("potentiometer-cart"), {"dynamics": {"angle_once_sin": 0.02}})
    upright.train_policy(rig, tmp_path / "p.onnx", task="balance", steps=30_000)
    assert_agrees(tmp_path / "p.onnx", tmp_path)


def test_the_classical_controller_agrees(tmp_path):
    upright.train_policy("stepper-rotary", tmp_path / "p.onnx", algo="lqr")
    assert_agrees(tmp_path / "p.onnx", tmp_path)


def test_a_wrapped_module_agrees_and_its_names_do_not_become_code(tmp_path):
    torch.manual_seed(0)
    inputs = 3 * RigProblem(upright.load_rig("cart"), "balance").scales.window
    module = nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.LayerNorm(8), nn.Tanh())
    module.add_module("*/ surprise /*", nn.Linear(8, 1))
    upright.wrap_module(module, "cart", tmp_path / "p.onnx", task="balance", keep_failed=True)
    with pytest.raises(BadInput, match="did not pass its check"):
        upright.export_c(tmp_path / "p.onnx", tmp_path / "policy.c")
    assert_agrees(tmp_path / "p.onnx", tmp_path)
    assert "surprise" not in (tmp_path / "policy.c").read_text()


def test_a_stored_policy_does_as_well_in_closed_loop(released):
    policy, library = upright.load_policy(RELEASED / "policy.onnx"), compiled(released.source)
    in_c, in_onnx = (
        evaluate_rig(act, policy.rig, policy.task, policy.window, rigs=1, hold_s=5, seed=3)
        for act in (act_of(library), policy.act)
    )
    assert in_c.success == in_onnx.success == 1
    assert in_c.swing_up_s == pytest.approx(in_onnx.swing_up_s, abs=0.05)


def test_the_loop_on_the_page_swings_up_and_balances(released):
    (example,) = re.findall(r"```c\n(.*?)```", (TOP / "docs" / "policy-in-c.md").read_text(encoding="utf-8"), re.S)
    (loop := released.source.with_name("loop.c")).write_text(example)
    tick = compiled(loop, released.source).control_tick
    tick.restype, tick.argtypes = ctypes.c_float, [ctypes.c_float] * 2
    rig = upright.load_policy(RELEASED / "policy.onnx").rig
    plant, scales, leans = ModelPlant(rig), (rig.position_counts_per_unit, rig.angle_counts_per_rad), []
    for _ in range(round(15 * rig.rate_hz)):
        readings = (count(value, scale) / scale for value, scale in zip(plant.sense(), scales, strict=True))
        plant.step(tick(*readings), rig.period_s)
        leans.append(abs(wrap(plant.state.angle)))
    assert max(leans[len(leans) // 2 :]) < 0.05 and not plant.touched_end_stop


def test_the_self_test_notices_a_wrong_build(released, tmp_path):
    (tmp_path / "policy.h").write_text(released.header.read_text())
    (tmp_path / "policy.c").write_text(released.source.read_text().replace("cosf(", "sinf("))
    assert compiled(tmp_path / "policy.c").policy_self_test() > 0


def test_two_policies_share_a_program_and_need_only_libm(released, capsys):
    other = released.source.with_name("my-swing.c")
    assert main(["export", str(RELEASED / "policy.onnx"), "-o", str(other), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["function"] == "my_swing_action"
    library = compiled(other, released.source)
    assert library.my_swing_self_test() == library.policy_self_test() == 0
    needed = subprocess.check_output(["nm", "-u", other.with_suffix(".so")], text=True)
    assert set(re.findall(r"U (\w+)", needed)) <= {"sinf", "cosf", "sincosf", "expf", "fmaxf", "fminf", "memcpy"}


def test_somebody_elses_c_is_not_replaced(tmp_path):
    (tmp_path / "policy.h").write_text("// mine")
    with pytest.raises(BadInput, match=r"policy\.h already exists"):
        upright.export_c(RELEASED / "policy.onnx", tmp_path / "policy.c")
    assert [path.name for path in tmp_path.iterdir()] == ["policy.h"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("policy.checkpoint -o policy.c", "is a checkpoint"),
        ("cartpole.onnx -o policy.c", "only a rig's policy"),
        ("log.csv -o policy.c", "not an ONNX file"),
        ("policy.onnx -o 2fast.c", "cannot name the C"),
        ("policy.onnx -o math.c", "cannot name the C"),
        ("policy.onnx -o policy.cpp", "end in .c"),
        ("policy.onnx -o policy.c --action argmax", "--action is for a checkpoint"),
    ],
)
def test_what_cannot_be_c_is_refused_with_its_cause(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source, *options = arguments.split()
    assert main(["export", str(RELEASED / source), *options]) == 2
    assert words in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
