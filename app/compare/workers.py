"""Spreading a comparison's jobs over this machine's cores, or over a Ray cluster."""

import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import joblib

from upright.compare.jobs import Job, Json, perform
from upright.files.errors import BadInput, Failed, UprightError
from upright.runtime.host.priority import on_signals

Results = Generator[Json]  # yields each result when its job ends; closing it stops the other jobs
WORKER_DIED = "A worker died, perhaps from lack of memory. The same command goes on from the runs that had ended."
CONNECT_TIMEOUT_S = 10  # a running cluster answers much sooner


def on_cores(jobs: Sequence[Job], workers: int | None) -> Results:
    parallel = joblib.Parallel(
        min(workers or joblib.cpu_count(), len(jobs)),
        batch_size=1,
        return_as="generator_unordered",
        initializer=signal.signal,  # the workers ignore Ctrl-C, and this process handles it
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(cancelled|successfully executed but not used)", UserWarning)
        try:
            # An exception while the workers start would leave them half started, so a signal waits for that.
            interrupted = threading.Event()
            with on_signals(("SIGINT", "SIGTERM", "SIGHUP"), interrupted.set), _shielding_new_processes():
                results = parallel(joblib.delayed(perform)(job) for job in jobs)
            with closing(results):
                if interrupted.is_set():
                    signal.raise_signal(signal.SIGINT)
                yield from results
        except BrokenExecutor:
            raise Failed(WORKER_DIED) from None


@contextmanager
def _shielding_new_processes() -> Iterator[None]:
    """Processes started in this block get no SIGINT or SIGHUP, which would make them print a traceback."""
    if sys.platform == "win32":  # it cannot block signals
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_tracker

    from_terminal = {signal.SIGINT, signal.SIGHUP}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, from_terminal)
    try:
        for tracker in (resource_tracker, loky_tracker):  # joblib needs both, and starting one unblocks SIGINT
            tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, from_terminal)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def on_ray(jobs: Sequence[Job], workers: int | None, address: str) -> Results:
    """Join a running cluster. None is ever started, since a starting Ray contacts outside hosts unasked."""
    if address != "auto" and ":" not in address:
        raise BadInput(f"--ray takes the HOST:PORT of a running cluster, or `auto`, not `{address}`.")
    # Without this, Ray finds this machine's address by opening a socket to a public name server.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    joins_here = not ray.is_initialized()
    if joins_here:
        try:
            if address != "auto":  # Ray itself would try a mistyped address for a quarter of an hour
                place = urlsplit("//" + address.removeprefix("ray://"))
                socket.create_connection((place.hostname, place.port or 0), timeout=CONNECT_TIMEOUT_S).close()
            ray.init(address, logging_level="error", log_to_driver=False)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise BadInput(f"Cannot join a Ray cluster at {address} from this machine: {cause}.") from None
    remote = ray.remote(perform)
    waiting = list(reversed(jobs))
    running: list[Any] = []
    try:
        while waiting or running:
            while waiting and len(running) < (workers or len(jobs)):
                running.append(remote.remote(waiting.pop()))
            (ended,), running = ray.wait(running)
            yield ray.get(ended)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UprightError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError:
        raise Failed(WORKER_DIED) from None
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        if joins_here:
            ray.shutdown()
