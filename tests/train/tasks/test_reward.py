import math
import re
from pathlib import Path

import numpy as np
import pytest

from upright.sim.equations import PlantState
from upright.sim.rig_file import load_rig
from upright.train.tasks.rig.reward import Costs, reward

MANUAL = Path(__file__).parents[3] / "docs" / "training.md"


def test_the_manuals_formula_is_the_reward():
    """The formula is Python, once its signs for minus, times and square are replaced."""
    section = MANUAL.read_text(encoding="utf-8").split("\n## The reward\n")[1]
    formula = re.search(r"```\n(.*?)```", section, re.DOTALL)[1]
    code = formula.replace("−", "-").replace("·", "*").replace("²", "**2")
    model, reach, rng = load_rig("rotary").model(), 1.3, np.random.default_rng(0)
    omega = math.sqrt(model.pole_gravity)
    for size in np.geomspace(1e-3, 4, 200):  # from nearly still at the top, to past every cap
        x, v, angle, w, change, excess = (size * rng.uniform(-1, 1, 6)).tolist()
        change, excess, flawed = abs(change), max(excess, 0), rng.random() < 0.5
        names = {"x": x, "v": v, "θ": angle, "w": w, "change": change, "excess": excess, "flawed": flawed}
        costs, names["u"] = Costs(*rng.uniform(0, 5, 2)), rng.uniform(-1, 1)
        names |= costs._asdict()
        exec(code, {"cos": math.cos, "sqrt": math.sqrt, "clip": np.clip}, names)
        state = PlantState(x * reach, v * omega / model.pole_coupling, angle, w * omega, names["u"])
        assert reward(model, state, reach, flawed, change, excess, costs) == pytest.approx(names["reward"])
