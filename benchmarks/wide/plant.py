"""A flawed rig in motion. MuJoCo integrates it, and it shares none of Upright's equations."""

import math
import random
from collections import deque

import mujoco

from benchmarks.wide.flaws import WideFlaws
from benchmarks.wide.sensors import AngleSensor
from benchmarks.wide.structure import build_model
from upright.sim.delay import DelayLine
from upright.sim.equations import PlantState
from upright.sim.mujoco.physics import Flaws
from upright.sim.rig import Rig
from upright.sim.rig_file.measures import Measures

SLICE_S = 0.0025  # the longest time for which the forces that are worked out here are held
STEPS_PER_SLICE = 2  # of Runge-Kutta: a light arm on a stiff belt rings at over 200 Hz
SAME_TIME_S = 1e-7  # two times that are closer than this differ only by rounding
AT_REST_M_S = 0.002  # static friction acts while the pole's pivot is slower than this
COGS_PER_TURN = 12
FULL_STEPS_PER_TURN = 200
# At resonance a rotor swings by about five times the error of its microsteps, which loses no steps on a real motor.
RIPPLE_ALLOWANCE = 6


class WidePlant:
    """A `Plant`, like the tidy rigs' `MujocoPlant`. The position is sensed at the motor, and against the base."""

    def __init__(
        self, rig: Rig, measures: Measures, flaws: Flaws, wide: WideFlaws, state: PlantState | None = None
    ) -> None:
        self.rig, self.flaws, self.wide = rig, flaws, wide
        self.model = model = build_model(rig, measures, flaws, wide)
        self.data = mujoco.MjData(model)
        self.touched_end_stop = False
        self.lost = 0.0  # how far a stepper's count has run ahead of its rotor
        self._reach = measures.arm_length_m or 1.0  # of the pivot, for each unit of position
        self._motor_turn = math.tau * (measures.pulley_radius_m or 1.0)  # in units of position

        # Each joint has one degree of freedom, so its number is its index in all of these arrays.
        self._carriage, self._pole = model.joint("carriage").id, model.joint("pole").id
        self._motor = int(model.actuator_trnid[0, 0])  # the carriage itself, if the two are rigidly joined
        self._positions, self._speeds, self._forces = self.data.qpos, self.data.qvel, self.data.qfrc_applied
        self._mean_friction = float(model.dof_frictionloss[self._carriage])
        self._stall_force, self._back_emf = float(model.actuator_gainprm[0, 0]), float(model.actuator_biasprm[0, 2])
        self._pole_inertia = float(model.dof_M0[self._pole])

        state = state or PlantState(0.0, 0.0, math.pi - flaws.tilt_rad, 0.0, 0.0)
        for joint in (self._carriage, self._motor):
            self._positions[joint], self._speeds[joint] = state.position, state.speed
        self._positions[self._pole], self._speeds[self._pole] = state.angle, state.spin

        self._time_s = 0.0
        self._command: float | None = None  # the one that has reached the drive
        self._in_transit: deque[tuple[float, float | None]] = deque()  # later ones, with their times of arrival
        self._late_position, self._late_angle = DelayLine(wide.position_delay_s), DelayLine(wide.angle_delay_s)
        self._late_position.record(0.0, state.position)
        self._late_angle.record(0.0, state.angle)
        self.angle_sensor = AngleSensor(wide, random.Random(f"{rig.name}/{state.angle}"))

    @property
    def state(self) -> PlantState:
        positions, speeds = self._positions.tolist(), self._speeds.tolist()
        drive = float(self.data.act[0] if self.model.na else self.data.ctrl[0])
        carriage, pole = self._carriage, self._pole
        return PlantState(positions[carriage], speeds[carriage], positions[pole], speeds[pole], drive)

    def sense(self) -> tuple[float, float]:
        return self._late_position.read(), self.angle_sensor.read(self._late_angle.read())

    def step(self, command: float | None, seconds: float) -> None:
        self._in_transit.append((self._time_s + self.wide.command_delay_s, command))
        end_s = self._time_s + seconds
        while self._in_transit and self._in_transit[0][0] < end_s - SAME_TIME_S:
            arrival_s, arriving = self._in_transit.popleft()
            self._run_until(arrival_s)
            self._command = arriving
        self._run_until(end_s)

    def push(self, spin: float) -> None:
        self._speeds[self._pole] += spin

    def _run_until(self, end_s: float) -> None:
        seconds = end_s - self._time_s
        slices = math.ceil((seconds - SAME_TIME_S) / SLICE_S)
        for _ in range(slices):
            self._run_slice(seconds / slices)

    def _run_slice(self, seconds: float) -> None:
        if self.rig.drive == "dc":
            self._drive_dc_motor(seconds)
            self._set_friction()
        else:
            self._drive_stepper(seconds)
        spin = self._speeds[self._pole]
        self._forces[self._pole] = -self.wide.air_drag * self._pole_inertia * spin * abs(spin)

        self.model.opt.timestep = seconds / STEPS_PER_SLICE
        mujoco.mj_step(self.model, self.data, STEPS_PER_SLICE)
        self._time_s += seconds
        positions = self._positions.tolist()
        self.touched_end_stop |= abs(positions[self._carriage]) >= self.rig.travel
        self._late_position.record(self._time_s, positions[self._motor] + self.lost)
        self._late_angle.record(self._time_s, positions[self._pole])

    def _drive_dc_motor(self, seconds: float) -> None:
        command = self._command or 0.0
        direction = math.copysign(1, command)
        dead_band = self.flaws.dead_band * (1 + direction * self.wide.dead_band_skew)
        duty = max(abs(command) - dead_band, 0.0) / (1 - dead_band)
        self.data.ctrl[0] = direction * duty
        # Back EMF brakes the motor only for the share of the time in which the bridge closes its circuit.
        closed_share = duty if self.wide.coasts or self._command is None else 1.0
        self.model.actuator_biasprm[0, 2] = closed_share * self._back_emf
        if self.wide.cogging:
            self._forces[self._motor] = self.wide.cogging * self._stall_force * self._ripple(COGS_PER_TURN, seconds)

    def _set_friction(self) -> None:
        speed = self._speeds[self._carriage]
        at_rest = abs(speed) * self._reach < AT_REST_M_S
        heading = self.data.qacc_smooth[self._carriage] if at_rest else speed  # at rest, where it would go if free
        sliding = self._mean_friction * (1 + math.copysign(1, heading) * self.wide.friction_skew)
        self.model.dof_frictionloss[self._carriage] = sliding * (self.flaws.sticking if at_rest else 1.0)

    def _drive_stepper(self, seconds: float) -> None:
        """The `motor` joint is the count of steps. The magnetic field is a spring from there to the carriage."""
        rig, flaws, motor = self.rig, self.flaws, self._motor
        if self._command is None:
            self._speeds[motor] = 0.0
        speed, full_change = self._speeds[motor], rig.max_acceleration * seconds
        wanted_speed = speed + (self._command or 0.0) * full_change
        self.data.ctrl[0] = (min(max(wanted_speed, -rig.max_speed), rig.max_speed) - speed) / full_change

        error = self.wide.microstep_error * self._motor_turn / FULL_STEPS_PER_TURN
        if error:  # the field stands off the count, by an amount that repeats at each full step
            offset = error * self._ripple(FULL_STEPS_PER_TURN, seconds)
            force = self.model.tendon_stiffness[0] * offset
            self._forces[self._carriage], self._forces[motor] = force, -force
        pull_out_lag = flaws.pull_out * rig.max_acceleration / (math.tau * flaws.resonance_hz) ** 2
        lag = float(self._positions[motor] - self._positions[self._carriage])
        if abs(lag) > pull_out_lag + RIPPLE_ALLOWANCE * error:
            self._positions[motor] -= lag
            self.lost += lag

    def _ripple(self, cycles_per_turn: int, seconds: float) -> float:
        """The mean of a sine of the motor's angle over the coming slice. A single sample would alias at speed."""
        wavenumber = math.tau * cycles_per_turn / self._motor_turn
        start = wavenumber * self._positions[self._motor] + self.wide.ripple_phase
        half_sweep = wavenumber * self._speeds[self._motor] * seconds / 2
        return math.sin(start + half_sweep) * (math.sin(half_sweep) / half_sweep if half_sweep else 1.0)
