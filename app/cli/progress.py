"""A training's progress on standard error: a bar on a terminal, and elsewhere a line for each stage."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from upright.cli.common import say


@contextmanager
def training_progress() -> Iterator[Callable[[Any], None]]:
    if not sys.stderr.isatty():
        stages = [""]

        def line(progress: Any) -> None:
            if progress.stage != stages[-1]:
                stages.append(progress.stage)
                say(f"{progress.stage}: {progress.steps:,} steps so far")

        yield line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description:10}"), BarColumn(), TextColumn("{task.fields[note]}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task("compiling", total=1.001, note="")  # never quite complete, which would stop its clock

        def update(progress: Any) -> None:
            note = f"{progress.steps:,} steps, reward {progress.reward:.2f}"
            bar.update(task, description=progress.stage, completed=progress.done, note=note)

        yield update
