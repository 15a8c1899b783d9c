"""How a model finds its columns in a table, and how it reads their cells."""

from functools import cached_property

import msgspec

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.frames import as_batch
from tallybayes.data.schema import Column
from tallybayes.errors import TallyError


class InputSchema(msgspec.Struct, dict=True, forbid_unknown_fields=True):
    """All that a reader needs to give later rows the form of the training rows."""

    # All the input columns, in order; those of an array are known by position, not by name.
    columns: list[Column]
    target: Column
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
    has_header: bool = True
    # The columns whose type is still open, as they have had neither a value nor a kind.
    unfilled: list[str] = []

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

    def read(self, table: object) -> Batch:
        """Any table in memory as a batch that is bound to these columns."""
        return self.bind(as_batch(table))

    def bind(self, batch: Batch) -> Batch:
        """Find the columns in a batch. A model's scoring methods take bound batches."""
        return batch.bound(self.binding.matched(batch, self.used, self.named))
