"""Upright against Stable-Baselines3 and rejax, in turn on this machine: `python -m benchmarks.peers`.

The peers get a virtual environment of their own. Every policy is judged in this process, by the criterion that ends
`upright train`. A peer's clock stops while it is judged, and it is charged only up to the last screening it failed.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

import upright
from benchmarks.measure import UPRIGHT, Measured, measure, spread, table
from benchmarks.peers.judge import ROOT, Outcome, cartpole_judge, cartpole_passes, messages, race, swing_up_judge
from benchmarks.random_rigs import draw_rig
from upright.sim.rig import Rig
from upright.sim.rig_file import TIDY_PRESETS, rig_to_table
from upright.train.problems.rig_problem import RigProblem
from upright.train.trainer import ROUND_GROWTH, new_record

TORCH = "torch==2.16.0"  # installed first, so that no peer chooses another
PINS = (
    *("stable-baselines3==2.9.2", "gymnasium==1.4.0", "numpy==2.4.6", "numba==0.68.1", "pillow==13.0.0"),
    *("lazy-loader==0.6", "platformdirs==4.16.0"),
    *("rejax==0.1.3", "gymnax==0.0.9", "jax==0.10.2", "flax==0.12.8", "optax==0.2.9", "distrax==0.1.9"),
)
ROWS = ("swing-up", "defaults", "throughput", "cartpole", "first-run")
SHARED_SETTINGS = ("envs", "rollout", "epochs", "minibatches", "hidden")
CARTPOLE_CAP_S = 30.0
Row = Sequence[object]


class Ours(NamedTuple):
    first_pass: Outcome  # screened as a peer is
    command: Measured
    training_s: float  # of the command, without its imports; infinite if its file does not pass


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.summary = args, folder, list[Row]()
        self.peers = install_peers(args.venv)
        presets = [upright.load_rig(name) for name in TIDY_PRESETS]
        self.rigs = presets[: args.presets] + [draw_rig(index, args.draw).known for index in range(args.random)]
        # Like Upright, rejax keeps its compiled code for later runs.
        self.jax = {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        self.ours, self.best_threads = functools.cache(self._ours), functools.cache(self._best_threads)

    def train(self, *options: object, **launch: Any) -> Measured:
        return measure(*UPRIGHT, "train", *options, "--json", "-o", self.folder / "policy.onnx", **launch)

    def _ours(self, seed: int) -> Ours:
        rig, file = self.rigs[seed], self.folder / "rig.toml"
        file.write_text(rig.text, encoding="utf-8")
        said = messages(sys.executable, "upright", {"rig": rig_to_table(rig), "seed": seed})
        first_pass = race(said, swing_up_judge(rig), "learning_s", self.args.cap)
        command = self.train("--rig", file, "--seed", seed)
        passed = command.status == 0 and upright.evaluate_policy(self.folder / "policy.onnx", seed=2**39).passed
        return Ours(first_pass, command, json.loads(command.output)["seconds"] if passed else float("inf"))

    def _best_threads(self, tuned: bool) -> int:
        """Whichever of one and two torch threads makes Stable-Baselines3 faster here."""

        def rate(threads: int) -> float:
            rig = self.rigs[0]
            work = {"rig": rig_to_table(rig), "seed": 0, "ours": ppo_settings(rig) if tuned else None}
            run = race(messages(self.peers, "sb3", work | {"threads": threads}), lambda _: False, "learning_s", 2)
            return run.steps / run.seconds

        return max((1, 2), key=rate)

    def against_sb3(self, seeds: range, tuned: bool, cap_s: float, reach: int) -> None:
        name, ratios = f"Stable-Baselines3, {'our settings' if tuned else 'its defaults'}", []
        self.train("--rig", "cart", "--steps", 1)  # compiles, if that has not been done

        def rows() -> Iterator[Row]:
            for seed in seeds:
                rig, ours = self.rigs[seed], self.ours(seed)
                work = {"rig": rig_to_table(rig), "seed": seed, "ours": ppo_settings(rig) if tuned else None}
                work["threads"] = self.best_threads(tuned)
                peer = race(messages(self.peers, "sb3", work), swing_up_judge(rig), "learning_s", cap_s)
                first_s = ours.first_pass.seconds if ours.first_pass.passed else float("inf")
                ratios.append((peer.least_s / first_s, peer.least_s / ours.training_s, peer.passed))
                times = f"{ours.training_s:.1f}", f"{ours.command.seconds:.1f}", f"{ours.command.peak_mb:.0f}"
                yield rig.name, seed, shown(ours.first_pass, first_s), *times, shown(peer, peer.least_s)

        header = "Upright, first pass, s", "with its checks and export, s", "whole command, s", "peak, MB"
        table(("rig", "seed", *header, f"{name}, first pass, s"), rows())
        *columns, passed = zip(*ratios, strict=True)
        for how, column in zip(
            ("first pass", "Upright's finished file against the peer's first pass"), columns, strict=True
        ):
            more = "" if all(passed) else "more than "
            self.summary.append((f"time to a swing-up: {how}", name, f"{more}{spread(column)}", reach))

    def swing_up(self) -> None:
        self.against_sb3(range(len(self.rigs)), True, self.args.cap, 5)

    def defaults(self) -> None:
        self.against_sb3(range(1), False, self.args.defaults_cap, 50)

    def throughput(self) -> None:
        cart = upright.load_rig("cart")
        shared = {name: ppo_settings(cart)[name] for name in SHARED_SETTINGS}
        work = {"seed": 0, "seconds": 1.5, "repeats": self.args.seeds}
        learners = {
            "Upright, the cart preset": (sys.executable, "upright", work | {"rig": rig_to_table(cart)}),
            "Upright, Gymnasium's CartPole-v1": (sys.executable, "upright", work | {"settings": shared}),
            "rejax, gymnax's CartPole-v1": (self.peers, "rejax", work | {"ours": shared}),
        }
        rates = {name: [said["steps_per_s"] for said in messages(*learner)] for name, learner in learners.items()}
        title = f"PPO with {', '.join(f'{name} {value}' for name, value in shared.items())}"
        table((title, "steps a second"), ((name, spread(values, ",.0f")) for name, values in rates.items()))
        *ours, peer = rates
        for name in ours:
            ratio = statistics.median(rates[name]) / statistics.median(rates[peer])
            self.summary.append((f"PPO steps a second: {name}", "rejax, after compiling", f"{ratio:.1f}", 2))

    def cartpole(self) -> None:
        def ours(seed: int) -> Outcome:
            command = self.train("--env", "CartPole-v1", "--seed", seed)
            passed = command.status == 0 and cartpole_passes(upright.load_policy(self.folder / "policy.onnx").act)
            return Outcome(passed, command.seconds, command.seconds, 0)

        def peer(learner: str, tuned: bool, seed: int, cap_s: float = CARTPOLE_CAP_S) -> Outcome:
            said = messages(self.peers, learner, {"tuned": tuned, "seed": seed, "threads": 1}, **self.jax)
            return race(said, cartpole_judge, "process_s", cap_s)

        peers = {
            "Stable-Baselines3, zoo settings": ("sb3", True),
            "Stable-Baselines3, defaults": ("sb3", False),
            "rejax, its tuned settings": ("rejax", True),
            "rejax, defaults": ("rejax", False),
        }
        ours(0)  # these first runs fill everyone's caches
        for learner in peers.values():
            peer(*learner, 0, cap_s=0)
        seeds = range(self.args.seeds)
        outcomes = {name: [peer(*learner, seed) for seed in seeds] for name, learner in peers.items()}
        own = {"Upright, with its checks and export": [ours(seed) for seed in seeds]}
        rows = []
        for name, runs in (own | outcomes).items():
            passed, seconds = sum(run.passed for run in runs), spread([run.least_s for run in runs])
            rows.append((name, seconds if passed == len(runs) else f"more than {seconds}", f"{passed} of {len(runs)}"))
        table(("CartPole-v1 to 475", "whole process, s", "seeds that passed"), rows)
        medians = {name: statistics.median(run.least_s for run in runs) for name, runs in outcomes.items()}
        own_s = statistics.median(run.seconds if run.passed else float("inf") for run in next(iter(own.values())))
        fastest = min(medians, key=medians.__getitem__)
        self.summary.append(("CartPole-v1 to 475, whole process", fastest, f"{medians[fastest] / own_s:.1f}", 2))

    def first_run(self) -> None:
        empty = os.environ | {"XDG_CACHE_HOME": str(self.folder / "cache")}
        runs = ((name, self.train("--rig", "cart", env=empty)) for name in ("the first, which compiles", "the second"))
        rows = ((name, f"{run.seconds:.1f}", f"{run.peak_mb:.0f}", "no" if run.status else "yes") for name, run in runs)
        table(("`upright train --rig cart`, from an empty cache", "whole command, s", "peak, MB", "passed"), rows)


def ppo_settings(rig: Rig) -> dict[str, Any]:
    """Upright's own, as they are now."""
    return new_record(RigProblem(rig, "swing-up"), "ppo", "mlp", 0, {}).settings | {"round_growth": ROUND_GROWTH}


def shown(outcome: Outcome, seconds: float) -> str:
    time = f"{seconds:.1f}" if outcome.passed else f"more than {outcome.seconds:.1f}"
    return f"{time} ({outcome.steps / 1e6:.1f}M steps)"


def install_peers(folder: Path) -> Path:
    """Its Python. Upright is linked in without its dependencies, for its task and features alone."""
    python, stamp, wanted = folder / "bin" / "python", folder / "peers.json", json.dumps([TORCH, PINS, str(ROOT)])
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing the peers in {folder}.", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        for packages in ((TORCH,), PINS, ("--no-deps", "--editable", ROOT)):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        stamp.write_text(wanted)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--venv", type=Path, default=ROOT / "build" / "peers", help="where the peers are installed")
    parser.add_argument("--seeds", type=int, default=5, help="on CartPole-v1")
    parser.add_argument(
        "--presets", type=int, default=len(TIDY_PRESETS), help="for the swing-up; each rig has its own seed"
    )
    parser.add_argument("--random", type=int, default=4, help="random rigs for the swing-up")
    parser.add_argument("--draw", type=int, default=0, help="the seed of the random rigs")
    parser.add_argument("--cap", type=float, default=45, help="seconds of learning for each swing-up")
    parser.add_argument("--defaults-cap", type=float, default=250, help="the same, for the peer with its defaults")
    args = parser.parse_args()
    args.venv = args.venv.absolute()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Path(folder))
        for row in args.rows:
            getattr(benchmark, row.replace("-", "_"))()
    if benchmark.summary:
        table(("measure", "peer", "Upright is faster by, median (range)", "aim"), benchmark.summary)


if __name__ == "__main__":
    main()
