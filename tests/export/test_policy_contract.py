"""The policy file as an outside program sees it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import upright
from upright.export.graph import Deployed
from upright.export.proof import check_agreement
from upright.sim.rig_file import TIDY_PRESETS, rig_from_table
from upright.train.checkpoint import load_checkpoint
from upright.train.tasks.rig.pendulum import LEVELS
from upright.training import make_problem


def windows(file):
    return np.random.default_rng(0).normal(0, 0.002, (500, file.window, 3)).astype(np.float32)


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_each_preset_passes_on_rigs_that_training_never_saw(trained, preset):
    score = upright.evaluate_policy(trained(preset), seed=2027)
    assert (score.rigs, score.hold_s) == (1000, 60)
    assert score.success >= 0.99
    assert trained(preset).stat().st_size <= 32_000


def test_names_shapes_versions_and_metadata(trained):
    model = onnx.load(trained("cart"))
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (8, [17])
    shapes = {
        value.name: [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert shapes == {"obs": ["batch", 8, 3], "probs": ["batch", len(LEVELS)], "action": ["batch"]}
    metadata = json.loads({entry.key: entry.value for entry in model.metadata_props}["upright"])
    assert (metadata["format"], metadata["task"], metadata["score"]["passed"]) == (1, "swing-up", True)
    assert rig_from_table(metadata["rig"]) == upright.load_rig("cart")
    for private in (trained("cart").parent, Path(upright.__file__).parent, Path(torch.__file__).parent):
        assert str(private).encode() not in trained("cart").read_bytes()


def test_the_three_ways_to_pick_an_action(trained, tmp_path):
    def exported(**options):
        checkpoint = trained("cart").with_suffix(".checkpoint")
        return upright.load_policy(
            upright.export_policy(checkpoint, tmp_path / "p.onnx", keep_failed=True, **options).policy
        )

    mean = upright.load_policy(trained("cart"))
    obs = windows(mean)
    probs = mean.probs(obs)
    assert mean.act(obs) == pytest.approx(probs @ LEVELS, abs=1e-6)
    assert np.array_equal(exported(action="argmax").act(obs), LEVELS[probs.argmax(1)])
    warm, many = exported(action="sample", temperature=2.0), np.repeat(obs[:1], 20_000, axis=0)
    expected = np.sqrt(probs[0]) / np.sqrt(probs[0]).sum()
    assert (warm.act(many)[:, None] == LEVELS).mean(0) == pytest.approx(expected, abs=0.02)


def test_the_proof_notices_a_file_that_differs_from_torch(trained):
    file = upright.load_policy(trained("cart"))
    checkpoint = trained("cart").with_suffix(".checkpoint")
    policy = load_checkpoint(checkpoint, lambda rig, task, _: make_problem(rig, task)).run.policy
    assert check_agreement(file, Deployed(policy, "mean", 1.0), windows(file)) < 1e-4
    policy.features.mix *= 1.1
    with pytest.raises(upright.Failed, match="differs from the trained policy"):
        check_agreement(file, Deployed(policy, "mean", 1.0), windows(file))
