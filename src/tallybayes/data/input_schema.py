"""How a model finds its columns in a table, and how it reads their cells."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from tallybayes.data.batch import COUNTS, Batch, Binding, SparseBatch
from tallybayes.data.containers import (
    as_batch,
    is_column,
    is_instance,
    is_records,
    is_token_list,
    records_batch,
    texts_batch,
)
from tallybayes.data.lazy import require_fixed_order
from tallybayes.data.schema import AbsentValue, Column
from tallybayes.data.spelling import match_names, refuse_repeated_names
from tallybayes.data.values import is_number
from tallybayes.errors import TallyError, translatable

_LACKS_ONE = translatable(
    "the rows lack the column {names:list}, which the model needs.\n"
    "Add what is absent; empty cells count as unknown."
)
_LACKS_SEVERAL = translatable(
    "the rows lack columns {names:list}, which the model needs.\n"
    "Add what is absent; empty cells count as unknown."
)


class InputSchema(msgspec.Struct, dict=True, forbid_unknown_fields=True):
    """All that a reader needs to give later rows the form of the training rows."""

    # All the input columns, in order.
    columns: list[Column]
    target: Column
    # False for an array, whose columns are known by position.
    named: bool
    # The kinds that the user gave, and why any column was left out.
    kinds: dict[str, str] = {}
    left_out: dict[str, str] = {}
    # If it was trained from files: all their columns in order, and the one that held weights.
    header: list[str] = []
    weight: str | None = None
    # How the training file was saved.
    separator: str | None = None
    quotes: bool = True
    # The columns whose type is still open, as they have had neither a value nor a kind.
    unfilled: list[str] = []
    # If it was trained on mappings that lacked some keys: what an absent key stands for.
    absent: dict[str, AbsentValue] = {}

    @cached_property
    def used(self) -> list[str]:
        """The columns that rows must have."""
        return [column.name for column in self.columns if column.name not in self.left_out]

    @cached_property
    def binding(self) -> Binding:
        return Binding(self.columns)

    @property
    def file_columns(self) -> list[Column]:
        """The rules by which to read the used columns from a file."""
        if self.columns[0].type == "counts":
            raise TallyError(
                "matrix-model",
                "this model was trained on a sparse matrix, so it cannot read a table.\n"
                "Use it from Python, with a matrix of the same columns.",
            )
        return [self.binding.columns[name] for name in self.used]

    @property
    def layouts(self) -> list[list[str]]:
        """What the columns of a file with no header may be, likeliest first."""
        unlabelled = [name for name in self.header if name != self.target.name]
        unweighted = [name for name in unlabelled if name != self.weight]
        return [self.header, unlabelled, unweighted, self.binding.names, self.used]

    def read(self, table: Any) -> Batch:
        """Any table in memory, or a polars LazyFrame, as a batch that is bound to these columns."""
        return self.bind(self.as_batch(table))

    def as_batch(self, table: Any) -> Batch:
        """A table as a batch. Where its form could mean two things, the columns here decide."""
        if hasattr(table, "__array__"):  # Frames and arrays leave no doubt.
            return as_batch(table)
        # A sparse matrix may be a mapping too, from its cells' places.
        if isinstance(table, Mapping) and not hasattr(table, "nnz") and self._is_one_row(table):
            table = [table]
        if is_records(table):
            return records_batch(table, self.absent)
        if isinstance(table, list | tuple) and self._are_token_lists(table):
            return texts_batch(table)
        if is_instance(table, "polars", "LazyFrame"):
            require_fixed_order(table)
            table = table.collect()
        return as_batch(table)

    def bind(self, batch: Batch) -> Batch:
        """Find the columns in a batch. A model's scoring methods take bound batches."""
        if self.used == [COUNTS] and not self.named:
            return SparseBatch(batch.counts(), batch.names).bound(self.binding)
        if batch.names == self.binding.names:
            return batch.bound(self.binding)
        if batch.names is not None and (self.named or set(self.used) <= set(batch.names)):
            return batch.bound(self._by_name(batch.names))
        return batch.bound(self._by_position(batch))

    def _is_one_row(self, table: Mapping[Any, Any]) -> bool:
        """A row has some single cells. Its lists can only be vectors, tokens, or unused."""
        columns = self.binding.columns
        types = {name: columns[name].type for name in map(str, table) if name in columns}
        several = [
            str(name)
            for name, value in table.items()
            if is_column(value) and not (types.get(name) == "vector" and _is_one_vector(value))
        ]
        if table and len(several) == len(table):
            return False
        return all(types.get(name, "text") == "text" for name in several)

    def _are_token_lists(self, rows: list[Any] | tuple[Any, ...]) -> bool:
        """[["a b"]] is a row of one cell, unless the model was trained on lists of tokens."""
        column = self.columns[0]
        if len(self.columns) > 1 or column.type != "text" or not all(map(is_token_list, rows)):
            return False
        return column.tokens or any(len(row) != 1 for row in rows)

    def _by_position(self, batch: Batch) -> Binding:
        if batch.width == len(self.columns):
            return self.binding
        if batch.is_texts and len(self.used) == 1:
            return Binding(self.file_columns)
        raise TallyError(
            "wrong-width",
            "the rows have {found:columns}, but the model was trained on {expected:,}.\n"
            "Pass these, in order: {names:list}.",
            found=batch.width,
            expected=len(self.columns),
            names=self.binding.names,
        )

    def _by_name(self, names: list[str]) -> Binding:
        # A service gives the same names in every call, so the last answer is kept.
        last: tuple[list[str], Binding] | None = self.__dict__.get("_last_binding")
        if last and last[0] == names:
            return last[1]
        # Columns that were left out take part, so that none is taken for a similar, used one.
        pairs = match_names([*self.used, *self.left_out], names)
        if lacking := [name for name in self.used if name not in pairs]:
            template = _LACKS_ONE if len(lacking) == 1 else _LACKS_SEVERAL
            raise TallyError("lacking-columns", template, names=lacking)
        found = {pairs[name] for name in self.used}
        refuse_repeated_names([name for name in names if name in found])
        position_of = {name: position for position, name in enumerate(names)}
        columns = [self.binding.columns[name] for name in self.used]
        binding = Binding(columns, [position_of[pairs[name]] for name in self.used])
        self.__dict__["_last_binding"] = names, binding
        return binding


def _is_one_vector(value: Any) -> bool:
    """Whether it holds numbers alone. A column of vectors may hold NaN, but for an empty cell."""
    return all(map(is_number, value)) and any(number == number for number in value)
