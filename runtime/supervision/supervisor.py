"""The host's checks on an armed rig, which run in the slack after each tick has been answered."""

from upright.firmware_bridge.faults import Fault
from upright.runtime.alignment import Aligner
from upright.runtime.connection import Connection, Sample
from upright.runtime.supervision.contact import ContactWatch
from upright.runtime.supervision.falls import FallWatch
from upright.runtime.supervision.model_watch import ModelWatch
from upright.runtime.supervision.nudge import Nudger
from upright.sim.equations import wrap


class HardwareSupervisor:
    """Looks for end stops and dead sensors, whoever gives the commands. The rig names the fault and brakes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._contact, self.nudger = ContactWatch(connection.rig), Nudger(connection.rig)
        self._blocked = False

    def add(self, sample: Sample) -> None:
        self._blocked = self._blocked or self._contact.add(sample)
        if self._blocked:
            self._connection.report_blocked()
        self.nudger.see(sample)


class PolicySupervisor:
    """Decides when a policy is no longer doing its job."""

    def __init__(self, connection: Connection) -> None:
        self.model, self.falls = ModelWatch(connection.rig), FallWatch()
        self.fault = Fault.NONE  # the first one stays, as the evidence for it may fade by the next tick
        self._aligner, self._tick = Aligner(connection.rig.model()), -1

    def add(self, sample: Sample, held: bool) -> None:
        """`held` is whether the pole is balancing."""
        sample = self._aligner.add(sample)
        self.model.add(sample.position, sample.angle, sample.command, sample.tick - self._tick, held)
        self.falls.add(sample.time_s, wrap(sample.angle), held, self.model.knocked)
        self.fault = self.fault or self.model.fault or self.falls.fault
        self._tick = sample.tick
