"""The simulated rig on the real clock."""

import contextlib
import json
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

import upright
from tests.real_clock import assert_in_time, on_the_real_clock
from upright.cli import main
from upright.files.errors import BadInput
from upright.firmware_bridge.config import make_config
from upright.firmware_bridge.link import LinkLost, SerialLink
from upright.firmware_bridge.protocol import Action, Mode, Parser, Request, encode, encode_command
from upright.firmware_bridge.simulated.line import LinkFaults
from upright.firmware_bridge.simulated.lockstep import LockstepLink
from upright.firmware_bridge.simulated.process import simulated_port
from upright.firmware_bridge.simulated.server import serve
from upright.firmware_bridge.simulated.simulated_rig import SimulatedRig
from upright.firmware_bridge.simulated.virtual_port import LoopbackPort, linked
from upright.sim.equations import HANGING
from upright.sim.mujoco.twin import mujoco_twin
from upright.sim.plant import ModelPlant
from upright.sim.rig_file import TIDY_PRESETS, load_rig

RIG = load_rig("cart")


def drive(link, ticks=15):
    """Arm, and follow a rule that feeds the counts back. Gives the states from arming on."""
    parser, states, config = Parser(), [], make_config(SimulatedRig(RIG).board.info, RIG)
    while len(states) < ticks:
        for state in parser.feed(link.read(10)):
            if states or state.mode == Mode.ARMED:
                states.append(state)
                link.write(encode_command(state.tick, 0.6 if state.angle >= 0 else -0.4))
            elif state.mode == Mode.BOOTED:
                link.write(encode(config._replace(ticket=state.ticket)))
            else:
                link.write(encode(Request(state.tick, state.ticket, Action.ARM)))
    return states[:ticks]


def assert_same_as_lockstep(states):
    """Every tick, as no deadline may be missed."""
    assert_in_time(states[-1].missed == states[0].missed, "a deadline was missed")
    virtual = drive(LockstepLink(SimulatedRig(RIG)))
    assert [state[2:5] for state in states] == [state[2:5] for state in virtual]


@on_the_real_clock
def test_with_no_deadline_missed_real_time_equals_lockstep():
    with simulated_port(RIG) as port, contextlib.closing(SerialLink(port)) as link:
        assert_same_as_lockstep(drive(link))


@on_the_real_clock
def test_loopback_stands_in_for_a_pty():
    port, done = LoopbackPort(), threading.Event()
    server = threading.Thread(target=serve, args=(SimulatedRig(RIG), port, LinkFaults(), done.is_set))
    server.start()
    try:
        with contextlib.closing(SerialLink(port.name)) as link:
            assert link._port._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            assert_same_as_lockstep(drive(link))
    finally:
        done.set()
        server.join()
        port.close()


def test_a_hang_up_reaches_the_host_and_the_rig_carries_on(tmp_path):
    with simulated_port(RIG, faults=LinkFaults(hang_up_s=0.2), log=tmp_path / "truth.csv") as port:
        with contextlib.closing(SerialLink(port)) as link, pytest.raises(LinkLost):
            drive(link, ticks=1000)
        rows = len((tmp_path / "truth.csv").read_text().splitlines())
        wait_for(lambda: len((tmp_path / "truth.csv").read_text().splitlines()) > rows + 60)  # time to brake
    assert upright.read_log(tmp_path / "truth.csv").command[-1] == 0


def test_the_rig_ends_when_its_parent_is_killed():
    script = """if True:
        import time, upright
        from upright.firmware_bridge.simulated.process import simulated_port
        with simulated_port(upright.load_rig("cart")) as port:
            print(port, flush=True)
            time.sleep(60)"""
    with (
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent,
        contextlib.closing(SerialLink(parent.stdout.readline().strip())) as link,
    ):
        assert link.read(10)
        parent.kill()
        with pytest.raises(LinkLost):
            wait_for(lambda: link.read(0.1) is None)


def test_the_childs_error_reaches_the_parent():
    with pytest.raises(BadInput, match=r"no \[dynamics\]"), simulated_port(replace(RIG, dynamics=None)):
        pass


def test_the_command_serves_two_hosts_in_turn_logs_the_truth_and_tidies_up(tmp_path):
    path, log = tmp_path / "rig", tmp_path / "truth.csv"
    command = [sys.executable, "-m", "upright", "sim", "--rig", "cart", "--link", path, "--log", log, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as rig:
        try:
            wait_for(path.exists)
            for _ in range(2):
                with contextlib.closing(SerialLink(str(path))) as link:
                    last = drive(link, ticks=8)[-1]
                wait_for(lambda rows=last.tick + 50: log.read_text().count("\n") > rows)  # a second: it has braked
        finally:
            rig.send_signal(signal.SIGTERM)
        result = json.load(rig.stdout)
    assert (rig.returncode, result["fault"], result["touched_end_stop"]) == (0, "watchdog", False)
    assert not os.path.lexists(path)
    truth = upright.read_log(log)
    assert truth.position[last.tick - 1] * RIG.position_counts_per_unit == pytest.approx(last.position, abs=0.51)
    assert truth.angle[0] == pytest.approx(math.pi)


def test_knocks_reach_the_simulated_rig(monkeypatch, capsys):
    setups = []
    monkeypatch.setattr("upright.commands.simulation.serve", lambda rig, *_: setups.append(rig.setup))
    assert main(["sim", "--rig", "cart", "--knock", "5:-1.5", "--knock", "8:2"]) == 0
    assert setups[0].pushes == ((5, -1.5), (8, 2))
    with contextlib.suppress(SystemExit):
        main(["sim", "--rig", "cart", "--knock", "5"])
    assert "as in 5:-1.5" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["file", "link"])
def test_the_users_own_file_or_link_is_not_replaced(tmp_path, capsys, monkeypatch, kind):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("file")
    assert main(["sim", "--rig", "cart", "--link", str(tmp_path / kind), "--log", str(tmp_path / "log.csv")]) == 2
    assert "will not be replaced" in capsys.readouterr().err
    assert (tmp_path / kind).read_text() == "mine"
    assert not (tmp_path / "log.csv").exists()


def test_a_dead_rigs_link_is_replaced_but_not_a_live_ones(tmp_path):
    path = tmp_path / "rig"
    path.symlink_to("/dev/pts/99999")
    with simulated_port(RIG) as port, linked(path, port):
        assert str(path.readlink()) == port
        with pytest.raises(BadInput, match="in use"):
            upright.serve_rig("cart", path, seconds=0.1)
        assert str(path.readlink()) == port


@pytest.mark.parametrize("preset", TIDY_PRESETS)
def test_a_rig_files_mujoco_twin_moves_like_its_equations(preset):
    rig = load_rig(preset)
    plants = ModelPlant(rig), mujoco_twin(rig, HANGING)
    for plant in plants:
        for command in (0.3, -0.3):
            for _ in range(10):
                plant.step(command, 0.01)
    assert plants[1].state[:4:2] == pytest.approx(plants[0].state[:4:2], rel=0.03)


def wait_for(condition):
    give_up_s = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < give_up_s
        time.sleep(0.02)
