"""What every export starts from: the model's evidence as plain forms, in few numbers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
    Form,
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
SPLIT_SLICES = 3


class ExportableForms:
    """The forms of a model that has no text, sorted by their kind.

    A form that says the same of every class is left out, as it cannot change a probability.
    """

    def __init__(self, forms: Iterable[Form]) -> None:
        self.tables: list[LookupTable] = []
        self.sparse_tables: list[SparseTable] = []
        self.curves: list[Curve] = []
        self.densities: list[Density] = []
        for form in forms:
            if isinstance(form, LookupTable) and form.evidence.any():
                self.tables.append(form)
            elif isinstance(form, SparseTable) and form.evidence.any():
                self.sparse_tables.append(form)
            elif isinstance(form, Curve) and (form.shape != "gaussian" or form.scale.all()):
                self.curves.append(form)
            elif isinstance(form, Density) and form.weight:
                self.densities.append(form)

    @cached_property
    def finest_axes(self) -> dict[Input, Axis]:
        """For each input, an axis with every edge or value that any of the tables has."""
        axes = defaultdict(list)
        for own in [*(table.axes for table in self.tables), *map(axes_of, self.sparse_tables)]:
            for axis in own:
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

    def single_tables(self) -> dict[Input, list[LookupTable]]:
        """The tables of one axis, by the input that they read."""
        by_input = defaultdict(list)
        for table in self.tables:
            if len(table.axes) == 1:
                by_input[input_of(table.axes[0])].append(table)
        return by_input

    def summed_evidence(self, tables: list[LookupTable]) -> np.ndarray:
        """Cells of the finest axis by classes, from one input's `single_tables`."""
        return np.sum([table.evidence[self.own_cells(table.axes[0])] for table in tables], 0)

    def count_columns(self) -> set[str]:
        """The columns that are read as counts, in which the model refuses a negative number."""
        return {curve.column for curve in self.curves if curve.shape != "gaussian"}

    def density_families(self) -> list[list[Density]]:
        """The densities, grouped with those that fill in empty numbers in the same way."""
        families: dict[object, list[Density]] = {}
        for density in self.densities:
            arrays = density.means, density.partners, density.pulls, density.projection
            contents = [array.tobytes() for array in arrays if array is not None]
            key = repr(density.numbers), density.refinement, *contents
            families.setdefault(key, []).append(density)
        return list(families.values())


def exportable_forms(model: Model) -> ExportableForms:
    """The model's forms. Evidence from a text, a vector or a sparse matrix is refused."""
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
    return ExportableForms(model.forms)


def axes_of(table: SparseTable) -> list[Axis]:
    """Its other kind of axis reads a text, which has been refused."""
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


def shortened_evidence(evidence: np.ndarray) -> np.ndarray:
    """Adding one number to every class changes no probability, so the first class can be zero."""
    return np.round(evidence - evidence[..., :1], _DECIMALS)


def sparse_rows(table: SparseTable) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of evidence, and the row of each key and then of any unlisted key."""
    evidence = np.pad(shortened_evidence(table.evidence), [(0, 1), (0, 0)])
    distinct, rows = np.unique(evidence, axis=0, return_inverse=True)
    return distinct, rows.ravel()


@dataclass
class CompactTable:
    """A table in which the cells of an axis that have the same evidence share one slice."""

    axes: list[Axis]
    # For each axis, the slice of each of its cells.
    slices: list[np.ndarray]
    # Slices of each axis, by classes.
    evidence: np.ndarray

    @classmethod
    def of(cls, table: LookupTable) -> "CompactTable":
        evidence = table.evidence
        if len(table.axes) <= _MOST_UNTOUCHED_AXES or not np.isfinite(evidence).all():
            return cls(table.axes, [np.arange(axis.size) for axis in table.axes], evidence)
        slices = []
        for dimension in range(len(table.axes)):
            contents = [piece.tobytes() for piece in np.moveaxis(evidence, dimension, 0)]
            slice_of = {content: index for index, content in enumerate(dict.fromkeys(contents))}
            slices.append(np.array([slice_of[content] for content in contents]))
            evidence = evidence.take(np.unique(slices[-1], return_index=True)[1], dimension)
        return cls(table.axes, slices, shortened_evidence(evidence))

    @property
    def rows(self) -> np.ndarray:
        """The flattened table: places by classes."""
        return self.evidence.reshape(-1, self.evidence.shape[-1])

    def offsets(self, shape: tuple[int, ...] | None = None) -> list[np.ndarray]:
        """For each axis, what each of its cells adds to a row's place in the flattened table."""
        sizes = shape or self.evidence.shape[:-1]
        return [own * math.prod(sizes[index + 1 :]) for index, own in enumerate(self.slices)]

    @cached_property
    def shares(self) -> np.ndarray | None:
        """For a table of yes-or-no splits, the share of each axis's second slice in its third.

        A boosted interaction gives an empty value a fixed average of a split's two answers:

            evidence[2] = evidence[0] + share * (evidence[1] - evidence[0])

        Six such axes have 729 places, of which an export need hold only the 64 in `answered`.
        The shares are None for any other table.
        """
        evidence = self.evidence
        is_small = len(self.axes) <= _MOST_UNTOUCHED_AXES
        if is_small or max(evidence.shape[:-1]) > SPLIT_SLICES or not np.isfinite(evidence).all():
            return None
        shares = np.zeros(len(self.axes))
        for dimension in np.flatnonzero(np.array(evidence.shape[:-1]) == SPLIT_SLICES):
            first, second, third = np.moveaxis(evidence, dimension, 0)
            rise, third_rise = second - first, third - first
            shares[dimension] = (rise * third_rise).sum() / ((rise * rise).sum() or 1)
            # Each of the three has been rounded.
            if np.abs(third_rise - shares[dimension] * rise).max() > 3 * 10.0**-_DECIMALS:
                return None
        return shares

    @property
    def answered(self) -> np.ndarray:
        """The first two slices of every axis. An axis that has only one gives it twice."""
        return self.evidence[np.ix_(*([0, min(size - 1, 1)] for size in self.evidence.shape[:-1]))]
