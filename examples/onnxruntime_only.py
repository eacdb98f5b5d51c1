"""Ask a policy file for a command, with only onnxruntime and numpy: python onnxruntime_only.py policy.onnx"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
_, ticks, _ = session.get_inputs()[0].shape

for lean in (-0.1, 0.1):
    # The last ticks, oldest first: position, angle, command applied. At the start, the first row is repeated.
    obs = np.tile(np.array([0.0, lean, 0.0], np.float32), (1, ticks, 1))
    (action,) = session.run(["action"], {"obs": obs})
    print(f"leaning {lean:+} rad: command {action[0]:+.2f}")
