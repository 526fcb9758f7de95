"""What every benchmark shares: timing, memory measurement, and the rows of the report."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import NamedTuple

# A child starts with its parent's peak of memory, so a small process in between does the measuring.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Row(NamedTuple):
    """One piece of work: our time in seconds, and the peer's if there is one."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: str = ""

    def format_cells(self) -> dict[str, str]:
        peer = f"{self.peer}: {format_duration(self.theirs)}" if self.theirs else ""
        ratio = f"{self.theirs / self.ours:.2f}×" if self.theirs else ""
        figures = {"derive": format_duration(self.ours), "Peer": peer, "Ratio": ratio}
        return {"Work": self.work, **figures, "Target": self.target}


class Cost(NamedTuple):
    seconds: float
    memory: float  # Its peak, in bytes.


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def measure_best(
    work: Callable[[], object], repeats: int = 5, before: Callable[[], object] = lambda: None
) -> float:
    """The shortest of several runs, each after an untimed `before()`."""
    times = []
    for _ in range(repeats):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_call(work: Callable[[], object], repeats: int = 3, **options: Callable) -> Cost:
    """The memory is what the call allocates beyond its input, in a run that is not timed."""
    seconds = measure_best(work, repeats, **options)
    tracemalloc.start()
    try:
        work()
        return Cost(seconds, tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


def measure_process(*arguments: object, repeats: int = 5) -> Cost:
    """`python ARGUMENTS` as a whole process. Status 1 is a check that found an error."""
    # Let Python keep its bytecode, as an installed package has it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    costs = []
    for _ in range(repeats):
        done = subprocess.run(line, capture_output=True, text=True, env=environment)
        if done.returncode > 1 or "Traceback" in done.stderr:
            raise RuntimeError(done.stderr)
        seconds, resident = map(float, done.stdout.split())
        costs.append(Cost(seconds, resident * _RSS_BYTES))
    return min(costs)


def measure_command(*arguments: object, repeats: int = 3) -> Cost:
    """`derive ARGUMENTS`."""
    return measure_process("-m", "derive", *arguments, repeats=repeats)


def summarize_rows(work: str, rows: Iterable[Row], target: str = "") -> Row:
    """The geometric mean of rows that all have a peer."""
    rows = list(rows)
    theirs = geometric_mean(row.theirs for row in rows)
    return Row(work, geometric_mean(row.ours for row in rows), rows[0].peer, theirs, target)
