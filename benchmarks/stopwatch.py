"""Wall time and peak memory of the steps that one side of a case takes."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NotRequired, TypedDict

import psutil
from numba.core.event import install_recorder

# A step that takes this long is run once, since warming up is a small part of it.
_LONG_SECONDS = 3.0
# A quick step is repeated for at least this long.
_LEAST_SECONDS = 0.1
_SECONDS_BETWEEN_SAMPLES = 0.01


class Timing(TypedDict):
    seconds: float
    # Peak resident memory: what a call added to the process, or all that a program took.
    megabytes: int
    # On fresh rows, of the model that the step made or used.
    log_loss: NotRequired[float]


class Stopwatch:
    """Holds the best time of each step."""

    def __init__(self, repeat: bool = True) -> None:
        self.repeat = repeat
        self.timings: dict[str, Timing] = {}
        # For a side whose steps all concern one model.
        self.log_loss: float | None = None

    def results(self) -> dict[str, Timing]:
        if self.log_loss is not None:
            for timing in self.timings.values():
                timing["log_loss"] = self.log_loss
        return self.timings

    def call(self, step: str, work: Callable[[], Any]) -> Any:
        """Time a function, and return its result. A run in which Numba compiled is not counted."""
        with install_recorder("numba:compile") as compiling:
            result, first, added = _watched_call(work)
        if compiling.buffer and self.repeat:
            result, first, added = _watched_call(work)
        self._keep(step, first, lambda: _seconds(work), added, runs=1)
        return result

    def program(self, step: str, *arguments: object, runs: int = 1, **environment: str) -> None:
        """Time a whole Python process, at least `runs` times."""

        def run() -> tuple[float, int]:
            return _run_python(*arguments, **environment)

        first, peak = run()
        self._keep(step, first, lambda: run()[0], peak, runs)

    def _keep(
        self, step: str, first: float, again: Callable[[], float], peak: int, runs: int
    ) -> None:
        times = [first]
        least_seconds = _LEAST_SECONDS if first < _LONG_SECONDS else 0
        while self.repeat and (len(times) < runs or sum(times[1:]) < least_seconds):
            times.append(again())
        self.timings[step] = Timing(seconds=float(f"{min(times):.4g}"), megabytes=peak // 10**6)


def _run_python(*arguments: object, **environment: str) -> tuple[float, int]:
    """Run Python to its end. Gives the seconds, and the peak memory in bytes."""
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | environment
    )
    with _memory_samples(psutil.Process(process.pid)) as samples:
        _, errors = process.communicate()
        seconds = time.perf_counter() - start
    if process.returncode:
        raise RuntimeError(f"{' '.join(command[1:])} failed: {errors.decode()[-2000:]}")
    return seconds, max(samples)


def _watched_call(work: Callable[[], Any]) -> tuple[Any, float, int]:
    """Gives the result, the seconds, and the most bytes that the call added to this process."""
    process = psutil.Process()
    before = process.memory_info().rss
    with _memory_samples(process) as samples:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    return result, seconds, max(max(samples) - before, 0)


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def _memory_samples(process: psutil.Process) -> Iterator[list[int]]:
    """A list that fills with the process's resident memory, in bytes, until the block ends."""
    samples, finished = [0], threading.Event()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            samples.append(process.memory_info().rss)
            while not finished.wait(_SECONDS_BETWEEN_SAMPLES):
                samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        finished.set()
        watcher.join()
