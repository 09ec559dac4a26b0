"""Run every contender on every row, check that they agree, and print Markdown tables."""

import argparse
import fnmatch
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.rows import ROWS, Row

_PATIENCE = 200  # seconds for one contender on one row, with its compiling
_TOLERANCE = 2e-3  # of the largest entry, in float32


def run(row: Row, contender: str) -> dict[str, np.ndarray]:
    """Measure in a new process, so that no contender's threads or memory touch another's."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result.npz")
        command = [sys.executable, "-m", "benchmarks.measure", row.name, contender, out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=_PATIENCE)
        with np.load(out) as result:
            return dict(result)


def disagreement(ours: dict[str, np.ndarray], peer: dict[str, np.ndarray]) -> float:
    """The worst difference in the outputs and gradients, relative to their largest entries."""
    keys = ("y",) if np.isnan(peer["step"]) else ("y", "d_x", "d_weight")
    return float(np.max([abs(ours[key] - peer[key]).max() / abs(peer[key]).max() for key in keys]))


def _line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _figures(result: dict[str, np.ndarray]) -> list[str]:
    times = (1e3 * float(result[key]) for key in ("step", "forward", "build"))
    sizes = (f"{result[key] / 2**20:,.0f}" for key in ("memory", "peak"))
    return [*(f"{ms:.3g}" if ms < 100 else f"{ms:,.0f}" for ms in times), *sizes]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=["[0-9]*"], help=f"patterns over {', '.join(ROWS)}"
    )
    parser.add_argument("--peers", help="only these, separated by commas")
    parser.add_argument("--device", default="cpu", help="for the libraries that use PyTorch")
    options = parser.parse_args()
    os.environ["BENCH_DEVICE"] = options.device
    rows = [r for r in ROWS.values() if any(fnmatch.fnmatch(r.name, p) for p in options.rows)]
    header = "Row", "Batch", "Library", "Step ms", "Forward ms", "Build ms", "Added MiB", "Peak MiB"
    _line(*header, "Step ratio", "Forward ratio", "Difference")
    _line(*["---"] * (len(header) + 3))
    ratios: dict[str, list[float]] = {}
    faults = []
    for row in rows:
        ours, steps = run(row, "ours"), []
        if ours["compiled"]:  # that is a cost of the install, not of the row
            ours = run(row, "ours")
        _line(row.name, row.batch, "qlassify", *_figures(ours), "", "", "")
        for name in (
            p for p in row.peers if options.peers is None or p in options.peers.split(",")
        ):
            try:
                peer = run(row, name)
            except subprocess.CalledProcessError:
                faults.append(f"{row.name}: {name} failed")
                continue
            except subprocess.TimeoutExpired:
                _line("", "", name, f"no result in {_PATIENCE} s", *[""] * 7)
                continue
            ratio, difference = float(peer["step"] / ours["step"]), disagreement(ours, peer)
            _line(
                "",
                "",
                name,
                *_figures(peer),
                f"{ratio:.1f}x",
                f"{peer['forward'] / ours['forward']:.1f}x",
                f"{difference:.0e}",
            )
            steps.append(ratio)
            if not difference < _TOLERANCE and not row.shots:
                faults.append(f"{row.name}: {name} gives other numbers")
        if steps and row.floor:
            ratios.setdefault(row.family, []).append(min(steps))
            if min(steps) < row.floor:
                faults.append(f"{row.name}: {min(steps):.1f}x is below its floor of {row.floor}x")
    for family, found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"\n{family}: {mean:.0f}x the fastest peer (geometric mean of {len(found)} rows)")
    print(*faults, sep="\n", file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
