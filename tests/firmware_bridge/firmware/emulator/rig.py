"""The real firmware on an emulated board, with a motor and mechanics: it stands in for a `SimulatedRig`."""

import math
import operator

from tests.firmware_bridge.firmware.emulator.chip import ANGLE, POSITION, Chip
from upright.firmware_bridge.protocol import SWITCH_A, SWITCH_B
from upright.firmware_bridge.simulated.simulated_rig import SWITCH_AT, Setup
from upright.sim.equations import PlantState
from upright.sim.plant import ModelPlant

ROTOR_LAG_S = 0.001  # how far a stepper's rotor runs behind its steps


class EmulatedRig:
    """Give it to `LockstepLink`. Its `tick` is a short slice of time, as the firmware keeps the real ticks itself.

    `options` are those of `write_firmware`. Like any real board it starts without its zeros, and cannot lift its pole.
    """

    def __init__(self, rig, setup=None, *, slice_s=0.0005, **options):
        self.rig, self.setup, self.period_s = rig, setup or Setup(), slice_s
        setup = self.setup
        fitted = {
            "drive": "stepper" if rig.drive == "stepper" else "pwm-dir",
            "angle_sensor": "as5600" if setup.absolute_angle else "encoder",
            "limit_switches": setup.switches,
            "emergency_stop": True,
        }
        self.chip = Chip(**fitted | options)
        self.plant = ModelPlant(rig, PlantState(setup.position, 0.0, setup.angle, 0.0, 0.0))
        if rig.drive == "stepper":  # its speed is whatever the steps make it
            self.plant.model = self.plant.model._replace(max_speed=1e9, drive_lag_s=0.0)
        wiring = setup.wiring or (rig.motor_direction or 1, rig.position_direction or 1, rig.angle_direction or 1)
        self.motor_direction, self.position_direction, self.angle_direction = wiring
        self.emergency_stop = self.dead_position = self.dead_angle = False
        self.misread = lambda reading: reading
        self._time_s, self._pulses, self._skips, self._jumped = 0.0, [], [0, 0], [0, 0]
        self._switches, self._step_origin = None, setup.position
        self._counts = self._count()
        for shaft, counts in enumerate(self._counts):
            self.chip.jump(shaft, round(counts))

    def reset(self):
        self.chip.reset()

    def pulse_switch(self, switch, seconds, after_s=0.0):
        """As in `SimulatedRig`, to the nearest slice."""
        start_s = self._time_s + after_s - self.period_s / 2
        self._pulses.append((switch, start_s, start_s + seconds))

    def skip_edges(self, position=0, angle=0):
        """One illegal edge comes in each slice. The shaft's count jumps by 2, and the firmware's does not."""
        self._skips[POSITION] += position
        self._skips[ANGLE] += angle

    def receive(self, data, after_s):
        self.chip.send(data)
        return b""

    def tick(self):
        command = self._follow_steps() if self.rig.drive == "stepper" else self.bridge_command()
        self.plant.step(None if command is None else command * self.motor_direction, self.period_s)
        position, angle = self._count()
        self._counts = (
            self._counts[0] if self.dead_position else position,
            self._counts[1] if self.dead_angle else angle,
        )
        for shaft in (POSITION, ANGLE):
            if self._skips[shaft]:
                self._skips[shaft] -= 1
                self._jumped[shaft] += 2
                self.chip.jump(shaft, 2)
        true_reading = round(self._counts[ANGLE]) % 4096
        reading = self.misread(true_reading)
        self.chip.meters.magnet_reading = -1 if reading == true_reading else reading
        if self.chip.options["angle_sensor"] == "potentiometer":
            self.chip.turn_potentiometer(reading // 4)
        self._press_switches()
        self._time_s += self.period_s
        return self.chip.run(self.period_s, *map(operator.add, self._counts, self._jumped, strict=False))

    def bridge_command(self):
        """The mean voltage across a DC motor, or None for off. Many bridges have no enable pin, so it cannot cut."""
        a, b = self.chip.level("drive_a") or 0, self.chip.level("drive_b") or 0
        match self.chip.options["drive"]:
            case "two-pwm":
                command = a - b
            case "pwm-two-dir":
                command = a * (b - (self.chip.level("drive_c") or 0))
            case _:
                command = a * (1 if b else -1)
        return command if command or self.chip.level("enable") else None

    def _follow_steps(self):
        """The command, as wired, that keeps the mechanics up with the steps sent."""
        stepped = self.chip.meters.steps * self.motor_direction / self.rig.position_counts_per_unit
        position, speed, *_ = self.plant.state
        if self.chip.level("enable") != 0:
            self._step_origin = position - stepped
            return None
        wanted_speed = (self._step_origin + stepped - position) / ROTOR_LAG_S
        return (wanted_speed - speed) / self.period_s / self.plant.model.drive_gain * self.motor_direction

    def _count(self):
        position, angle = self.plant.sense()
        return (
            position * self.rig.position_counts_per_unit * self.position_direction,
            (angle - math.pi) * self.rig.angle_counts_per_rad * self.angle_direction,
        )

    def _press_switches(self):
        out = self.plant.state.position / (SWITCH_AT * self.rig.travel)
        pulsing = {switch for switch, start_s, end_s in self._pulses if start_s <= self._time_s < end_s}
        switches = {
            "limit_a": out <= -1 or SWITCH_A in pulsing,
            "limit_b": out >= 1 or SWITCH_B in pulsing,
            "emergency_stop": self.emergency_stop,
        }
        if switches != self._switches:
            self._switches = switches
            for switch, pressed in switches.items():
                self.chip.press(switch, pressed)
