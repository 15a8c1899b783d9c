"""The graph's inputs, and the numbers and cells that the model's forms read from them."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.parsing import marked_values
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError
from tallybayes.export.cells import meanings, read_calendar, stored_doubles, stored_spellings
from tallybayes.export.exportable import ExportableForms, Input
from tallybayes.export.onnx.graph import Graph, Tensor, stacked, where
from tallybayes.terms.forms import Bins, Categories, Curve, Gap, Standardised

_MEANING = {
    "number": "A number, or NaN if empty.",
    "date": "Days since 1970-01-01 in UTC, with the time as a fraction, or NaN if empty.",
    "time": "The time since midnight as a fraction of a day, or NaN if empty.",
    "category": 'A category, or "" if empty.',
}
_MATRIX_MEANING = "The columns that the metadata lists under this name."


class GraphInputs:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(
        self, schema: InputSchema, forms: ExportableForms, graph: Graph, matrix: bool
    ) -> None:
        self.graph, self.forms, self._matrix = graph, forms, matrix
        used = [schema.binding.columns[name] for name in schema.used]
        self._columns = {column.name: column for column in used if column.type in _MEANING}
        self.numeric = [column.name for column in used if column.type in NUMERIC_TYPES]
        self.categorical = [column.name for column in used if column.type == "category"]
        self.declared = {own.name: own for own in self._declare()}
        if self.numeric:
            # Both are [numbers, rows]. The second also has the months, weekdays, hours and gaps.
            self.given_numbers = self._given_numbers()
            self._row_of, self._numbers = self._with_derived()

    def _declare(self) -> list[Tensor]:
        declare = self.graph.input
        if self._matrix:
            kinds = ("numbers", float, self.numeric), ("categories", object, self.categorical)
            return [
                declare(name, kind, len(own), _MATRIX_MEANING) for name, kind, own in kinds if own
            ]
        if "" in self._columns:
            raise TallyError(
                "onnx-input-name",
                "an ONNX input needs a name, and one column has none.\n"
                "Name it and train again, or export with {option}.",
                option=Option("--matrix", "matrix=True"),
            )
        return [
            declare(name, object if own.type == "category" else float, 1, _MEANING[own.type])
            for name, own in self._columns.items()
        ]

    def numbers(self, readers: Sequence[Curve | Standardised]) -> Tensor:
        """[readers, rows] of doubles, with NaN for an empty cell."""
        rows = [self._row_of[_number_of(reader)] for reader in readers]
        return self._numbers.picked(rows, len(self._row_of))

    def cells(self, keys: Sequence[Input]) -> Tensor:
        """[inputs, rows]: each row's cell on the finest axis of each of these inputs."""
        row_of, cells = self._finest_cells
        return cells.picked([row_of[key] for key in keys], len(row_of))

    def _given_numbers(self) -> Tensor:
        """With NaN for a number that stands for an empty cell in its column, as -9 may."""
        if self._matrix:
            cells = self.declared["numbers"].transpose()
        else:
            end_to_end = stacked([self.declared[name] for name in self.numeric])
            cells = end_to_end.reshape(len(self.numeric), -1)
        markers = [marked_values(self._columns[name]) for name in self.numeric]
        for one_of_each in zip_longest(*markers, fillvalue=np.nan):
            cells = where(cells == np.array(one_of_each)[:, None], np.nan, cells)
        return cells

    def _given(self, names: Sequence[str]) -> Tensor:
        return self.given_numbers.take(list(map(self.numeric.index, names)))

    def _with_derived(self) -> tuple[dict[Input, int], Tensor]:
        forms = self.forms
        numbers = [number for density in forms.densities for number in density.numbers]
        wanted = {*forms.finest_axes, *map(_number_of, forms.curves), *map(_number_of, numbers)}
        keys: list = [(name, "number") for name in self.numeric]
        blocks = [self.given_numbers]
        for quantity in ("month", "weekday", "hour"):
            if names := [name for name in self.numeric if (name, quantity) in wanted]:
                blocks.append(read_calendar(self._given(names), quantity))
                keys += [(name, quantity) for name in names]
        if gaps := [(name, own) for name, own in forms.finest_axes if isinstance(own, Gap)]:
            lower, higher = zip(*((name, gap.to) for name, gap in gaps), strict=True)
            blocks.append(self._given(higher) - self._given(lower))
            keys += gaps
        return {key: row for row, key in enumerate(keys)}, stacked(blocks)

    @cached_property
    def _finest_cells(self) -> tuple[dict[Input, int], Tensor]:
        axes, blocks = self.forms.finest_axes.items(), []
        if bins := {key: axis for key, axis in axes if isinstance(axis, Bins)}:
            # NaN is above the extra edge, and so lands in the last cell.
            edges = {self._row_of[_number_of(own)]: [*own.edges, np.inf] for own in bins.values()}
            blocks.append(self._numbers.transpose().count_below(edges).transpose())
        if places := {key: self._place(axis) for key, axis in axes if isinstance(axis, Categories)}:
            blocks.append(stacked(list(places.values())).reshape(len(places), -1))
        row_of = {key: row for row, key in enumerate([*bins, *places])}
        return row_of, stacked([block.astype(np.int32) for block in blocks])

    def _place(self, axis: Categories) -> Tensor:
        """[rows, 1]: the index of a known value; one more for any other, and two for empty."""
        column = self._columns[axis.column]
        cells = self.declared["categories" if self._matrix else column.name]
        if self._matrix:
            cells = cells.take([self.categorical.index(column.name)], axis=1)
        places = meanings(axis.values, column.fold, lambda value: _spellings(value, column))
        markers = column.missing_markers() if column.written else []
        places |= dict.fromkeys(["", *markers, *_padded(markers)], axis.size - 1)
        return cells.encode("strings", places, axis.other)


def _number_of(reader: Bins | Curve | Standardised) -> Input:
    """A date's own value is the number that is given for it."""
    return reader.column, "number" if reader.quantity == "date" else reader.quantity


def _spellings(value: Level, column: Column) -> list[str]:
    """ONNX can only compare whole strings, so the likely spellings of a value are listed."""
    texts = stored_spellings(value)
    for number in map(repr, stored_doubles(value)):
        texts += [number, number.removesuffix(".0")]
    if column.fold:
        cases = [case(texts[0]) for case in (str, str.lower, str.upper, str.title, str.capitalize)]
        texts += [unicodedata.normalize(form, text) for text in cases for form in ("NFC", "NFD")]
    return texts + _padded(texts[:1])


def _padded(texts: list[str]) -> list[str]:
    """With the one space that a file such as "a, b" leaves."""
    return [padded for text in texts for padded in (f" {text}", f"{text} ")]
