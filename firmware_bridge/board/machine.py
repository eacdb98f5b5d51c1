"""A board's state machine, free of I/O and of physics. docs/board.md gives its rules in words."""

from upright.firmware_bridge.board.checks import check_for_faults
from upright.firmware_bridge.board.messages import BOOT_CONFIG, adopt_config, receive_message
from upright.firmware_bridge.board.sensing import Sensors, check_counts, read_sensors, watch_switches
from upright.firmware_bridge.board.state import BoardState
from upright.firmware_bridge.board.steering import choose_command
from upright.firmware_bridge.board.stepper import energise_coils, ramp_speed
from upright.firmware_bridge.protocol import FULL_COMMAND, Hello, Info, Message, Mode, State, signed


class Board(BoardState):
    """Give it each message, and call `tick` every `config.period_us`. In between, call `watch_switches` often.

    After a tick, `output` is the motor's command with the sign of the wiring, or None for off. For a stepper it is
    the share of the full acceleration that reaches `step_speed` by the next tick, and the coils are on while
    `energised` is true.
    """

    def __init__(self, info: Info, boot_period_us: int = BOOT_CONFIG.period_us) -> None:
        super().__init__(info)
        adopt_config(self, BOOT_CONFIG._replace(period_us=boot_period_us))

    def receive(self, message: Message, clock_us: int) -> Info | None:
        """Act on a message that arrived whole at `clock_us`. Only `Hello` has a reply."""
        if isinstance(message, Hello):
            return self.info._replace(tick=self.tick_count)
        receive_message(self, message, clock_us)
        return None

    def watch_switches(self, pins: int, clock_us: int) -> None:
        watch_switches(self, pins, clock_us)

    def tick(self, sensors: Sensors) -> State:
        self.watch_switches(sensors.switches, sensors.clock_us)
        read_sensors(self, sensors)
        if not self.answered:
            self.missed = (self.missed + 1) & 0xFFFF
        check_counts(self, sensors)
        if self.mode > Mode.IDLE:
            check_for_faults(self)
        chosen = round(choose_command(self) * FULL_COMMAND) if self.mode > Mode.IDLE else 0
        self.applied = min(max(chosen, -self.config.max_command), self.config.max_command)
        if self.mode <= Mode.IDLE:
            self.zeroed &= ~self.zeros_to_forget
            self.zeros_to_forget = 0

        command = self.applied / FULL_COMMAND
        if self.mode > Mode.IDLE:
            self.motion.note_command(command)
        if self.config.stepper:
            command = ramp_speed(self)
            energise_coils(self, (sensors.clock_us - self.clock_us) & 0xFFFFFFFF)
        self.output = command * self.config.motor_direction if self.mode > Mode.IDLE else None

        self.tick_count = (self.tick_count + 1) & 0xFFFF
        self.clock_us = sensors.clock_us
        state = self._report()
        self.latency, self.answered = 0, False
        return state

    def _report(self) -> State:
        return State(
            self.tick_count,
            self.clock_us,
            signed(self.position * self.position_direction),
            signed(self.angle * self.config.angle_direction),
            self.applied,
            self.latency,
            self.missed,
            self.mode | self.zeroed | self.switches,
            self.fault,
            self.ticket,
            self.switch_pulses & 0xFF,
            self.illegal_edges & 0xFF,
            self.wild_readings & 0xFF,
        )
