"""Checking, without opening a port, that this host is fit to run a rig. Each finding names its fix."""

import os
import platform
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from upright.runtime.ports import port_users, usb_ports
from upright.runtime.realtime import PRIORITY, realtime


@dataclass(frozen=True)
class Finding:
    topic: str
    level: Literal["ok", "advice", "problem"]  # advice matters at high rates; a problem stops a run
    text: str
    fix: str = ""


@dataclass(frozen=True)
class Checkup:
    ok: bool  # no finding is a problem
    findings: tuple[Finding, ...]

    def __str__(self) -> str:
        lines = []
        for finding in self.findings:
            lines.append(f"{finding.level:8} {finding.topic}: {finding.text}")
            if finding.fix:
                lines.append(f"{'':8} Fix: {finding.fix}")
        return "\n".join(lines)


def check_host(port: str | None = None, *, root: Path = Path("/")) -> Checkup:
    """Check the system, and `port` or else every likely one. `root` is where /sys, /proc and /dev are found."""
    findings = [_word_size(), *_governor(root), *_privileges()]
    ports = [port] if port else [*usb_ports(), *map(str, root.glob("dev/serial0"))]  # a Pi's own UART
    if not ports:
        fix = "plug the board in with a cable that carries data, not only power"
        findings.append(Finding("ports", "advice", "no USB serial port was found", fix))
    for name in ports:
        findings += _port(name, root)
    return Checkup(all(finding.level != "problem" for finding in findings), tuple(findings))


def _word_size() -> Finding:
    if sys.maxsize > 2**32:
        return Finding("system", "ok", f"64-bit {platform.system()} on {platform.machine()}")
    return Finding("system", "problem", "onnxruntime needs a 64-bit system", "install the 64-bit Raspberry Pi OS")


def _governor(root: Path) -> Iterator[Finding]:
    governors = {_read(path) for path in root.glob("sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor")}
    if slow := sorted(governors - {"performance"}):
        fix = "echo performance | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor"
        yield Finding("CPU governor", "advice", f"`{slow[0]}` slows the processor between ticks", fix)
    else:
        yield Finding("CPU governor", "ok", "performance" if governors else "none to set")


def _privileges() -> Iterator[Finding]:
    if sys.platform != "linux":
        return
    with realtime() as granted:
        pass
    for topic, allowed, limit in (
        ("real-time priority", granted.priority, f"rtprio {PRIORITY}"),
        ("locked memory", granted.locked_memory, "memlock unlimited"),
    ):
        fix = f'echo "$USER - {limit}" | sudo tee -a /etc/security/limits.d/upright.conf, then log in again'
        yield Finding(topic, "ok", "allowed") if allowed else Finding(topic, "advice", "not allowed", fix)


def _port(name: str, root: Path) -> list[Finding]:
    if name == "sim" or "://" in name or sys.platform == "win32":
        if name.upper().startswith("COM") and name.upper() not in usb_ports():
            return [Finding(name, "advice", "is not a USB serial port", "look for the board in Device Manager")]
        return [Finding(name, "ok", "has nothing to check on this system")]
    if not (device := Path(name).resolve()).is_char_device():
        text = "is not a serial device" if device.exists() else "does not exist"
        return [Finding(name, "problem", text, "plug the board in, and run `upright doctor` to list the ports")]
    findings = []
    if not os.access(device, os.R_OK | os.W_OK):
        fix = f'sudo usermod -aG {shlex.quote(device.group())} "$USER", then log in again'
        findings.append(Finding(name, "problem", "you may not open it", fix))
    getty = f"serial-getty@{device.name}.service"
    if device.name in _read(root / "sys/class/tty/console/active").split() or any(
        (root / folder / "getty.target.wants" / getty).is_symlink()
        for folder in ("etc/systemd/system", "run/systemd/generator")
    ):
        fix = f"sudo raspi-config nonint do_serial_cons 1 on a Pi, else sudo systemctl mask {getty}; then reboot"
        findings.append(Finding(name, "problem", "a login console uses it", fix))
    elif users := port_users(name, root):
        findings.append(Finding(name, "problem", f"it is open in {', '.join(users)}", "close that program"))
    timer = f"sys/bus/usb-serial/devices/{device.name}/latency_timer"
    if (held_ms := _read(root / timer)) not in ("", "0", "1"):
        text = f"its adapter holds bytes for {held_ms} ms, unless the driver lets a run shorten that"
        findings.append(Finding(name, "advice", text, f"echo 1 | sudo tee /{timer}"))
    return findings or [Finding(name, "ok", "free, and yours to open")]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
