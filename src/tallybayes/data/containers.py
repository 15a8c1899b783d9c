"""The door through which every table in memory comes in: any container becomes a batch."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch, Binding, MatrixBatch, SparseBatch
from tallybayes.data.lazy import has_fixed_order, unpaired_labels
from tallybayes.data.schema import COUNT_KINDS, AbsentValue, Column, Kinds
from tallybayes.data.series import (
    CodedSeries,
    PandasSeries,
    Series,
    Stored,
    TextSeries,
    arrow_strings,
)
from tallybayes.data.spelling import kinds_by_column, match_names
from tallybayes.data.values import SEQUENCES, Coded, code_objects, is_missing, recoded
from tallybayes.errors import TallyError

# A flat list is judged to be texts by this many of its first cells.
_FIRST_CELLS = 100
_PANDAS_ARRAY = ("pandas.api.extensions", "ExtensionArray")
_ARROW_ARRAY = ("pyarrow", "Array", "ChunkedArray")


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
        return _pandas_batch(data)
    if is_instance(data, "polars", "DataFrame"):
        from tallybayes.data.polars_series import polars_series

        return Batch.of(list(map(polars_series, data.get_columns())), data.columns, data.height)
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        return SparseBatch(data.tocsr()) if data.ndim == 2 else _array_batch(np.empty(0))
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        table = sys.modules["pyarrow"].table(data)
        return Batch.of(list(map(_arrow_series, table.columns)), table.column_names, len(table))
    if is_instance(data, "dask.dataframe", "DataFrame"):
        raise TallyError(
            "not-in-memory",
            "this needs the rows in memory.\nPass frame.compute(), or a part of it.",
        )
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2:
        import polars as pl

        from tallybayes.data.polars_series import refuse_forked_polars

        refuse_forked_polars()
        return as_batch(pl.DataFrame(data))  # any other table that speaks Arrow, such as DuckDB's
    if isinstance(data, Mapping):
        return _mapping_batch(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _mapping_batch({name: data[name] for name in data.dtype.names})
    if is_records(data):
        return records_batch(data, {})
    return texts_batch([data]) if isinstance(data, str) else _array_batch(_as_array(data))


def texts_batch(texts: Any) -> Batch:
    """Strings, or lists of tokens, as one column of text."""
    return Batch.of([TextSeries(np.fromiter(texts, object))], None)


def is_token_list(cell: object) -> bool:
    return isinstance(cell, SEQUENCES) and all(isinstance(token, str) for token in cell)


def is_column(values: object) -> bool:
    """Whether a mapping's value holds a cell for each row, and is not itself one cell."""
    if isinstance(values, str | int | float):
        return False
    return isinstance(values, Sized) and not isinstance(values, bytes | Mapping)


def _pandas_batch(frame: Any) -> Batch:
    keys = frame.columns
    arrow = arrow_strings(getattr(keys, "_data", None))
    names = list(map(str, keys.tolist() if arrow is None else arrow.to_pylist()))
    # For one row, making a pandas Series of each column would take longer than scoring the row.
    with suppress(AttributeError):  # The blocks are private to pandas.
        manager = frame._mgr
        blocks = [block.values for block in manager.blocks]
        if len(blocks) == 1 and _holds_numbers(blocks[0]):
            return MatrixBatch(blocks[0].T, names)
        places = zip(manager.blknos.tolist(), manager.blklocs.tolist(), strict=True)
        arrays = [blocks[at][row] if blocks[at].ndim == 2 else blocks[at] for at, row in places]
        columns = [array if _holds_numbers(array) else PandasSeries(array) for array in arrays]
        return Batch.of(columns, names, len(frame))
    return Batch.of([_as_series(column) for _, column in frame.items()], names, len(frame))


def _holds_numbers(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "iufb"


def _arrow_series(cells: Any) -> Stored:
    """Arrow's cells become NumPy's or codes, so that they need neither pandas nor polars."""
    pa, dtype = sys.modules["pyarrow"], cells.type
    is_category = pa.types.is_dictionary(dtype)
    is_strings = dtype in (pa.string(), pa.large_string(), pa.string_view())
    # A service's one row is read sooner as objects.
    if (is_category or is_strings) and len(cells) > 1:
        encoded = cells.dictionary_encode().combine_chunks()
        # The dictionary may hold NaN, which is an empty cell.
        code_of_entry, levels = code_objects(encoded.dictionary.to_pylist())
        entries = np.nan_to_num(encoded.indices.to_numpy(zero_copy_only=False), nan=-1)
        codes = recoded(entries.astype(np.int32), code_of_entry)
        order = levels if getattr(dtype, "ordered", False) else None
        return CodedSeries(codes, levels, "category" if is_category else None, order)
    if pa.types.is_primitive(dtype) and not (pa.types.is_integer(dtype) and cells.null_count):
        return cells.to_numpy()
    return np.fromiter(cells.to_pylist(), object)


def _as_series(values: Any) -> Stored:
    """One column. That of a frame library keeps its own dtype."""
    if is_instance(values, *_PANDAS_ARRAY):
        values = sys.modules["pandas"].Series(values)
    if is_instance(values, "pandas", "Series"):
        return values.values if _holds_numbers(values.values) else PandasSeries(values.array)
    if is_instance(values, "polars", "Series"):
        return as_batch(values.to_frame()).series_at(0)
    if is_instance(values, *_ARROW_ARRAY):
        return _arrow_series(sys.modules["pyarrow"].chunked_array(values))
    if isinstance(values, Coded):
        return CodedSeries(*values)
    if isinstance(values, np.ndarray):
        return _as_array(values) if values.ndim == 1 else Series(values)
    return np.fromiter(values if is_column(values) else [values], object)


def _mapping_batch(table: Mapping[Any, Any]) -> Batch:
    """Columns by name, or one row."""
    if not any(map(is_column, table.values())):
        return records_batch([table], {})
    names, columns = list(map(str, table)), list(map(_as_series, table.values()))
    for name, column in zip(names, columns, strict=True):
        if len(column) != len(columns[0]):
            raise TallyError(
                "unequal-columns",
                "columns {first:q} and {name:q} differ in length: {expected:,} and {found:,}.\n"
                "Use None for an empty cell.",
                first=names[0],
                name=name,
                expected=len(columns[0]),
                found=len(column),
            )
    return Batch.of(columns, names)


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
    if array.ndim == 2 and _holds_numbers(array):
        return MatrixBatch(array)
    if array.ndim == 2:
        return Batch.of(list(array.T), None, len(array))
    if array.ndim == 1 and array.dtype.kind in "OUT":
        first = [cell for cell in array[:_FIRST_CELLS].tolist() if not is_missing(cell)]
        if all(isinstance(cell, str) or is_token_list(cell) for cell in first):
            return Batch.of([TextSeries(array)], None)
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


def _keys_of(rows: Records) -> dict[str, None]:
    return dict.fromkeys(map(str, dict.fromkeys(key for row in rows for key in row)))


def records_batch(rows: Records, absent: Mapping[str, AbsentValue]) -> Batch:
    """A column for each key. A row that lacks one gets its value in `absent`, or an empty cell."""
    given = _keys_of(rows)
    lacking = [name for name in absent if name not in given]
    # "Age" may stand for the column "age". But as words in a text, "Free" is not "free".
    unknown = [name for name in given if name not in absent]
    respelled = match_names([name for name in lacking if absent[name] is None], unknown)
    names = [*given, *(name for name in lacking if name not in respelled)]
    position_of = {name: position for position, name in enumerate(names)}
    cells = np.empty((len(rows), len(names)), object)
    cells[:] = [absent.get(name) for name in names]
    for own_cells, row in zip(cells, rows, strict=True):
        for key, value in row.items():
            own_cells[position_of[str(key)]] = value
    return Batch.of(list(cells.T), names, len(rows))


def absent_values(rows: Records, kinds: Kinds) -> dict[str, AbsentValue]:
    """What an absent key means in each column of training rows; nothing if no key is absent.

    Rows may list only what they have, as {"free": True} or Counter(words) does. An absent key
    then means False or 0. Otherwise it is an empty cell.

    >>> absent_values([{"free": True, "age": 30}, {"hello": True}], None)
    {'free': False, 'age': None, 'hello': False}
    """
    names = list(_keys_of(rows))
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
            columns.append(_as_column(given, parameter, rows) if are_values else given)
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


def _as_column(values: Any, name: str, rows: int) -> Batch:
    """Labels, weights or groups as a batch of one column."""
    if is_instance(values, "polars", "LazyFrame"):
        if not has_fixed_order(values):
            raise unpaired_labels()
        values = values.collect()
    if isinstance(values, Batch):
        batch = values
    elif any(
        is_instance(values, library, "Series", "DataFrame") for library in ("pandas", "polars")
    ):
        batch = as_batch(values if len(values.shape) == 2 else values.to_frame())
    elif is_instance(values, *_ARROW_ARRAY) or is_instance(values, *_PANDAS_ARRAY):
        batch = Batch.of([_as_series(values)], None)
    else:
        array = _as_array(values)
        batch = _array_batch(array if array.ndim == 2 else array.reshape(-1, 1))
    if batch.width != 1:
        raise TallyError(
            "not-one-column",
            "{name} should be a 1d array, but it has {count:columns}.\n"
            "Pass one value for each row.",
            name=name,
            count=batch.width,
        )
    if batch.rows != rows:
        raise TallyError(
            "unequal-lengths",
            "there are {rows:rows} but {count:values} in {parameter}.\nPass one for each row.",
            rows=rows,
            count=batch.rows,
            parameter=name,
        )
    return batch.bound(Binding([Column(name, "category")]))
