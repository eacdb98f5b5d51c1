"""The page of a policy file: its score, its learning curve, its commands, and its robustness to model error."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from upright.extras import MissingExtra, explain_missing_extras
from upright.report.charts import BLUE, INK, ORANGE, Json, axis, chart, figure, line, numbers
from upright.report.markup import Html, Section, card, table
from upright.report.performance import performance_rows
from upright.sim.arrays import Array
from upright.sim.rig import Rig

if TYPE_CHECKING:
    from upright.runtime.policy_file import PolicyFile

GRID = 81  # points along each axis of a map; an odd number puts one on 0
CLOSE_UP_RAD = 0.07  # 4°, which covers the leans of ordinary balancing
FASTEST_SWING = 2.4  # in natural frequencies; a pole that just reaches the top passes the bottom at 2
# The natural frequencies of Gymnasium's poles, in rad/s. They only set the range of a map.
CARTPOLE_FREQUENCY, PENDULUM_FREQUENCY = 4.0, math.sqrt(15)

CommandOf = Callable[[Array, Array], Array]  # from angles and angular velocities to commands in [-1, 1]


class PhasePlane(NamedTuple):
    """A policy as a function of the pole's state alone."""

    command: CommandOf
    frequency: float  # the pole's natural frequency, in rad/s
    swings_up: bool


def policy_section(name: str, policy: PolicyFile) -> Section:
    score, training = policy.metadata.get("score", {}), policy.metadata.get("training") or {}
    verdict, notes = _verdict(policy, score)
    figures = {
        "Swing-up, median": figure(score.get("swing_up_s") or None, "{:.2f} s"),
        "Angle, RMS": figure(score.get("rms_deg"), "{:.2f}°"),
        "Command change per tick": figure(score.get("command_change"), "{:.3f}"),
        "Method": str(training["algo"]) if "algo" in training else None,
        "Training steps": figure(training.get("steps"), "{:,}"),
    }
    cards = _maps(policy)
    if policy.rig:
        try:
            with explain_missing_extras():
                from upright.report.pages.margins_section import margins_card, margins_sentence
                from upright.train.tasks.rig.margin_sweep import sweep_margins
        except MissingExtra as missing:
            notes.append(f"Left out: how far the rig can be off before the policy fails. {missing}")
        else:
            sweeps = sweep_margins(policy.act, policy.rig, policy.task, policy.window)
            notes.append(margins_sentence(sweeps))
            cards += [margins_card(sweeps), _beside_classical(policy, policy.rig)]
    if training.get("curve"):
        cards.append(_learning_curve(training["curve"], "mean reward per step" if policy.rig else "mean return"))
    cards.append(_training_details(policy, training))
    return Section("Policy", name, "good" if policy.passed else "bad", verdict, notes, figures, cards)


def _verdict(policy: PolicyFile, score: Json) -> tuple[str, list[str]]:
    start = "This policy passed its check" if policy.passed else "This policy did not pass its check"
    if "passed" not in score:
        return "This policy file holds no score: `upright evaluate` gives one.", []
    if not policy.rig:
        result = f"a mean return of {score['mean']:.1f} over {score['episodes']} episodes of {policy.task}"
        if score["bar"] is None:
            return f"This policy has {result}, with no pass threshold.", []
        return f"{start}, with {result}, against a pass threshold of {score['bar']:g}.", []
    does = "swings the pole up and holds it" if policy.task == "swing-up" else "holds the pole up"
    held = score["rigs"] - score["not_held"]
    notes = [
        "Those were simulated copies of its rig, with varied coefficients (domain randomisation). "
        f"It balanced the pole on {held} of {score['rigs']}, and the guard intervened on {score['guarded'] or 'none'}."
    ]
    if policy.trial:
        held_s = policy.trial.get("held_s", 0)
        notes.append(
            f"In its trial on the rig it held the pole for {held_s} s; the outcome was “{policy.trial.get('outcome')}”."
        )
    if not policy.is_proven:
        notes.append("It is kept for study: `upright run` refuses it on a real rig.")
    return f"{start}: it {does} for {score['hold_s']:g} s on {score['success']:.1%} of {score['rigs']} rigs.", notes


def _beside_classical(policy: PolicyFile, rig: Rig) -> Html:
    from upright.train.classical.comparison import classical_name, classical_performance, performance_of

    own = performance_of(policy.act, rig, policy.task, policy.window)
    rows = performance_rows([vars(own), vars(classical_performance(rig, policy.task))])
    caption = "Medians of the same short runs in simulation. A knock is a sudden change of the pole's angular velocity."
    header = ("", "this policy", classical_name(policy.task))
    return card("Beside the classical controller", caption, table(header, rows))


def _maps(policy: PolicyFile) -> list[Html]:
    """A map of the commands near upright, and before it one of the whole circle if the policy swings up."""
    plane = _phase_plane(policy)
    if plane is None:
        return []
    caption = "All other observations are 0."
    if policy.rig:
        caption = "The cart or arm is at rest in the centre, and the earlier commands are 0."
    near_map = _map(plane.command, CLOSE_UP_RAD, CLOSE_UP_RAD * plane.frequency)
    near = card("Command near upright", caption, near_map, wide=not plane.swings_up)
    if not plane.swings_up:
        return [near]
    angles = np.linspace(-math.pi, math.pi, GRID)
    velocities = -2 * plane.frequency * np.sin(angles / 2)  # with exactly the energy of the upright pole at rest
    separatrix = line(np.degrees(angles), np.degrees(velocities), "", INK, width=1, hoverinfo="skip")
    whole_map = _map(plane.command, math.pi, FASTEST_SWING * plane.frequency, separatrix)
    caption = "Along the line (the separatrix), a free pole would coast to the top and stop there."
    return [card("Command over the whole swing", caption, whole_map), near]


def _phase_plane(policy: PolicyFile) -> PhasePlane | None:
    """None for a Gymnasium task whose observations are not known here."""

    def act(*columns: Array | float) -> Array:
        return policy.act(np.stack(np.broadcast_arrays(*columns), axis=-1).astype(np.float32))

    if rig := policy.rig:
        ago_s = np.arange(policy.window)[::-1] * rig.period_s

        def on_rig(angle: Array, velocity: Array) -> Array:
            past_angles = angle[:, None] - velocity[:, None] * ago_s
            return act(0.0, past_angles, 0.0)  # each row of the window is position, angle, command

        return PhasePlane(on_rig, math.sqrt(rig.model().pole_gravity), swings_up=policy.task == "swing-up")

    def on_cartpole(angle: Array, velocity: Array) -> Array:
        return 2.0 * act(0.0, 0.0, angle, velocity) - 1  # action 0 pushes left, and action 1 pushes right

    def on_pendulum(angle: Array, velocity: Array) -> Array:
        return act(np.cos(angle), np.sin(angle), velocity) / 2  # the largest torque is 2

    if policy.task.startswith("CartPole-"):
        return PhasePlane(on_cartpole, CARTPOLE_FREQUENCY, swings_up=False)
    if policy.task.startswith("Pendulum-"):
        return PhasePlane(on_pendulum, PENDULUM_FREQUENCY, swings_up=True)
    return None


def _map(command: CommandOf, max_angle: float, max_velocity: float, *overlays: Json) -> Html:
    angles, velocities = np.linspace(-max_angle, max_angle, GRID), np.linspace(-max_velocity, max_velocity, GRID)
    angle_grid, velocity_grid = np.meshgrid(angles, velocities)
    commands = command(angle_grid.ravel(), velocity_grid.ravel()).reshape(GRID, GRID)
    heatmap = {
        "type": "heatmap",
        "x": numbers(np.degrees(angles)),
        "y": numbers(np.degrees(velocities)),
        "z": numbers(commands.round(3)),
        "zmin": -1,
        "zmax": 1,
        "zsmooth": "best",
        "colorscale": [[0, BLUE], [0.5, "#fbfbfb"], [1, ORANGE]],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickvals": [-1, 0, 1], "xpad": 4},
        "hovertemplate": "command %{z:.2f} at %{x:.1f}° and %{y:.0f}°/s<extra></extra>",
    }
    ticks = {"dtick": 90} if max_angle == math.pi else {}
    return chart([heatmap, *overlays], xaxis=axis("angle (°)", **ticks), yaxis=axis("angular velocity (°/s)"))


def _learning_curve(curve: list[list[float]], title: str) -> Html:
    steps, reward = np.array(curve, float).T
    points = line(steps, reward, "", BLUE, mode="lines+markers", marker={"size": 4})
    return card(
        "Learning curve",
        "Measured during training, so it includes the exploration noise.",
        chart([points], xaxis=axis("steps", rangemode="tozero"), yaxis=axis(title)),
    )


def _training_details(policy: PolicyFile, training: Json) -> Html:
    facts: Json = {"task": policy.task}
    if rig := policy.rig:
        facts["rig"] = f"{rig.drive} {rig.kind}, {rig.rate_hz:g} Hz, ±{rig.travel:g} {rig.unit}"
    facts |= {"action": policy.metadata.get("action"), "policy": training.get("policy"), "seed": training.get("seed")}
    if settings := training.get("settings"):
        facts["settings"] = ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
        )
    rows = [(key, value) for key, value in facts.items() if value is not None]
    return card("How it was trained", "From the file's metadata.", table((), rows))
