"""Train a swing-up policy, export it, and run it on a simulated rig."""

import upright

trained = upright.train_policy("rotary", "policy.onnx", seed=0)
print(f"{trained.policy} {trained.summary}")
result = upright.run_policy(trained.policy, port="sim", seconds=4)
print(f"Up in {result.score.swing_up_s} s" if result.ok else result.advice)
