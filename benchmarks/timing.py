"""Timing one piece of work beside its peer, with the memory that each one takes."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

import psutil

Work = Callable[[], Any]
# Quick work is repeated for about this long, and its best time counts.
_SECONDS_OF_REPEATS = 0.1
_SAMPLE_SECONDS = 0.002
# LightGBM frees memory in these. Stopped halfway, it would later free it again and crash.
_NOT_STOPPED_IN = {"model_from_string", "_free_handle", "__del__"}


@dataclass
class Timing:
    seconds: float
    # Peak resident memory: added to this process, or in all for a program.
    megabytes: float
    # True if the work was cut off, so that it takes longer than `seconds`.
    stopped: bool = False

    def __post_init__(self) -> None:
        self.seconds, self.megabytes = float(f"{self.seconds:.4g}"), round(self.megabytes)


class _OutOfTime(BaseException):
    pass


class Program:
    """Work that is a whole process."""

    def __init__(self, *arguments: object, environment: dict[str, str] | None = None) -> None:
        self.arguments = list(map(str, arguments))
        self.environment = os.environ | (environment or {})
        self.process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                self.arguments, stdout=log, stderr=log, env=self.environment
            )
            try:
                status = self.process.wait()
            finally:
                self.process.kill()
                self.process.wait()
            if status:
                log.seek(0)
                raise RuntimeError(f"{self.arguments} failed: {log.read()[-2000:].decode()}")


def _resident(work: Work) -> int:
    if not isinstance(work, Program):
        return psutil.Process().memory_info().rss
    with suppress(psutil.Error):
        return psutil.Process(work.process.pid).memory_info().rss if work.process else 0
    return 0


def _run(work: Work, limit: float | None) -> tuple[float, bool]:
    def stop(_: int, frame: FrameType | None) -> None:
        if _NOT_STOPPED_IN.isdisjoint(it.f_code.co_name for it, _ in walk_stack(frame)):
            raise _OutOfTime
        signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS)

    signal.signal(signal.SIGALRM, stop)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, limit or 0)
        try:
            work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _OutOfTime:
        return time.perf_counter() - start, True
    return time.perf_counter() - start, False


def measure(work: Work, limit: float | None = None, runs: int = 1) -> Timing:
    """The best of at least `runs` runs. Memory is watched during the first."""
    gc.collect(1)
    if sys.platform == "linux":
        # Or memory that earlier work freed would be reused, and not be seen as added.
        ctypes.CDLL(None).malloc_trim(0)
    floor = 0 if isinstance(work, Program) else _resident(work)
    peak, finished = floor, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(_SAMPLE_SECONDS if floor else 10 * _SAMPLE_SECONDS):
            peak = max(peak, _resident(work))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        best, stopped = _run(work, limit)
    finally:
        finished.set()
        watcher.join()
    spent, done = best, 1
    while not stopped and (done < runs or spent < _SECONDS_OF_REPEATS):
        seconds, _ = _run(work, None)
        best, spent, done = min(best, seconds), spent + seconds, done + 1
    return Timing(best, (peak - floor) / 1e6, stopped)


def in_turns(works: Sequence[Work], rounds: int = 3) -> list[Timing]:
    """Each one's best time, taking turns so that a noisy moment does not fall on one alone."""
    turns = [[measure(work) for work in works] for _ in range(rounds)]
    return [
        Timing(min(it.seconds for it in timings), max(it.megabytes for it in timings))
        for timings in zip(*turns, strict=True)
    ]


def tallybayes(*arguments: object, environment: dict[str, str] | None = None) -> Program:
    return Program(
        Path(sys.executable).with_name("tallybayes"), *arguments, environment=environment
    )
