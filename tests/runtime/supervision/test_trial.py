from types import SimpleNamespace

import pytest

from upright.runtime.supervision.trial import Trial

TICK_S = 0.02


def outcome(*stretches, rms_deg=0.3):
    """Each stretch is "up" or "down" with its seconds. One that is "knocked" is up, and ends in a knock."""
    trial, seconds = Trial({"rms_deg": 0.2, "command_change": 0.02}), 0.0
    for kind, length_s in stretches:
        for tick in range(1, round(length_s / TICK_S) + 1):
            seconds += TICK_S
            up_for_s = 0.0 if kind == "down" else tick * TICK_S
            trial.add(seconds, up_for_s, knocked=kind == "knocked" and up_for_s > length_s - 0.1)
            if trial.wants_figures(up_for_s):
                trial.judge_steadiness(SimpleNamespace(rms_deg=[rms_deg], command_change=[0.03]))
    return trial.result.outcome


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([("down", 3), ("up", 5)], ""),
        ([("down", 3), ("up", 11)], "balanced"),
        ([("down", 11)], "not_up"),
        ([("down", 3), ("up", 20), ("down", 1)], "fell"),
        ([("down", 3), ("up", 61), ("down", 20)], "balanced"),
        ([("down", 3), ("knocked", 12), ("down", 20)], "balanced"),
        ([("down", 8), ("knocked", 2), ("down", 8), ("up", 11)], "balanced"),
        ([("down", 3), ("knocked", 2), ("down", 2), ("knocked", 2), ("down", 1)], "fell"),
        ([("down", 3), ("knocked", 2), ("down", 11)], "fell"),
    ],
)
def test_a_trial_is_judged_by_what_the_pole_did(stretches, expected):
    assert outcome(*stretches) == expected


def test_a_balance_that_is_far_worse_than_predicted_is_unsteady():
    assert outcome(("up", 11), rms_deg=1.0) == "balanced"
    assert outcome(("up", 11), rms_deg=2.0) == "unsteady"
