"""The options and output of `upright sim`."""

import argparse
import math
import signal

from upright.cli.common import add_json, add_rig, positive, say, show

PARTS = ("motor", "position", "angle")
HARDEST_KNOCK = 100  # rad/s; a larger number is probably in degrees


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig(parser, required=True)
    parser.add_argument("--link", metavar="PATH", help="where the serial device appears (default: print its name)")
    parser.add_argument("--log", metavar="FILE", help="record the true position and angle at every tick")
    parser.add_argument("--seconds", type=positive, default=math.inf, help="stop after this long (default: at Ctrl-C)")
    add_json(parser)

    rig = parser.add_argument_group("the rig")
    rig.add_argument("--mujoco", action="store_true", help="simulate the physics in MuJoCo")
    rig.add_argument("--reverse", nargs="+", choices=PARTS, help="wire these parts backwards, and the others forwards")
    rig.add_argument(
        "--unzeroed", action="store_true", help="start with the sensors not yet zeroed, as a real board does"
    )
    rig.add_argument("--start", type=float, default=0.0, metavar="POSITION", help="the initial position, in m or rad")
    rig.add_argument("--switches", action="store_true", help="give the rig limit switches")
    rig.add_argument(
        "--as-real", action="store_true", help="claim to be a real rig, so that the host takes every precaution"
    )

    rig.add_argument(
        "--knock",
        type=knock,
        action="append",
        default=[],
        metavar="S:RAD_PER_S",
        help="knock the pole once the rig has been armed for S seconds, adding this angular velocity; may be repeated",
    )

    line = parser.add_argument_group("faults of the serial link", "Each P is a probability per frame, from 0 to 1.")
    line.add_argument("--baud", type=positive, default=math.inf, help="limit the link to this baud rate")
    line.add_argument(
        "--delay-ms", type=positive, default=0.0, metavar="MS", help="delay the bytes by this much in each direction"
    )
    line.add_argument(
        "--batch-ms",
        type=positive,
        default=0.0,
        metavar="MS",
        help="send the bytes in batches this far apart, as a USB bridge does",
    )
    line.add_argument("--drop", type=probability, default=0.0, metavar="P", help="lose frames")
    line.add_argument("--repeat", type=probability, default=0.0, metavar="P", help="send frames twice")
    line.add_argument("--corrupt", type=probability, default=0.0, metavar="P", help="damage frames")
    line.add_argument(
        "--hang-up",
        type=positive,
        default=math.inf,
        metavar="S",
        help="disconnect this many seconds after the port is opened",
    )
    line.add_argument(
        "--boot",
        type=positive,
        default=0.0,
        metavar="S",
        help="reset when the port is opened, and take this many seconds to boot",
    )
    line.add_argument("--seed", type=int, default=0, help="the random seed for these faults (default: 0)")


def probability(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a probability from 0 to 1")
    return value


def knock(text: str) -> tuple[float, float]:
    try:
        seconds, spin = map(float, text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not a time and an angular velocity, as in 5:-1.5") from None
    if not (0 <= seconds < math.inf and abs(spin) <= HARDEST_KNOCK):
        raise argparse.ArgumentTypeError(f"{text} needs a time from 0, and at most {HARDEST_KNOCK} rad/s either way")
    return seconds, spin


def run(args: argparse.Namespace) -> int:
    from upright.commands.simulation import serve_rig
    from upright.firmware_bridge.simulated.line import LinkFaults
    from upright.firmware_bridge.simulated.simulated_rig import Setup

    motor, position, angle = (-1 if part in (args.reverse or ()) else 1 for part in PARTS)
    setup = Setup(
        wiring=(motor, position, angle) if args.reverse else None,
        zeroed=not args.unzeroed,
        position=args.start,
        switches=args.switches,
        pushes=tuple(args.knock),
        claims_real=args.as_real,
    )
    faults = LinkFaults(
        baud=args.baud,
        delay_s=args.delay_ms / 1000,
        batch_s=args.batch_ms / 1000,
        drop=args.drop,
        repeat=args.repeat,
        corrupt=args.corrupt,
        hang_up_s=args.hang_up,
        boot_s=args.boot,
        seed=args.seed,
    )
    # A shell script starts a background job with SIGINT ignored, and may still want to stop it with that signal.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    served = serve_rig(
        args.rig,
        args.link,
        log=args.log,
        seconds=args.seconds,
        mujoco=args.mujoco,
        setup=setup,
        faults=faults,
        on_ready=lambda port: say(f"The simulated rig is at {port}. Ctrl-C stops it."),
    )
    contact = "touched an end stop" if served.touched_end_stop else "no end stop touched"
    fault = f"last fault {served.fault}" if served.fault else "no fault"
    show(args, served, f"Ran for {served.seconds:.1f} s: {served.missed} deadlines missed, {contact}, {fault}.")
    return 0
