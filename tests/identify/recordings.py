"""Logs of simulated rigs, with encoder counts."""

import math
import random

import numpy as np

from tests.sim.guarded import Guarded
from upright.files.log.schema import HEADER, Log, format_row
from upright.sim.equations import HANGING
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import edit_rig
from upright.sim.tick import push_window, start_window
from upright.train.classical import lqr


def record(rig, wanted, seconds, plant=None):
    """`wanted(time, position, speed, angle, spin)` gives the commands, which pass the guard."""
    plant = plant or ModelPlant(rig)
    rows, command, last = [], 0.0, plant.sense()
    board = Guarded(rig, *last)
    for index in range(round(seconds * rig.rate_hz)):
        position, angle, applied = board.tick(*plant.sense(), command)
        rows.append((index * rig.period_s, position, angle, applied))
        command = wanted(index * rig.period_s, position, board.motion.speed, angle, (angle - last[1]) * rig.rate_hz)
        last = position, angle
        plant.step(applied, rig.period_s)
    return Log(*np.array(rows).T.copy())


def random_steps(rig, seconds=30, seed=0, plant=None, strength=1.0):
    """Steps of many sizes, mostly towards the centre, with the pole hanging and swinging."""
    rng, model = random.Random(seed), rig.model()
    swing_s = math.tau / math.sqrt(model.pole_gravity)
    needed = 0.6 * model.pole_gravity / model.pole_coupling * math.hypot(1, model.drive_damping * swing_s / math.tau)
    most = strength * min(1.0, (needed + model.drive_friction) / model.drive_gain + model.drive_dead_band)
    until, level = 0.0, 0.0

    def wanted(time, position, speed, angle, spin):
        nonlocal until, level
        if time >= until:
            until = time + rng.uniform(0.08, 0.45) * swing_s
            homewards = -math.copysign(1, position + speed * swing_s / 2)
            level = most * rng.choice((0, 0.1, 0.2, 0.4, 0.7, 1, 1)) * homewards * rng.choice((1, 1, 1, -1))
        return level

    return record(rig, wanted, seconds, plant)


def free_swing(rig, seconds=15, release=1.2):
    model = rig.model()._replace(drive_recoil=0.0, max_speed=0.0)
    plant = ModelPlant(rig)
    plant.model, plant.state = model, plant.state._replace(angle=math.pi - release)
    return record(rig, lambda *_: 0.0, seconds, plant)


def save(log, path):
    rows = zip(log.time, log.position, log.angle, log.command, strict=True)
    path.write_text(HEADER + "".join(format_row(*row, index, 0.001, 0, "") for index, row in enumerate(rows)))
    return path


def bare(rig):
    """The rig as its owner describes it before any fit."""
    return edit_rig(rig, {"dynamics": None, "measures": None})


def balancing(rig, seconds=15, stride=0.3):
    """An LQR that is told to move to and fro by `stride` of the travel, with the pole upright."""
    controller = lqr(rig)
    window, command = np.zeros(3 * controller.window, np.float32), 0.0

    def wanted(time, position, speed, angle, spin):
        nonlocal command
        (push_window if time else start_window)(window, position, angle, command)
        target = np.array([stride * min(rig.travel, math.pi) * (time % 3 > 1.5), 0, 0], np.float32)
        command = float(controller(window.reshape(1, -1, 3) - target)[0])
        return command

    return record(rig, wanted, seconds, ModelPlant(rig, HANGING._replace(angle=0.05)))
