"""The options and output of `upright run`."""

import argparse

from upright.cli.common import add_json, add_port, add_rig, add_run_seconds, add_yes, ask, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="a policy file, from `upright train`")
    add_port(parser)
    add_rig(parser, help="a rig file or preset, which must match the policy's (default: the policy's own)")
    add_run_seconds(parser)
    parser.add_argument(
        "--setpoint",
        type=float,
        metavar="X",
        help="balance at this position, in m or rad from the centre; the arrow keys move it during the run",
    )
    parser.add_argument("--log", metavar="FILE", help="write each tick to this new CSV file")
    add_yes(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from upright.cli.views.run_view import LiveView, conclude, summary
    from upright.commands.running import run_policy
    from upright.runtime.control.setpoint import check_setpoint
    from upright.runtime.matching import rig_for
    from upright.runtime.policy_file import load_policy

    policy = load_policy(args.policy)
    check_setpoint(args.setpoint, rig_for(policy, args.rig))  # the view gives it as a function, which is only limited
    with LiveView(setpoint=args.setpoint) as view:
        result = run_policy(
            policy,
            args.port,
            rig=args.rig,
            seconds=args.seconds,
            setpoint=view.setpoint,
            log=args.log,
            yes=args.yes,
            confirm=ask,
            stop=view.stop,
            on_status=view.show,
            on_message=view.say,
        )
    show(args, result, summary(result))
    return conclude(result)
