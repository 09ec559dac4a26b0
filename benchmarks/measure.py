"""Time one contender on one row, in a process of its own: `measure ROW CONTENDER OUT.npz`."""

import gc
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from benchmarks.rows import ROWS, Row, numbers

_SECONDS, _FEWEST_CALLS = 1.0, 5


def median_time(call: Callable[[], object]) -> tuple[float, Any]:
    """The median over _SECONDS seconds and, unless they are very slow, _FEWEST_CALLS calls."""
    result = call()  # warms up
    times, spent = [], 0.0
    while spent < _SECONDS or (len(times) < _FEWEST_CALLS and spent < 3 * _SECONDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return statistics.median(times), result


def _resident(field: str) -> int:
    """Bytes of resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def _flat(arrays: object) -> np.ndarray:
    listed = arrays if isinstance(arrays, list) else [arrays]
    return np.concatenate(
        [np.asarray(array.cpu() if hasattr(array, "cpu") else array).ravel() for array in listed]
    )


def measure(row: Row, name: str) -> dict[str, object]:
    """Times in seconds, memory in bytes, and the numbers that the contender computed."""
    build = importlib.import_module(f"benchmarks.contenders.{name}").build
    event.register("numba:compile", compiling := event.RecordingListener())
    x, weights = numbers(row.tiny())
    contender = build(row.tiny(), weights)
    contender.load(x)
    getattr(contender, "step", contender.forward)()
    del contender
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _resident("VmRSS")

    x, weights = numbers(row)
    start = time.perf_counter()
    contender = build(row, weights)
    contender.load(x)
    contender.forward()  # tables may be built on first use
    ready = time.perf_counter() - start
    step, (d_x, d_weight) = (
        median_time(contender.step) if hasattr(contender, "step") else (np.nan, (0, 0))
    )
    forward, y = median_time(contender.forward)
    peak = _resident("VmHWM")
    if outcomes := getattr(contender, "outcomes", None):
        y = y[:, sorted(range(len(outcomes)), key=lambda column: tuple(outcomes[column]))]
    return {
        "compiled": name == "ours" and compiling.buffer != [],
        "step": step,
        "forward": forward,
        "build": max(ready - forward, 0),
        "memory": peak - before,
        "peak": peak,
        "y": _flat(y),
        "d_x": _flat(d_x),
        "d_weight": _flat(d_weight),
    }


if __name__ == "__main__":
    np.savez(sys.argv[3], **measure(ROWS[sys.argv[1]], sys.argv[2]))
