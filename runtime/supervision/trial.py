"""Judging a new policy by what it does on the rig, during the start of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from upright.runtime.policy_file import HELD_OUTCOMES
from upright.runtime.supervision.falls import KNOCK_S
from upright.sim.scores import HOLD_S, SHORTEST_HOLD_S, SWING_UP_S, Balance

PROVEN_S = 10.0  # after a hold of this length its steadiness is judged, and a trial that ends can be a success
# A balance is clearly worse than predicted if a figure is this many times the simulation's, and also past its floor.
WORSE_FACTOR = 3
LEAST_POOR_RMS_DEG, LEAST_POOR_CHANGE = 1.5, 0.25


@dataclass(frozen=True)
class TrialResult:
    """What a policy showed on a rig. A policy file can record it."""

    outcome: str  # "balanced", "unsteady", "fell", "not_up", "mismatch", or "" if the trial ended too soon to tell
    swing_up_s: float | None = None  # these four are of its longest hold
    held_s: float = 0.0
    rms_deg: float | None = None
    command_change: float | None = None

    @property
    def held(self) -> bool:
        return self.outcome in HELD_OUTCOMES


class Trial:
    """Like the acceptance test, it wants the pole up in time and then held.

    A knock that topples a proven balance ends the judging. Before that, one is forgiven: a policy that cannot hold the
    pole may seem to be knocked at every fall.
    """

    def __init__(self, predicted: Mapping[str, Any]) -> None:
        """`predicted` is the policy's score in simulation."""
        self._most_rms_deg = max(WORSE_FACTOR * (predicted.get("rms_deg") or 0.0), LEAST_POOR_RMS_DEG)
        self._most_change = max(WORSE_FACTOR * (predicted.get("command_change") or 0.0), LEAST_POOR_CHANGE)
        self.result = TrialResult("")
        self._knocked_s = -KNOCK_S
        self._forgiven_s = 0.0  # when the pole was knocked over, if it has been
        self._is_over = False

    @property
    def has_failed(self) -> bool:
        return self.result.outcome not in ("", "balanced")

    def wants_figures(self, up_for_s: float) -> bool:
        """Whether `judge_steadiness` is due, which is once."""
        return not (self._is_over or self.result.outcome) and up_for_s >= PROVEN_S

    def add(self, seconds: float, up_for_s: float, knocked: bool) -> None:
        """Take a tick, this long after the policy took over."""
        if self._is_over or self.has_failed:
            return
        if knocked and up_for_s > SHORTEST_HOLD_S:
            self._knocked_s = seconds
        was_held, was_knocked = self.result.held_s > SHORTEST_HOLD_S, seconds - self._knocked_s < KNOCK_S
        if up_for_s > SHORTEST_HOLD_S:
            self._is_over = up_for_s >= HOLD_S
            self.result = replace(self.result, swing_up_s=seconds - up_for_s, held_s=up_for_s)
        elif was_held and was_knocked and self.result.outcome:
            self._is_over = True
        elif was_held and was_knocked and not self._forgiven_s:
            self.result, self._forgiven_s = TrialResult(""), seconds
        elif was_held or seconds - up_for_s - self._forgiven_s > SWING_UP_S:
            self.end("fell" if was_held or self._forgiven_s else "not_up")

    def judge_steadiness(self, balance: Balance) -> None:
        rms_deg, change = float(balance.rms_deg[0]), float(balance.command_change[0])
        self.result = replace(self.result, rms_deg=rms_deg, command_change=change)
        self.end("unsteady" if rms_deg > self._most_rms_deg or change > self._most_change else "balanced")

    def end(self, outcome: str) -> None:
        """Give the trial this outcome, unless it is over."""
        if not self._is_over:
            self.result = replace(self.result, outcome=outcome)
