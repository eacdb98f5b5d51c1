"""The options and output of `upright auto`."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from upright.cli.common import add_json, add_port, add_rig, add_run_seconds, add_yes, ask, show
from upright.cli.views.progress import training_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_port(parser)
    add_rig(parser, required=True)
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        help="the folder for each step's file; a later call continues from it (default: auto-NAME, after the rig)",
    )
    add_run_seconds(parser)
    parser.add_argument("--seed", type=int, default=0, help="the random seed for training (default: 0)")
    add_yes(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from upright.cli.views.run_view import LiveView, conclude, summary
    from upright.commands.auto import run_auto
    from upright.commands.auto.folder import POLICY

    with LiveView() as view, ExitStack() as progress_bar:
        update_bar: Callable[[Any], None] | None = None

        def on_progress(progress: Any) -> None:
            nonlocal update_bar
            if update_bar is None:  # the bar appears only when training starts
                update_bar = progress_bar.enter_context(training_progress())
            update_bar(progress)

        def on_message(message: str) -> None:
            nonlocal update_bar
            progress_bar.close()  # the first message after a training removes its bar
            update_bar = None
            view.say(message)

        result = run_auto(
            args.rig,
            args.output,
            port=args.port,
            seconds=args.seconds,
            setpoint=view.setpoint,
            seed=args.seed,
            yes=args.yes,
            confirm=ask,
            stop=view.stop,
            on_message=on_message,
            on_moving=lambda: view.say(f"{view.stop_key()} stops the drive."),
            on_progress=on_progress,
            on_status=view.show,
        )
    if result.run is None:
        show(
            args,
            result,
            f"The recording is in {result.folder}, but this install cannot train. Copy that folder to a laptop "
            f"that has the `train` extra, and run:\n\n    {result.laptop_command}\n\n"
            f"Then copy {POLICY} back into {result.folder}, and run this command again.",
        )
        return 0
    show(args, result, f"{summary(result.run)}\nEach step's file is in {result.folder}.")
    return conclude(result.run)
