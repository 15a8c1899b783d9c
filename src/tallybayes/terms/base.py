"""What every kind of term provides.

A term holds tallies of some columns, and gives evidence for each class from them. One object holds
all the columns of its kind, so that one kernel call serves them all.

Its fields are its settings and tallies, and are what a model file stores. The last axis of every
tally is the class. Tables of logs are derived on first use, and may be cached, because a term is
never changed: each method that learns returns a new one.

To add a kind of term, subclass `Term` with a `tag` of its own, and add it to the registry.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.kernels.tallies import regroup
from tallybayes.terms.forms import Form

# The columns that one part of the evidence reads: one column, or those of an interaction.
Columns = tuple[str, ...]


class Words(NamedTuple):
    """The words that counted: entry i is the word numbered `ids[i]`, in row `rows[i]`."""

    # In rising order.
    rows: np.ndarray
    ids: np.ndarray
    # Entries by classes.
    evidence: np.ndarray
    # Turns such numbers into text. Reasons show few words, so the rest are never spelled.
    names: Callable[[np.ndarray], list[str]]


class Tallies(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """Settings, and tallies that add up across the parts of a table."""

    # The fields that have a class axis: arrays, or structs with these same two methods.
    by_class: ClassVar[tuple[str, ...]] = ()

    def merged(self, other: Self) -> Self:
        """The tallies of both, which have the same columns and classes, with our settings."""
        sums = {}
        for name in self.by_class:
            ours, theirs = getattr(self, name), getattr(other, name)
            sums[name] = ours.merged(theirs) if isinstance(ours, Tallies) else ours + theirs
        return replace(self, **sums)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        """With class k moved to `into[k]`. Classes may join, and new ones start empty."""
        moved = {name: regroup(getattr(self, name), into, classes) for name in self.by_class}
        return replace(self, **moved)


class Term(Tallies, tag_field="term"):
    """Tallies of some columns, and the evidence that they give for each class, in nats."""

    columns: list[str]

    # What it reads.

    def parts(self) -> list[Columns]:
        """The columns of each part into which `split` divides the evidence. Parts may repeat.

        A part of several columns is an interaction. A term that has any describes all its evidence
        as look-up tables.
        """
        return [(name,) for name in self.columns]

    def width(self) -> int:
        """The number of columns read, which differs for a term that reads a sparse matrix."""
        return len(self.columns)

    def kind(self, name: str) -> str:
        """What the user is told that one of `columns` is treated as, unless its type says it."""
        return ""

    def categories(self) -> dict[str, list[Level]]:
        """The known values of each column that is read as categories."""
        return {}

    def unfilled(self) -> list[str]:
        """The columns that have had no value, and can still be given to another term."""
        return []

    # Learning. Each part of a table is tallied alone, the tallies are regrouped to the same classes
    # and merged, and the total is tidied. An update merges the model's term in the same way.

    def tally(self, rows: Rows) -> Self:
        """A term with the same settings that has seen only these rows."""
        raise NotImplementedError

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        """In an order that does not depend on the rows', with notes for the user.

        In the `folded` columns, spellings of one value are merged.
        """
        return self, []

    def check(self, classes: int) -> None:
        """Raise ValueError unless the fields, which came from a file, are safe for the kernels."""
        raise NotImplementedError

    # Evidence. `forms` defines it, and `add` and `split` compute the same sums quickly.
    # A batch is bound to the model's columns, and has at least one row.

    def forms(self) -> list[Form]:
        """The evidence, described in plain forms that add up to it."""
        raise NotImplementedError

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        """Add the evidence to rows by classes. Returns the number of unseen values by column."""
        raise NotImplementedError

    def split(self, batch: Batch) -> np.ndarray:
        """The same evidence as rows by parts by classes."""
        raise NotImplementedError

    def support(self, batch: Batch) -> np.ndarray:
        """Rows by parts: the number of training rows behind each piece of evidence."""
        raise NotImplementedError

    def words(self, batch: Batch) -> Words | None:
        """For a term that reads one text, the words that make up its evidence."""
        return None


def pooling_notes(column: str, pooled: float, total: float) -> list[Message]:
    """For a text or a matrix, if some of its `total` counts were `pooled`."""
    note = Message(
        "pooled-words",
        "To bound memory, the rarest words or features in column {column:q} were pooled, and give "
        "no evidence. They are {share:.1%} of all its counts.",
        column=column,
        share=pooled / (total or 1),
    )
    return [note] if pooled else []
