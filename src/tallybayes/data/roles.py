"""Labels, weights and groups: given as values or as a column's name, and kept with their rows."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.containers import as_column, is_instance
from tallybayes.errors import TallyError

# What a Python user calls each of `RowValues`.
_PARAMETERS = ("y", "sample_weight", "groups")


class RowValues(NamedTuple):
    """What goes with each row besides its evidence: None, a column's name, or the values."""

    labels: Any = None
    weights: Any = None
    groups: Any = None

    def as_columns(self, table: object, rows: int) -> "RowValues":
        """With the values as batches of one column, each checked to have this many rows."""
        columns = []
        for given, parameter in zip(self, _PARAMETERS, strict=True):
            are_values = given is not None and not is_name(given, table)
            columns.append(_column_of(given, parameter, rows) if are_values else given)
        return RowValues(*columns)

    def take(self, rows: slice | np.ndarray) -> "RowValues":
        """Some rows of each batch. Names stay as they are."""
        taken = (given.take(rows) if isinstance(given, Batch) else given for given in self)
        return RowValues(*taken)

    def joined(self, *others: "RowValues") -> "RowValues":
        """Each batch followed by the others'. Names stay as they are."""
        joined = (
            given.joined(*more) if isinstance(given, Batch) else given
            for given, *more in zip(self, *others, strict=True)
        )
        return RowValues(*joined)


def is_name(given: object, table: object = None) -> bool:
    """Whether this names a column. A tuple does so in a pandas frame with a MultiIndex."""
    if isinstance(given, tuple):
        columns: Any = getattr(table, "columns", None)
        return getattr(columns, "nlevels", 1) > 1 and given in columns
    return isinstance(given, str | Integral)


def set_apart(
    batch: Batch, given: RowValues, keep: Collection[str] = ()
) -> tuple[Batch, RowValues]:
    """The evidence, and the labels, weights and groups as batches of one column.

    A column that is named as one of those is no evidence, unless it is among `keep`.
    """
    columns, named = [], set()
    for values in given:
        if is_name(values, batch.data):
            position = _position_of(values, batch)
            named.add(position)
            values = batch.select([position])
        columns.append(values)
    if named:
        names = enumerate(batch.names or [])
        batch = batch.select([index for index, name in names if index not in named or name in keep])
    return batch, RowValues(*columns).as_columns(batch.data, batch.rows)


def refuse_misaligned(table: Any, given: RowValues) -> None:
    """Rows are paired by position, which is wrong if pandas indexes list them in two orders."""
    parts = [*(table.values() if type(table) is dict else [table]), *given]
    indexes = [part.index for part in parts if is_instance(part, "pandas", "Series", "DataFrame")]
    for index in indexes[1:]:
        first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and _same_members(index, first):
            raise TallyError(
                "misaligned-index",
                "the rows and their labels, weights or groups have the same index in another "
                "order.\nPair them by index with y.loc[X.index], or by position with "
                "y.to_numpy().",
            )


def _same_members(first: Any, second: Any) -> bool:
    return first.nlevels == second.nlevels and first.isin(second).all() and second.isin(first).all()


def _position_of(name: object, batch: Batch) -> int:
    if batch.names is None:
        raise TallyError(
            "no-column-names",
            "{name:q} names a column, but the rows are not a data frame.\n"
            "Pass the values themselves.",
            name=name,
        )
    return batch.position_of(name)


def _column_of(values: Any, parameter: str, rows: int) -> Batch:
    column = as_column(values, parameter)
    if column.rows != rows:
        raise TallyError(
            "unequal-lengths",
            "there are {rows:rows} but {count:values} in {parameter}.\nPass one for each row.",
            rows=rows,
            count=column.rows,
            parameter=parameter,
        )
    return column
