"""Worker processes: joblib's, or copies of this one where that is known to be safe."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextvars import ContextVar
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")

_may_fork = ContextVar("may_fork", default=False)


@contextlib.contextmanager
def own_process() -> Iterator[None]:
    """Declares that no code but ours runs in this process, as on the command line."""
    token = _may_fork.set(sys.platform == "linux")
    try:
        yield
    finally:
        _may_fork.reset(token)


def may_fork() -> bool:
    """Whether workers can start as copies of this process, which saves each seconds of imports."""
    return _may_fork.get()


def as_finished(
    calls: Sequence[Callable[[], T]], jobs: int | None, fork: bool
) -> Generator[T, None, None]:
    """The results, in any order. A dead worker raises `BrokenExecutor`; closing stops them all.

    Args:
        jobs: As joblib counts them; None leaves it to `joblib.parallel_config`.
        fork: Only if `may_fork`, and only for calls that keep to one thread on the CPU: a copy
            hangs in a thread pool or on a GPU that its original has used.
    """
    import joblib  # the command line's help must not wait for it

    if not fork or joblib.effective_n_jobs(jobs) == 1 or not calls:
        parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(call)() for call in calls)
        return
    yield from _forked(calls, min(joblib.effective_n_jobs(jobs), len(calls)))


def _forked(calls: Sequence[Callable[[], T]], count: int) -> Iterator[T]:
    """Each has its own pipe. A pool's shared one hangs if a worker dies while it is writing."""
    context, numbers = multiprocessing.get_context("fork"), iter(range(count, len(calls)))
    with contextlib.ExitStack() as stack:
        busy: list[Any] = []
        for first in range(count):
            pipe, end = context.Pipe()
            busy.append(stack.enter_context(pipe))
            worker = context.Process(target=_serve, args=(calls, first, end), daemon=True)
            with end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                worker.start()  # which warns of threads
            stack.callback(worker.join)
            stack.callback(worker.kill)
        while busy:
            ready: Any = wait(busy)[0]
            try:
                result, error = ready.recv()
                ready.send(number := next(numbers, None))
            except (EOFError, OSError) as cause:
                raise BrokenExecutor("A worker process died.") from cause
            if error:
                raise error
            if number is None:
                busy.remove(ready)
            yield result


def _serve(calls: Sequence[Callable[[], Any]], number: int | None, pipe: Connection) -> None:
    _may_fork.set(False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the original answers for all
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # The progress bar's thread may have held the old stream's lock.
    sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    while number is not None:
        try:
            pipe.send((calls[number](), None))
        except Exception as error:
            error.add_note(traceback.format_exc())
            pipe.send((None, error))
        number = pipe.recv()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
