"""One job for each of many inputs, on every core."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
lazy from concurrent.futures import ProcessPoolExecutor


def map_in_processes[Input, Output](
    job: Callable[[Input], Output], inputs: Sequence[Input]
) -> Iterator[Output]:
    """The results, in the order of the inputs."""
    count = min(len(inputs), os.process_cpu_count() or 1)
    if count < 2:
        yield from map(job, inputs)
        return
    # Ctrl-C reaches every process of the group. Workers inherit this, and we end them ourselves.
    heeded = signal.signal(signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(count)
    try:
        results = pool.map(job, inputs)
        signal.signal(signal.SIGINT, heeded)
        yield from results
    finally:
        signal.signal(signal.SIGINT, heeded)
        pool.terminate_workers()
