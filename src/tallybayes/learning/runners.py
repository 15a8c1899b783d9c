"""One pass over the parts of a table, on this machine's threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tallybayes.data.source import Part, Rows, Source, no_rows
from tallybayes.errors import Option, TallyError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")
# Called with the name of a stage, the rows done and the rows expected. The name is marked
# `translatable` where the pass is started, and goes through `tr` where it is shown.
Progress = Callable[[str, int, int], None]
# One result waits in memory at each level of the tree of merges, so the tree is kept shallow.
_BRANCHES = _LEVELS = 8


def thread_count(jobs: int | None) -> int:
    """None and -1 mean every core that the process may use; -2 leaves one free."""
    if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
        raise TallyError(
            "bad-jobs",
            "the number of jobs cannot be {jobs!r}.\nSet {option} to 1 or more, or -1 for all.",
            jobs=jobs,
            option=Option("--jobs", "n_jobs"),
        )
    if jobs is not None and jobs > 0:
        return jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    left_free = 0 if jobs is None else -jobs - 1
    return max((cores or 1) - left_free, 1)


def merge_as_tree(results: Iterable[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge neighbours in a fixed order, so that rounding is the same wherever the work ran.

    >>> merge_as_tree("abcdefghij", lambda left, right: f"({left}{right})")
    '((((((((ab)c)d)e)f)g)h)(ij))'
    """

    def gathered(level: Iterator[Result]) -> Iterator[Result]:
        return (reduce(merge, islice(level, _BRANCHES - 1), first) for first in level)

    for _ in range(_LEVELS):
        results = gathered(iter(results))
    if not (tops := list(results)):
        raise no_rows()
    return reduce(merge, tops)


def work_on(work: Callable[[Rows], Result], part: Part) -> tuple[int, Result]:
    """A part's number of rows, and the result of the work on them."""
    rows = part.read()
    return rows.batch.rows, work(rows)


def in_order(futures: Iterable[Any], most_running: int) -> Iterator[Any]:
    """The results of futures, which are started no further ahead than this."""
    running: deque[Any] = deque()
    for future in futures:
        running.append(future)
        if len(running) > most_running:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@dataclass
class Runner:
    """Runs work on parts in a pool that lives for one call, which keeps forking safe."""

    jobs: int | None = None
    progress: Progress | None = None
    standing_pool: "ThreadPoolExecutor | None" = field(default=None, kw_only=True)

    def map(self, work: Callable[[Item], Result], parts: Iterable[Item]) -> Iterator[Result]:
        """Results in order. Only a few parts are in hand at a time."""
        is_single = isinstance(parts, list) and len(parts) < 2
        if is_single or (threads := thread_count(self.jobs)) < 2:
            yield from map(work, parts)
            return
        with nullcontext(self) if self.standing_pool else self.standing_threads() as runner:
            submit = cast("ThreadPoolExecutor", runner.standing_pool).submit
            yield from in_order((submit(work, part) for part in parts), threads + 1)

    @contextmanager
    def standing_threads(self) -> Iterator["Runner"]:
        """A runner on this machine whose threads last until the block ends.

        A new thread is slow to reach a free core, which matters to many short calls of `map`.
        """
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(thread_count(self.jobs))
        try:
            yield Runner(self.jobs, standing_pool=pool)
        finally:
            pool.shutdown(cancel_futures=True)

    def reported(
        self, results: Iterable[tuple[int, Result]], stage: str, total: int
    ) -> Iterator[Result]:
        """Results that come with their number of rows, told to the progress callback."""
        done = 0
        for rows, result in results:
            done += rows
            if self.progress:
                self.progress(stage, done, max(total, done))
            yield result

    def scan(self, work: Callable[[Rows], Result], source: Source, stage: str) -> Iterator[Result]:
        """One pass over a source: the result of `work` on each part's rows, in order."""
        return self.reported(self.map(partial(work_on, work), source.parts), stage, source.rows)

    def reduce(
        self,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        source: Source,
        stage: str,
    ) -> Result:
        """One pass whose results are merged into one. `work` and `merge` can be pickled."""
        return merge_as_tree(self.scan(work, source, stage), merge)
