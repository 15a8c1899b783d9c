"""The door through which every table in memory comes in: any container becomes a batch."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.containers.arrays import ArrayBatch, ColumnsBatch, SparseBatch, TextBatch
from tallybayes.data.containers.pandas import PandasBatch, column_names
from tallybayes.data.polars_guards import has_fixed_order, refuse_forked_polars, unpaired_labels
from tallybayes.data.schema import COUNT_KINDS, AbsentValue, Kinds
from tallybayes.data.spelling import kinds_by_column, match_names
from tallybayes.data.values import SEQUENCES, Coded, is_missing
from tallybayes.errors import TallyError

# A flat list is judged to be texts by this many of its first cells.
_FIRST_CELLS = 100


def is_instance(data: object, module: str, *names: str) -> bool:
    """`isinstance` that imports nothing: an object's library is already loaded."""
    if (library := sys.modules.get(module)) is None:
        return False
    return isinstance(data, tuple([getattr(library, name, ()) for name in names]))


def as_batch(data: Any) -> Batch:
    """Any table in memory, as a batch."""
    if type(data) is np.ndarray and data.dtype.names is None:
        return _array_batch(data)
    if is_instance(data, "pandas", "DataFrame"):
        return PandasBatch(data, column_names(data))
    if is_instance(data, "polars", "DataFrame"):
        from tallybayes.data.containers.polars import PolarsBatch

        return PolarsBatch(data, data.columns)
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        return _sparse_batch(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return _arrow_batch(data, data.column_names)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        raise TallyError(
            "not-in-memory",
            "this needs the rows in memory.\nPass frame.compute(), or a part of it.",
        )
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        return _stream_batch(data)
    if isinstance(data, Mapping):
        return _mapping_batch(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _mapping_batch({name: data[name] for name in data.dtype.names})
    if is_records(data):
        return records_batch(data, {})
    return texts_batch([data]) if isinstance(data, str) else _array_batch(_as_array(data))


def as_column(values: Any, name: str) -> Batch:
    """Labels, weights or groups as a batch of one column."""
    if isinstance(values, Batch):
        return values
    if is_instance(values, "polars", "LazyFrame"):
        if not has_fixed_order(values):
            raise unpaired_labels()
        values = values.collect()
    if is_instance(values, "pandas", "DataFrame") or is_instance(values, "polars", "DataFrame"):
        batch = as_batch(values)
    else:
        batch = _series_batch(values) or _plain_column(_as_array(values))
    if batch.width != 1:
        raise TallyError(
            "not-one-column",
            "{name} should be a 1d array, but it has {count:columns}.\n"
            "Pass one value for each row.",
            name=name,
            count=batch.width,
        )
    return batch


def texts_batch(texts: Any) -> Batch:
    """Strings, or lists of tokens, as one column of text."""
    return TextBatch(_object_column(texts), None)


def is_token_list(cell: object) -> bool:
    return isinstance(cell, SEQUENCES) and all(isinstance(token, str) for token in cell)


def is_column(values: object) -> bool:
    """Whether a mapping's value holds a cell for each row, and is not itself one cell."""
    if isinstance(values, str | int | float):
        return False
    return isinstance(values, Sized) and not isinstance(values, bytes | Mapping)


def _series_batch(values: Any) -> Batch | None:
    """One column that keeps its own dtype, if it comes from a frame library."""
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        return PandasBatch(sys.modules["pandas"].Series(values).to_frame(), None)
    if is_instance(values, "pandas", "Series") or is_instance(values, "polars", "Series"):
        return as_batch(values.to_frame())
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_batch({"": values}, None)
    return None


def _plain_column(array: np.ndarray) -> Batch:
    return ArrayBatch(array if array.ndim == 2 else array.reshape(-1, 1), None)


def _object_column(cells: Any) -> np.ndarray:
    return np.fromiter(cells, object, len(cells)).reshape(-1, 1)


def _arrow_batch(columns: object, names: list[str] | None) -> Batch:
    import pyarrow as pa

    from tallybayes.data.containers.arrow import ArrowBatch

    return ArrowBatch(pa.table(columns), names)


def _stream_batch(stream: Any) -> Batch:
    """Any other table that speaks Arrow, such as a DuckDB relation."""
    import polars as pl

    refuse_forked_polars()
    return as_batch(pl.DataFrame(stream))


def _mapping_batch(table: Mapping[Any, Any]) -> Batch:
    """Columns by name, or one row."""
    if not any(map(is_column, table.values())):
        return records_batch([table], {})
    names, columns = list(map(str, table)), list(map(_named_column, table.values()))
    for name, column in zip(names, columns, strict=True):
        if column.rows != columns[0].rows:
            raise TallyError(
                "unequal-columns",
                "columns {first:q} and {name:q} differ in length: {expected:,} and {found:,}.\n"
                "Use None for an empty cell.",
                first=names[0],
                name=name,
                expected=columns[0].rows,
                found=column.rows,
            )
    return ColumnsBatch(columns, names)


def _named_column(values: Any) -> Batch:
    if isinstance(values, Coded):
        values = np.array([*values.levels, None], object)[values.codes]
    if not is_column(values):
        values = [values]
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return _plain_column(_as_array(values))
    return _series_batch(values) or _plain_column(_object_column(values))


def _as_array(data: Any) -> np.ndarray:
    if is_instance(data, "numpy.ma", "MaskedArray"):
        empty: Any = np.nan if data.dtype.kind == "f" else None
        return np.where(data.mask, empty, data.data)
    if not isinstance(data, list | tuple):
        return np.asarray(data)
    # As objects, so that NumPy turns no number into a string beside a word.
    objects = np.array(data, object)
    types = set(map(type, objects.flat))
    if not types or not all(issubclass(kind, int | float | np.number) for kind in types):
        return objects
    numbers = np.array(data)
    is_rounded = int in types and numbers.dtype.kind == "f" and (abs(numbers) >= 2**53).any()
    loses_booleans = bool in types and len(types) > 1
    return objects if is_rounded or loses_booleans else numbers


def _array_batch(array: np.ndarray) -> Batch:
    if array.ndim == 2:
        return ArrayBatch(array, None)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        first = [cell for cell in array[:_FIRST_CELLS].tolist() if not is_missing(cell)]
        if all(isinstance(cell, str) or is_token_list(cell) for cell in first):
            return TextBatch(array.reshape(-1, 1), None)
        if isinstance(first[0], SEQUENCES):
            raise TallyError(
                "unequal-rows", "the rows differ in length.\nUse None for an empty cell."
            )
    raise TallyError(
        "not-a-table",
        "expected a table of rows and columns, but got {dimensions}-dimensional data.\n"
        "Reshape your data: write one row as [[1, 2, 3]], and one column as [[1], [2], [3]].",
        dimensions=array.ndim,
    )


def _sparse_batch(matrix: Any) -> Batch:
    from scipy.sparse import csr_array

    if matrix.ndim != 2:
        return _array_batch(np.empty((0,) * matrix.ndim))
    return SparseBatch(matrix if matrix.format == "csr" else csr_array(matrix), None)


# A mapping for each row

Records = Sequence[Mapping[Any, Any]]


def is_records(table: object) -> bool:
    """Whether a table is a list with a mapping for each row."""
    if not (isinstance(table, list | tuple) and table and isinstance(table[0], Mapping)):
        return False
    if not all(issubclass(kind, Mapping) for kind in set(map(type, table))):
        raise TallyError(
            "mixed-rows",
            "the first row is a mapping, but some others are not.\n"
            "Give every row as a mapping from column to cell.",
        )
    return True


def records_batch(rows: Records, absent: Mapping[str, AbsentValue]) -> Batch:
    """A column for each key. A row that lacks one gets its value in `absent`, or an empty cell."""
    keys = dict.fromkeys(key for row in rows for key in row)
    given = dict.fromkeys(map(str, keys))
    lacking = [name for name in absent if name not in given]
    # "Age" may stand for the column "age". But as words in a text, "Free" is not "free".
    unknown = [name for name in given if name not in absent]
    respelled = match_names([name for name in lacking if absent[name] is None], unknown)
    names = [*given, *(name for name in lacking if name not in respelled)]
    position_of_name = {name: position for position, name in enumerate(names)}
    position_of_key = {key: position_of_name[str(key)] for key in keys}
    blank_row = [absent.get(name) for name in names]
    cells = np.empty((len(rows), len(names)), object)
    for index, row in enumerate(rows):
        values = blank_row.copy()
        for key, value in row.items():
            values[position_of_key[key]] = value
        cells[index] = np.fromiter(values, object, len(values))
    return ArrayBatch(cells, names)


def absent_values(rows: Records, kinds: Kinds) -> dict[str, AbsentValue]:
    """What an absent key means in each column of training rows; nothing if no key is absent.

    Rows may list only what they have, as {"free": True} or Counter(words) does. An absent key
    then means False or 0. Otherwise it is an empty cell.

    >>> absent_values([{"free": True, "age": 30}, {"hello": True}], None)
    {'free': False, 'age': None, 'hello': False}
    """
    names = list(dict.fromkeys(map(str, dict.fromkeys(key for row in rows for key in row))))
    if all(len(row) == len(names) for row in rows):
        return {}
    given, are_counters = kinds_by_column(kinds, names), isinstance(rows[0], Counter)
    not_flags = {str(key) for row in rows for key, value in row.items() if value is not True}

    def absent_value(name: str) -> AbsentValue:
        if name not in not_flags:
            return False
        return 0 if are_counters or given.get(name) in COUNT_KINDS else None

    return {name: absent_value(name) for name in names}


# Labels, weights and groups: given as values or as a column's name, and kept with their rows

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
