"""The same passes on Dask. Workers read the parts, and only their results travel."""

import logging
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Binding
from tallybayes.data.containers import RowValues, is_name
from tallybayes.data.hashing import row_keys
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source, part_of
from tallybayes.data.lazy import batch_rows, unpaired_labels
from tallybayes.data.schema import Kinds
from tallybayes.data.source import MappedPart, MemoryPart, Rows, Source, no_rows
from tallybayes.errors import TallyError
from tallybayes.learning.runners import (
    Item,
    Progress,
    Result,
    Runner,
    in_order,
    merge_as_tree,
    work_on,
)

try:
    import dask
    from dask.delayed import Delayed, delayed
    from distributed import Client, KilledWorker, as_completed
except ImportError:
    raise TallyError(
        "no-dask",
        "this needs Dask, which is not installed.\n"
        'Install tallybayes with its extra: pip install ".[dask]" in its folder.',
    ) from None

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
# The types of a frame's columns come from at least this many of its partitions.
_TYPING_PARTITIONS = 4


class _Piece(NamedTuple):
    """A partition and its `RowValues`, neither yet computed, and the position of its first row."""

    partition: Delayed
    given: Delayed
    start: int


@dataclass
class DaskRunner(Runner):
    """Runs on `client`, or else on whichever scheduler Dask is set to use."""

    client: Client | None = None

    def map(self, work: Callable[[Item], Result], parts: Iterable[Item]) -> Iterator[Result]:
        if not (client := self.client):
            return super().map(work, parts)
        shared = client.compute(_opaque(work))
        futures = (client.submit(partial(_apply, part), shared, pure=False) for part in parts)
        return in_order(futures, 2 * max(sum(client.nthreads().values()), 1))

    def reduce(
        self,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        source: Source,
        stage: str,
    ) -> Result:
        # Every task is a pure function of its part, so Dask may redo any that a lost worker held.
        shared = _opaque(work)
        leaves = [delayed(work_on)(shared, _opaque(part)) for part in source.parts]
        root: Any = merge_as_tree(map(delayed(itemgetter(1)), leaves), delayed(merge))
        if self.client is None:
            return root.compute()
        result, *sizes = self.client.compute([root, *map(delayed(itemgetter(0)), leaves)])
        finished = ((size.result(), None) for size in as_completed(sizes))
        for _ in self.reported(finished, stage, source.rows):
            pass
        return result.result()


def _opaque(value: object) -> Delayed:
    """A value that Dask passes on as it is, without looking inside."""
    if isinstance(value, MappedPart):  # Its inner part may be a partition that is yet to compute.
        return delayed(MappedPart)(_opaque(value.part), _opaque(value.step))
    return value if isinstance(value, Delayed) else delayed(partial(_identity, value))()


def _identity(value: Result) -> Result:
    return value


def _apply(part: Item, work: Callable[[Item], Result]) -> Result:
    return work(part)


@contextmanager
def connect(address: str, progress: Progress | None = None) -> Iterator[DaskRunner]:
    """A runner on the cluster at this address. Its failures become our own errors."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise TallyError(
            "no-scheduler",
            "cannot reach a Dask scheduler at {address}: {cause}.\n"
            "Check the address (tcp://HOST:8786), and that `dask scheduler` runs there.",
            address=address,
            cause=str(error),
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            yield DaskRunner(progress=progress, client=client)
        except (KilledWorker, TimeoutError, ImportError) as error:
            raise TallyError(
                "cluster-failed",
                "the cluster at {address} could not do the work: {cause}\nCheck that it has "
                "workers with enough memory, and this release of tallybayes on each.",
                address=address,
                cause=str(error),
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
    """A Dask DataFrame. Labels, weights and groups are column names, Dask Series, or arrays."""
    given = (labels, weights, groups)
    separate = [values for values in given if values is not None and not is_name(values, frame)]
    is_shuffled = _is_shuffled(frame)
    if separate and (is_shuffled or any(map(_is_shuffled, separate))):
        raise unpaired_labels()
    partitions = frame.to_delayed()
    sizes = dask.compute(*map(delayed(len), partitions))
    starts = np.cumsum([0, *sizes]).tolist()
    by_role = [_by_partition(values, frame, starts) for values in given]
    pieces = []
    for index in np.flatnonzero(sizes).tolist():
        row_values = delayed(RowValues)(*(role[index] for role in by_role))
        pieces.append(_Piece(partitions[index], row_values, starts[index]))
    if not pieces:
        raise no_rows()
    head, first = _typing_rows(pieces, batch_rows(len(frame.columns)), starts[-1])
    source = frame_source(head, first.labels, first.weights, kinds, like, groups=first.groups)
    make_part = delayed(partial(_sorted_part if is_shuffled else part_of, source.binding))
    source.parts = [make_part(*piece) for piece in pieces]
    source.rows = starts[-1]
    return source


def _is_shuffled(values: Any) -> bool:
    """Whether rows may move between partitions, after which their order within one is not fixed.

    This is read from the names of the tasks, which Dask may change in any release. So a collection
    counts as shuffled too if the names do not give away one that is known to be.
    """
    if not dask.is_dask_collection(values):
        return False
    from dask.dataframe import from_dict

    probe = from_dict({"a": [1, 2]}, npartitions=2).shuffle("a")
    return _has_shuffle_task(values) or not _has_shuffle_task(probe)


def _has_shuffle_task(values: Any) -> bool:
    return any("shuffle" in dask.utils.key_split(key).lower() for key in values.__dask_graph__())


def _typing_rows(pieces: list[_Piece], wanted: int, total: int) -> tuple[Any, RowValues]:
    """The rows that give the columns their types: the first of partitions from all over."""
    count = min(max(math.ceil(len(pieces) * wanted / total), _TYPING_PARTITIONS), len(pieces))
    chosen = [pieces[index * len(pieces) // count] for index in range(count)]
    rows = slice(None if total <= wanted else math.ceil(wanted / count))
    heads = dask.compute(*(delayed(_head)(piece.partition, piece.given, rows) for piece in chosen))
    frames, givens = zip(*heads, strict=True)
    # pandas joins categoricals as plain values if their categories differ.
    categorical = frames[0].select_dtypes("category").columns
    frame = sys.modules["pandas"].concat(frames).astype(dict.fromkeys(categorical, "category"))
    return frame, givens[0].joined(*givens[1:])


def _head(partition: Any, given: RowValues, rows: slice) -> tuple[Any, RowValues]:
    return partition.iloc[rows], given.as_columns(partition, len(partition)).take(rows)


def _sorted_part(binding: Binding, partition: Any, given: RowValues, start: int) -> MemoryPart:
    """A partition in an order that depends on its cells alone, and so is the same in each pass."""
    part = part_of(binding, partition, given, start)
    rows = part.read()
    keys = [row_keys([rows.batch], list(binding.columns.values())), rows.weights, rows.groups]
    keys.append(np.array([*map(str, rows.levels), ""])[rows.labels])
    order = np.lexsort([key for key in keys if key is not None])
    return MemoryPart(part.batch.take(order), part.given.take(order), start)


def _by_partition(values: Any, frame: Any, starts: list[int]) -> list[Any]:
    """Labels, weights or groups, cut as the frame is."""
    partitions = len(starts) - 1
    if values is None or is_name(values, frame):
        return [values] * partitions
    if not dask.is_dask_collection(values):
        column = RowValues(values).as_columns(frame, starts[-1]).labels
        return [_opaque(column.take(slice(start, stop))) for start, stop in pairwise(starts)]
    if values.npartitions != partitions:
        raise TallyError(
            "unequal-partitions",
            "the labels, weights or groups are partitioned differently from the rows.\n"
            "Keep them in the same frame, and pass the name of their column.",
        )
    return list(np.ravel(values.to_delayed()))


def map_partitions(work: Callable[[Any], np.ndarray], frame: Any, like: np.ndarray) -> Any:
    """A lazy Dask array of each partition's result, whose rows are shaped as `like`'s."""
    from dask import array

    if _is_shuffled(frame):
        raise TallyError(
            "unordered-predictions",
            "this frame may give its rows in another order each time it is computed, as after "
            "merge, shuffle or set_index, so results could not be paired with them.\n"
            "Fix the order first, with frame = frame.persist(), or write it to Parquet and read "
            "that.",
        )
    shared, shape = _opaque(work), (np.nan, *like.shape[1:])
    results = (delayed(_apply)(partition, shared) for partition in frame.to_delayed())
    blocks = [array.from_delayed(result, shape, like.dtype) for result in results]
    return array.concatenate(blocks, allow_unknown_chunksizes=True)
