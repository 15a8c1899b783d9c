"""A polars LazyFrame, read a batch of rows at a time.

A join, `unique` or `group_by` may give its rows in another order each time that it runs. Labels
from one run, or predictions, then cannot be paired by position with rows from another.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tallybayes.errors import TallyError

if TYPE_CHECKING:
    import polars as pl

_BATCH_CELLS = 2_000_000
_FEWEST_ROWS, _MOST_ROWS = 1000, 100_000

# The lines of a query plan that keep the order. An unknown step is taken to lose it.
_KEEPS_ORDER = re.compile(
    r"DF |(?:Csv|Parquet|Ipc|NDJson) SCAN |PROJECT |ESTIMATED |SELECT|WITH_COLUMNS|FILTER |FROM"
    r"|SLICE|ROW[ _]INDEX|EXPLODE|UNNEST|RENAME|CACHE|HCONCAT|ASOF JOIN|(?:LEFT |RIGHT )?PLAN "
    r"|END |\[|.*maintain_order: true",
    re.IGNORECASE,
)
_REORDERING_EXPRESSION = re.compile(
    r"(?<!\.list)(?<!\.arr)\.(?:unique|shuffle|sample|value_counts|mode|(?:top|bottom)_k\w*)\("
)
_STRING = re.compile(r'"[^"]*"')


def batch_rows(columns: int) -> int:
    """How many rows of a lazy table are in hand at once. The first batch gives the types."""
    return min(max(_BATCH_CELLS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


def lazy_frames(query: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
    """The query's rows, which must come in an order that the user can get again."""
    require_fixed_order(query)
    return iter(query.collect_batches(chunk_size=batch_rows(len(query.collect_schema()))))


def has_fixed_order(query: "pl.LazyFrame") -> bool:
    """The order is read from the text of the plan, which polars may change in any release.

    So the reading is believed only while it sees through queries that are known to lose the order.
    """
    import polars as pl

    probe, column = pl.LazyFrame({"a": [1]}), pl.col("a")
    unordered = [probe.unique(), probe.join(probe, on="a"), probe.group_by("a").len()]
    unordered += [probe.sort("a"), probe.select(column.unique()), probe.select(column.shuffle())]
    return _plan_keeps_order(query) and not any(map(_plan_keeps_order, unordered))


def _plan_keeps_order(query: "pl.LazyFrame") -> bool:
    plan = _STRING.sub('""', query.explain(optimized=False))
    steps = filter(None, map(str.strip, plan.splitlines()))
    return all(map(_KEEPS_ORDER.match, steps)) and not _REORDERING_EXPRESSION.search(plan)


def require_fixed_order(query: "pl.LazyFrame") -> None:
    """Call before giving results that the user will pair with the query's rows."""
    if not has_fixed_order(query):
        raise TallyError(
            "unordered-predictions",
            "this query may give its rows in another order each time it runs, as after a join, "
            "unique, group_by or sort, so results could not be paired with them.\n"
            "Pass query.collect() and keep that frame, or write it with sink_parquet and scan it.",
        )


def unpaired_labels() -> TallyError:
    return TallyError(
        "unordered-labels",
        "this lazy table may give its rows in another order each time it runs, as after a join, "
        "a shuffle or a grouping, so separate labels, weights or groups cannot be paired with "
        'them.\nKeep them in the same table and pass their column\'s name: fit(table, "label").',
    )
