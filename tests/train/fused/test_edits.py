"""What you edit is what runs: the kernels never stand in for torch code that has changed."""

import copy
import functools
import importlib.util
import inspect
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import upright
from tests.train.fused.test_fused import problem
from upright.cli import main
from upright.train import policy
from upright.train.fused.accelerator import Accelerator
from upright.train.fused.fingerprint import fingerprint
from upright.train.methods.black_box.population import Objective
from upright.train.methods.gradient import descent, ppo
from upright.train.methods.gradient.critic import Critic
from upright.train.methods.gradient.descent import Descent
from upright.train.methods.gradient.rollout import collect
from upright.train.policy import Network
from upright.train.tasks.evaluator import play
from upright.train.trainer import Trainer, act_of, new_record
from upright.training import make_problem


def edited(module, folder, old, new):
    """The module, loaded from a copy of its source with one edit."""
    source = inspect.getsource(module)
    assert source.count(old) == 1
    path = Path(folder, "edited.py")
    path.write_text(source.replace(old, new), "utf-8")
    spec = importlib.util.spec_from_file_location(module.__name__, path)
    spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
    return loaded


@pytest.fixture
def tanh(monkeypatch, tmp_path):
    monkeypatch.setattr(Network, "forward", edited(policy, tmp_path, ".relu()", ".tanh()").Network.forward)


def trainer_on(env, algo="ppo", kind=None, **settings):
    task = make_problem(None, env)
    return Trainer(task, new_record(task, algo, kind, 0, settings))


def test_rollouts_and_the_critic_follow_an_edited_network(tanh):
    run = trainer_on("CartPole-v1").run
    run.policy.network.layers[-1].weight.data *= 100  # so that the hidden layers matter
    rollout = collect(run.problem.make_task(4, run.rng), run, 8)
    features, actions = torch.from_numpy(rollout.inputs), rollout.actions.ravel()
    with torch.no_grad(), Critic(run.critic, 0.0, run.accelerator) as critic:
        log_probs = run.policy.network(features).log_softmax(1)[range(len(actions)), actions]
        assert rollout.log_probs.ravel() == pytest.approx(log_probs.numpy(), abs=1e-5)
        assert critic.values(rollout.inputs) == pytest.approx(run.critic(features)[:, 0].numpy(), abs=1e-7)


def test_a_population_follows_an_edited_network(tanh):
    trainer = trainer_on("CartPole-v1", "cross-entropy", "mlp", hidden=8)
    objective = Objective(trainer.run, trainer.settings)
    for change in np.random.default_rng(0).normal(size=(6, 1, objective.size)):
        objective.best = -np.inf  # so that the policy takes on these weights
        (score,) = objective(change)
        task = trainer.problem.episodes(trainer.settings.envs, np.random.default_rng(objective.starts_seed))
        assert play(task, act_of(trainer.run.policy, "argmax")).mean() == pytest.approx(score)


def test_an_edited_network_learns_is_exported_and_is_reported_without_printing(tanh, tmp_path, capsys):
    messages = []
    trained = upright.train_policy(env="CartPole-v1", output=tmp_path / "p.onnx", on_message=messages.append)
    assert trained.passed and trained.score.mean >= 475
    operations = {node.op_type for node in onnx.load(trained.policy).graph.node}
    assert "Tanh" in operations and "Relu" not in operations
    (note,) = trained.notes
    assert messages == [note] and "Plain torch is used" in note and "`Network.forward`" in note
    assert capsys.readouterr() == ("", "")


def test_the_command_says_once_that_the_kernels_are_not_used(tanh, tmp_path, capsys):
    main(["train", "--env", "CartPole-v1", "--steps", "2000", "-o", str(tmp_path / "p.onnx")])
    assert capsys.readouterr().err.count("Plain torch is used in place of the fused kernels") == 1


@pytest.mark.parametrize(("algo", "kind"), [("ppo", "mlp"), ("reinforce", "tabular"), ("hill-climb", "linear")])
def test_unedited_training_uses_the_kernels(algo, kind):
    trainer = trainer_on("CartPole-v1", algo, kind)
    list(trainer.train(3000, lambda _: None))
    assert trainer.accelerator.notes == []


def weights_after_each_update(on_update=lambda count: None):
    trainer, history = trainer_on("CartPole-v1", envs=8), []

    def record(_):
        history.append(nn.utils.parameters_to_vector(trainer.run.policy.parameters()).detach())
        on_update(len(history))

    list(trainer.train(1400, record))
    return history


@pytest.mark.parametrize("installed", ["from the start", "after three updates"])
def test_a_loss_term_that_starts_late_takes_effect_from_its_first_update(installed, monkeypatch):
    unedited, original = weights_after_each_update(), ppo.clipped_loss
    calls = 0 if installed == "from the start" else 3 * 32  # there are 32 minibatches in an update

    @functools.wraps(original)
    def with_late_term(logits, *others):
        nonlocal calls
        calls += 1
        return original(logits, *others) + (logits.square().mean() if calls > 3 * 32 else 0)

    def install(updates):
        if updates == (0 if installed == "from the start" else 3):
            monkeypatch.setattr(ppo, "clipped_loss", with_late_term)

    install(0)
    differences = [(a - b).abs().max() for a, b in zip(weights_after_each_update(install), unedited, strict=True)]
    assert max(differences[:3]) < 1e-4 and differences[3] > 1e-2


class Scaled(Network):
    def __call__(self, features):
        return 2 * super().__call__(features)


def halved(function):
    return functools.wraps(function)(lambda *values: function(*values) / 2)


def change_optimiser(descent_, patch, folder):
    source = edited(descent, folder, "Adam(self.network.parameters())", "Adam(self.network.parameters(), eps=1e-7)")
    patch.setattr(Descent, "torch_steps", source.Descent.torch_steps)


def add_tiny_term(descent_, patch, folder):
    source = edited(ppo, folder, "entropy).mean()", "entropy).mean() + 1e-12 * logits.sum()")
    patch.setattr(ppo.clipped_loss, "__code__", source.clipped_loss.__code__)


EDITS = {
    "a tiny term in the loss": add_tiny_term,
    "the optimiser's source": change_optimiser,
    "the clipping constant": lambda d, patch, _: patch.setattr(descent, "MAX_GRADIENT_NORM", 0.1),
    "another optimiser class": lambda d, patch, _: patch.setattr(descent, "Adam", torch.optim.SGD),
    "another optimiser object": lambda d, *_: setattr(d, "optimiser", torch.optim.SGD(d.network.parameters())),
    "Adam's step": lambda d, patch, _: patch.setattr(torch.optim.Adam, "step", lambda self: None),
    "a subclass": lambda d, *_: setattr(d.network, "__class__", Scaled),
    "one network's forward": lambda d, *_: setattr(d.network, "forward", halved(d.network.forward)),
    "nn.Linear": lambda d, patch, _: patch.setattr(nn.Linear, "forward", halved(nn.Linear.forward)),
    "torch's relu": lambda d, patch, _: patch.setattr(torch.Tensor, "relu", torch.Tensor.tanh),
    "a new layer": lambda d, *_: d.network.layers.insert(1, nn.Tanh()),
    "a frozen layer": lambda d, *_: d.network.layers[0].requires_grad_(False),
    "a forward hook": lambda d, *_: d.network.layers[0].register_forward_hook(lambda *values: -values[-1]),
    "a gradient hook": lambda d, *_: d.network.layers[0].bias.register_hook(torch.zeros_like),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_between_two_updates_is_followed_exactly(edit, monkeypatch, tmp_path):
    network, arguments = problem(ppo.clipped_loss)
    chosen, plain = (Descent(copy.deepcopy(network), Accelerator()) for _ in range(2))
    for each in chosen, plain:
        each.steps(*arguments)
    assert not chosen.accelerator.notes
    for each, steps in (chosen, "steps"), (plain, "torch_steps"):
        with monkeypatch.context() as patch:
            EDITS[edit](each, patch, tmp_path)
            getattr(each, steps)(*arguments)
    assert len(chosen.accelerator.notes) == 1
    assert all(map(torch.equal, chosen.network.parameters(), plain.network.parameters(), strict=False))


def test_a_comment_is_not_an_edit(tmp_path):
    commented = edited(policy, tmp_path, ".relu()", ".relu( )  # the activation")
    assert fingerprint(commented.Network.forward) == fingerprint(Network.forward)


def test_an_edit_that_is_loaded_counts_even_after_its_file_is_restored(tmp_path):
    loaded = edited(policy, tmp_path, ".relu()", ".sigmoid()")
    Path(loaded.__file__).write_text(inspect.getsource(policy), "utf-8")
    assert fingerprint(loaded.Network.forward) != fingerprint(Network.forward)
