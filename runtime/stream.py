"""A rig's states in order, out of bytes that may be noise, repeats or nothing at all."""

from upright.firmware_bridge.faults import Fault
from upright.firmware_bridge.link import Link, LinkLost
from upright.firmware_bridge.protocol import MODE_BITS, VERSION, Hello, Info, Parser, State, encode
from upright.sim.errors import BadInput, Failed

BOOT_S = 3.0  # opening the port resets most boards, for up to this long
SILENCE_S = 2.5  # the rig has long since braked; the wait is to tell a restart from a lost link
LEAD_S = 0.0004


class RigFault(Failed):
    """The rig stopped, refused a request or went out of reach."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.sentence)
        self.fault = fault


class Stream:
    def __init__(self, link: Link) -> None:
        self._link, self._parser = link, Parser()
        self.configured = False  # from then on, a board without its settings has restarted
        self._clock_us = 0
        self._doubted: State | None = None
        self._lost = False
        self._arrived_s, self._early = 0.0, b""

    def greet(self) -> tuple[Info, State]:
        """Wait for the board to boot, and ask what it is."""
        start_s, info, heard = self._link.now(), None, False
        try:
            while (waited_s := self._link.now() - start_s) < BOOT_S + 1:
                if info is None and (heard or waited_s > BOOT_S):  # a bootloader is best left alone
                    self._link.write(b"\0" + encode(Hello()))  # the zero ends any noise before the frame
                for message in self._parser.feed(self._link.read(0.1)):
                    heard = True
                    if isinstance(message, Info):
                        info = message
                    elif info and isinstance(message, State):
                        self._clock_us = message.clock_us
                        return info, message
        except LinkLost:
            raise BadInput(f"The port {self._link.name} hung up before a rig answered: check its cable.") from None
        if info and info.version != VERSION:
            cure = f"its board speaks protocol {info.version}, so flash the sketch that `upright firmware` writes"
        else:
            cure = "check the port, the baud rate, and that the board has the sketch from `upright firmware`"
        raise BadInput(f"No rig answers on {self._link.name}: {cure}.")

    def send(self, frame: bytes) -> None:
        try:
            self._link.write(frame)
        except LinkLost:
            raise RigFault(Fault.LINK_LOST) from None

    def wait_until_nearly_due(self, period_s: float) -> bool:
        """Wait until just before the next state is expected. False if it is too late for that, or bytes came first."""
        if (wait_s := self._arrived_s + period_s - LEAD_S - self._link.now()) <= 0:
            return False
        self._early = self._read(wait_s)
        return not self._early

    def receive(self) -> list[State]:
        """The states that are new, oldest first, as soon as there is one."""
        give_up_s = self._link.now() + SILENCE_S
        while not self._lost:
            data, self._early = self._early or self._read(SILENCE_S), b""
            self._arrived_s = self._link.now()
            if states := list(filter(self._is_new, self._parser.feed(data))):
                return states
            self._lost = self._arrived_s >= give_up_s
        raise RigFault(Fault.LINK_LOST)

    def _read(self, timeout_s: float) -> bytes:
        try:
            return self._link.read(timeout_s)
        except LinkLost:
            raise RigFault(Fault.LINK_LOST) from None

    def _is_new(self, state: State) -> bool:
        if type(state) is not State:
            return False
        elapsed_us = (state.clock_us - self._clock_us) & 0xFFFFFFFF
        if not 0 < elapsed_us < 1 << 31:
            # One old state is a repeat. Two in a row mean that the clock jumped, by a restart or in a long pause.
            before, self._doubted = self._doubted, state
            if not (elapsed_us and before and state.tick == (before.tick + 1) & 0xFFFF):
                return False
        self._clock_us, self._doubted = state.clock_us, None
        if self.configured and not state.status & MODE_BITS:
            self.configured = False
            raise RigFault(Fault.RESET)
        return True
