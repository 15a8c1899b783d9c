"""The same passes on Dask. Workers read the parts, and only their results travel."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import HEAD_ROWS, check_lengths, frame_source, part_of
from tallybayes.data.kinds import Kinds
from tallybayes.data.source import Rows, Source
from tallybayes.errors import TallyError
from tallybayes.learning.runners import Progress, Result, Runner, merge_as_tree, work_on

try:
    import dask
    from dask.delayed import Delayed, delayed
    from distributed import Client, KilledWorker, as_completed
except ImportError:
    raise TallyError(
        "this needs Dask, which is not installed.\n"
        'Install tallybayes with its extra: pip install ".[dask]" in its folder.'
    ) from None

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@dataclass
class DaskRunner(Runner):
    """Runs on `client`, or else on whichever scheduler Dask is set to use."""

    client: Any = None

    def map(self, work: Callable[[Any], Result], parts: Iterable[Any]) -> Iterator[Result]:
        ahead = 2 * max(sum(self.client.nthreads().values()), 1)
        shared, running = self.client.compute(_whole(work)), deque[Any]()
        for part in parts:
            running.append(self.client.submit(partial(_apply, part), shared, pure=False))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def reduce(
        self,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        source: Source,
        stage: str,
    ) -> Result:
        # Every task is a pure function of its part, so Dask may redo any that a lost worker held.
        shared = _whole(work)
        leaves = [delayed(work_on)(shared, _whole(part)) for part in source.parts]
        root: Any = merge_as_tree(map(delayed(itemgetter(1)), leaves), delayed(merge))
        if self.client is None:
            return root.compute()
        result, *sizes = self.client.compute([root, *map(delayed(itemgetter(0)), leaves)])
        finished = ((size.result(), None) for size in as_completed(sizes))
        deque(self.reported(finished, stage, source.rows), maxlen=0)
        return result.result()


def _whole(value: Any) -> Delayed:
    """A value that Dask passes on as it is, without looking inside."""
    return value if isinstance(value, Delayed) else delayed(partial(_same, value))()


def _same(value: Any) -> Any:
    return value


def _apply(part: Any, work: Callable[[Any], Result]) -> Result:
    return work(part)


@contextmanager
def connect(address: str, progress: Progress | None = None) -> Iterator[DaskRunner]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise TallyError(
            f"cannot reach a Dask scheduler at {address}: {error}.\n"
            "Check the address (tcp://HOST:8786), and that `dask scheduler` runs there."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            yield DaskRunner(progress=progress, client=client)
        except (KilledWorker, TimeoutError, ImportError) as error:
            raise TallyError(
                f"the cluster at {address} could not do the work: {error}\nCheck that it has "
                "workers with enough memory, and this release of tallybayes on each."
            ) from None


def dask_source(
    frame: Any,
    labels: Any,
    weights: Any,
    kinds: Kinds,
    like: InputSchema | None,
    *,
    groups: Any = None,
) -> Source:
    """A Dask DataFrame. Labels and weights are column names, Dask Series, or arrays."""
    pieces = frame.to_delayed()
    sizes = dask.compute(*map(delayed(len), pieces))
    starts = np.cumsum([0, *sizes]).tolist()
    filled = [at for at, size in enumerate(sizes) if size]
    if not filled:
        raise TallyError("the table has no rows.\nPass at least one row with a label.")
    others = [_by_partition(values, starts) for values in (labels, weights, groups)]
    first = [column[filled[0]] for column in (pieces, *others)]
    head, head_labels, head_weights, head_groups = delayed(_heads)(*first).compute()
    source = frame_source(head, head_labels, head_weights, kinds, like, groups=head_groups)
    make = delayed(partial(part_of, source.binding))
    source.parts = [make(pieces[at], *(other[at] for other in others), starts[at]) for at in filled]
    source.rows, source.peekable = starts[-1], False
    return source


def _heads(*columns: Any) -> list[Any]:
    return [it if it is None or isinstance(it, str) else it[:HEAD_ROWS] for it in columns]


def _by_partition(values: Any, starts: list[int]) -> list[Any]:
    partitions = len(starts) - 1
    if values is None or isinstance(values, str):
        return [values] * partitions
    if not dask.is_dask_collection(values):
        check_lengths(starts[-1], values)
        return [_whole(values[starts[at] : starts[at + 1]]) for at in range(partitions)]
    if values.npartitions != partitions:
        raise TallyError(
            "the labels or weights are partitioned differently from the rows.\n"
            "Keep them in the same frame, and pass the name of their column."
        )
    return list(np.ravel(values.to_delayed()))


def map_partitions(work: Callable[[Any], np.ndarray], frame: Any, like: np.ndarray) -> Any:
    """A lazy Dask array of each partition's result, whose rows are shaped as `like`'s."""
    from dask import array

    shared, shape = _whole(work), (np.nan, *like.shape[1:])
    results = (delayed(_apply)(piece, shared) for piece in frame.to_delayed())
    blocks = [array.from_delayed(result, shape, like.dtype) for result in results]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)
