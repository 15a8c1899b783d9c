"""What every export starts from: the model's evidence as plain forms, in few numbers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError
from tallybayes.model.model import Model
from tallybayes.terms.forms import (
    Axis,
    Bins,
    Categories,
    Curve,
    Density,
    LookupTable,
    Reading,
    SparseTable,
)

Item = TypeVar("Item")
# What an axis reads: a column, and the quantity of it that is binned, or None for its categories.
Input = tuple[str, Reading | None]

# A table of no more axes than this is written as it is. It is small, and the ties of a textbook
# example then fall as they do in Python.
_MOST_UNTOUCHED_AXES = 2
# Rounding a thousand tables to this many decimals moves a score by less than 1e-9.
_DECIMALS = 12
# The slices of a yes-or-no split: its two answers, and their average for an unknown answer.
_SPLIT_SLICES = 3


class ExportableForms:
    """A model's forms, sorted by their kind.

    A form that says the same of every class is left out, as it cannot change a probability.
    """

    def __init__(self, model: Model) -> None:
        _check_columns(model)
        self.tables: list[LookupTable] = []
        self.sparse_tables: list[SparseTable] = []
        self.curves: list[Curve] = []
        self.densities: list[Density] = []
        for form in model.forms:
            if isinstance(form, LookupTable) and form.evidence.any():
                self.tables.append(form)
            elif isinstance(form, SparseTable) and form.evidence.any():
                self.sparse_tables.append(form)
            elif isinstance(form, Curve) and (form.shape != "gaussian" or form.scale.all()):
                self.curves.append(form)
            elif isinstance(form, Density) and form.weight:
                self.densities.append(form)
        # The columns that are read as counts, in which the model refuses a negative number.
        self.count_columns = {curve.column for curve in self.curves if curve.shape != "gaussian"}

    @cached_property
    def finest_axes(self) -> dict[Input, Axis]:
        """For each input, an axis with every edge or value that any of the tables has."""
        axes = defaultdict(list)
        for table in self.tables + self.sparse_tables:
            for axis in _axes_of(table):
                axes[input_of(axis)].append(axis)
        return {key: _finest(alike) for key, alike in axes.items()}

    def own_cells(self, axis: Axis) -> np.ndarray:
        """The axis's cell for each cell of its input's finest axis."""
        finest = self.finest_axes[input_of(axis)]
        if isinstance(axis, Bins):
            assert isinstance(finest, Bins)
            return np.append(np.searchsorted(axis.edges, [*finest.edges, np.inf]), axis.size - 1)
        assert isinstance(finest, Categories)
        cell_of = dict(zip(axis.values, axis.cells.tolist(), strict=True))
        cells = [cell_of.get(value, axis.other) for value in finest.values]
        return np.array([*cells, axis.other, axis.size - 1])

    def single_evidence(self) -> dict[Input, np.ndarray]:
        """By input, the sum of the tables that read it alone: its finest cells by classes."""
        sums: dict[Input, np.ndarray] = {}
        for table in self.tables:
            if len(table.axes) == 1:
                key, cells = input_of(table.axes[0]), self.own_cells(table.axes[0])
                sums[key] = sums.get(key, 0) + table.evidence[cells]
        return sums


def _check_columns(model: Model) -> None:
    """Evidence from a text, a vector or a sparse matrix is refused."""
    read = {name for form in model.forms for name in form.columns}
    columns = [column for column in model.schema.columns if column.name in read]
    if vectors := [column.name for column in columns if column.type == "vector"]:
        raise TallyError(
            "export-vector",
            "an export takes one value from each cell, and this model reads {names:list} as "
            "vectors.\nTrain on a table with a column for each number.",
            names=vectors,
        )
    if model.schema.columns[0].type == "counts":
        raise TallyError(
            "export-matrix",
            "a model of a sparse matrix cannot be exported.\n"
            "Train on a table with a column for each number.",
        )
    if texts := [column.name for column in columns if column.type == "text"]:
        raise TallyError(
            "export-text",
            "an export cannot split text into words, and this model reads {names:list} as text.\n"
            "Train without it, or give it the kind categorical with {option}.",
            names=texts,
            option=Option("--kind", "kinds"),
        )


def _axes_of(table: LookupTable | SparseTable) -> list[Axis]:
    """The other kind of axis reads a text, which has been refused."""
    return cast(list[Axis], table.axes)


def input_of(axis: Axis) -> Input:
    return axis.column, axis.quantity if isinstance(axis, Bins) else None


def _finest(axes: list[Axis]) -> Axis:
    if bins := [axis for axis in axes if isinstance(axis, Bins)]:
        edges = sorted({edge for axis in bins for edge in axis.edges})
        special = sorted({code for axis in bins for code in axis.special})
        return replace(bins[0], edges=edges, special=special)
    values = (value for axis in axes if isinstance(axis, Categories) for value in axis.values)
    return Categories.each_apart(axes[0].column, list(dict.fromkeys(values)))


def typed_labels(classes: list[Level]) -> list[Level]:
    """The labels, all of one type as a column needs. Mixed labels become text."""
    types = set(map(type, classes))
    if len(types) == 1:
        return classes
    return [float(label) if types <= {int, float} else str(label) for label in classes]


def groups(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass
class FlatTable:
    """A look-up table of any kind as a list of evidence.

    A row's place in the list is the sum, over the axes, of the offsets of its cells.
    """

    axes: list[Axis]
    offsets: list[np.ndarray]
    # Places by classes.
    evidence: np.ndarray
    # A sparse table lists only these sums, in rising order. Its last place is for any other sum.
    keys: np.ndarray | None = None
    # For a table of yes-or-no splits, the share of each axis's second answer in its average:
    #     evidence[2] = evidence[0] + share * (evidence[1] - evidence[0])
    # Six such axes have 729 places, of which an export need hold only the 64 that are `answered`.
    shares: np.ndarray | None = None

    @classmethod
    def of(cls, table: LookupTable | SparseTable) -> "FlatTable":
        """In a table of many axes, the cells that have the same evidence share one slice."""
        axes, evidence, shares = _axes_of(table), table.evidence, None
        slices = [np.arange(axis.size) for axis in axes]
        if isinstance(table, SparseTable):
            offsets = [own * factor for own, factor in zip(slices, table.factors, strict=True)]
            return cls(axes, offsets, np.pad(_shortened(evidence), [(0, 1), (0, 0)]), table.keys)
        if len(axes) > _MOST_UNTOUCHED_AXES and np.isfinite(evidence).all():
            for dimension in range(len(axes)):
                contents = [piece.tobytes() for piece in np.moveaxis(evidence, dimension, 0)]
                slice_of = {content: index for index, content in enumerate(dict.fromkeys(contents))}
                slices[dimension] = np.array([slice_of[content] for content in contents])
                firsts = np.unique(slices[dimension], return_index=True)[1]
                evidence = evidence.take(firsts, dimension)
            evidence, shares = _as_splits(_shortened(evidence))
        *sizes, classes = evidence.shape
        offsets = [own * math.prod(sizes[index + 1 :]) for index, own in enumerate(slices)]
        return cls(axes, offsets, evidence.reshape(-1, classes), shares=shares)

    @property
    def answered(self) -> np.ndarray:
        """Of a table of splits: the two answers of each axis, by classes."""
        whole = self.evidence.reshape(*[_SPLIT_SLICES] * len(self.axes), -1)
        return whole[(slice(2),) * len(self.axes)]


def _shortened(evidence: np.ndarray) -> np.ndarray:
    """Adding one number to every class changes no probability, so the first class can be zero."""
    return np.round(evidence - evidence[..., :1], _DECIMALS)


def _as_splits(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """With three slices on each axis, and their shares; or else as it is, and None."""
    sizes = evidence.shape[:-1]
    if max(sizes) > _SPLIT_SLICES:
        return evidence, None
    # An axis with fewer slices repeats its last.
    whole = evidence[np.ix_(*(np.arange(_SPLIT_SLICES).clip(max=size - 1) for size in sizes))]
    shares = np.zeros(len(sizes))
    for dimension in range(len(sizes)):
        first, second, third = np.moveaxis(whole, dimension, 0)
        rise, third_rise = second - first, third - first
        shares[dimension] = (rise * third_rise).sum() / ((rise * rise).sum() or 1)
        # Each of the three has been rounded.
        if np.abs(third_rise - shares[dimension] * rise).max() > 3 * 10.0**-_DECIMALS:
            return evidence, None
    return whole, shares
