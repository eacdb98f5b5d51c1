"""Train each preset on many seeds, and score each file again on rigs that training never saw."""

import argparse
import statistics
import tempfile
from pathlib import Path

import upright
from upright.sim.rig_file import PRESETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rigs", nargs="+", default=PRESETS)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--task", default="swing-up")
    args = parser.parse_args()
    print("| preset | seeds passed | worst success | swing-up, s | RMS, ° | command change | median s | longest s |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.onnx")
        for rig in args.rigs:
            scores, seconds = [], []
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                try:
                    trained = upright.train_policy(rig, path, algo=args.algo, task=args.task, seed=seed)
                except upright.Failed:
                    continue
                scores.append(upright.evaluate_policy(trained.policy, seed=seed))
                seconds.append(trained.seconds)
            if not scores:
                print(f"| `{rig}` | 0/{args.seeds} |" + " - |" * 6, flush=True)
                continue
            swing_up_s, rms_deg, change = (
                statistics.median(getattr(score, name) for score in scores)
                for name in ("swing_up_s", "rms_deg", "command_change")
            )
            print(
                f"| `{rig}` | {sum(score.passed for score in scores)}/{args.seeds} "
                f"| {min(score.success for score in scores):.1%} | {swing_up_s:.2f} | {rms_deg:.2f} | {change:.3f} "
                f"| {statistics.median(seconds):.1f} | {max(seconds):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
