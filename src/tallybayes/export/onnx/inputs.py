"""The graph's inputs, and the numbers and cells that the model's forms read from them."""

import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from tallybayes.data.floats import marked_values
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR, Quantity
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError
from tallybayes.export.exportable import ExportableForms, Input
from tallybayes.export.onnx.graph import Graph, Operand
from tallybayes.export.spellings import meanings, stored_doubles, stored_spellings
from tallybayes.terms.forms import Bins, Categories, Curve, Standardised

_MEANING = {
    "number": "A number, or NaN if empty.",
    "date": "Days since 1970-01-01 in UTC, with the time as a fraction, or NaN if empty.",
    "time": "The time since midnight as a fraction of a day, or NaN if empty.",
    "category": 'A category, or "" if empty.',
}
_MATRIX_MEANING = "The columns that the metadata lists under this name."
# The calendar repeats after 400 years.
_DAYS_IN_400_YEARS = 146_097
# Numbers whose squares add up to less than this make no score overflow.
_ORDINARY_SQUARES = 1e100


class GraphInputs:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(
        self, schema: InputSchema, forms: ExportableForms, graph: Graph, matrix: bool
    ) -> None:
        self._graph, self._forms, self._matrix = graph, forms, matrix
        used = [schema.binding.columns[name] for name in schema.used]
        self._columns = {column.name: column for column in used if column.type in _MEANING}
        self.numeric = [column.name for column in used if column.type in NUMERIC_TYPES]
        self.categorical = [column.name for column in used if column.type == "category"]
        self._declared = self._declare()
        if self.numeric:
            # Both are [numbers, rows]. The second also has the months, weekdays and hours.
            self._cells = self._without_markers(self._numeric_cells())
            self._row_of, self._numbers = self._with_calendar()

    def _declare(self) -> list[str]:
        graph = self._graph
        if self._matrix:
            kinds = ("numbers", float, self.numeric), ("categories", object, self.categorical)
            return [
                graph.input(name, dtype, len(columns), _MATRIX_MEANING)
                for name, dtype, columns in kinds
                if columns
            ]
        if "" in self._columns:
            raise TallyError(
                "onnx-input-name",
                "an ONNX input needs a name, and one column has none.\n"
                "Name it and train again, or export with {option}.",
                option=Option("--matrix", "matrix=True"),
            )
        return [
            graph.input(name, object if own.type == "category" else float, 1, _MEANING[own.type])
            for name, own in self._columns.items()
        ]

    def row_shape(self) -> Operand:
        """[rows], which is [1] for a graph with no input."""
        return self._graph.add("Shape", self._declared[0], end=1) if self._declared else [1]

    # Numbers

    def _numeric_cells(self) -> str:
        if self._matrix:
            return self._graph.add("Transpose", "numbers")
        end_to_end = self._graph.stacked(self.numeric)
        return self._graph.add("Reshape", end_to_end, [len(self.numeric), -1])

    def _without_markers(self, cells: str) -> str:
        """NaN for a number that stands for an empty cell in its column, as -9 may."""
        add = self._graph.add
        markers = [marked_values(self._columns[name]) for name in self.numeric]
        for one_of_each in zip_longest(*markers, fillvalue=np.nan):
            cells = add("Where", add("Equal", cells, np.array(one_of_each)[:, None]), np.nan, cells)
        return cells

    def are_complete(self) -> str:
        """One boolean: whether no number of any row is empty, infinite or huge."""
        add = self._graph.add
        return add("Less", add("ReduceSumSquare", self._cells, keepdims=0), _ORDINARY_SQUARES)

    def unless_refused(self, scores: str) -> str:
        """The scores, or NaN in a row that the model refuses for infinity or a negative count."""
        if not self.numeric:
            return scores
        add, counts, largest = self._graph.add, self._forms.count_columns(), np.finfo(float).max
        lowest = np.array([[0.0 if name in counts else -largest] for name in self.numeric])
        is_bad = add("Or", add("Less", self._cells, lowest), add("Greater", self._cells, largest))
        is_refused = add("Greater", add("ReduceSum", self._graph.cast(is_bad, float), [0]), 0.0)
        return add("Where", is_refused, np.nan, scores)

    def numbers(self, readers: Sequence[Curve | Standardised]) -> str:
        """[readers, rows] of doubles, with NaN for an empty cell."""
        rows = [self._row_of[_number_of(reader)] for reader in readers]
        return self._graph.picked(self._numbers, rows, len(self._row_of))

    def _with_calendar(self) -> tuple[dict[Input, int], str]:
        forms = self._forms
        numbers = [number for density in forms.densities for number in density.numbers]
        bins = [axis for axis in forms.finest_axes.values() if isinstance(axis, Bins)]
        wanted = {*map(_number_of, forms.curves), *map(_number_of, numbers), *map(_number_of, bins)}
        keys: list[Input] = [(name, "number") for name in self.numeric]
        blocks = [self._cells]
        quantity: Quantity
        for quantity in ("month", "weekday", "hour"):
            if rows := [row for row, name in enumerate(self.numeric) if (name, quantity) in wanted]:
                days = self._graph.picked(self._cells, rows, len(self.numeric))
                blocks.append(self._read_calendar(days, quantity))
                keys += [(self.numeric[row], quantity) for row in rows]
        return {key: row for row, key in enumerate(keys)}, self._graph.stacked(blocks)

    def _read_calendar(self, days: str, quantity: Quantity) -> str:
        """The formulas of `data.quantities.read_quantity`."""
        add, cast = self._graph.add, self._graph.cast
        whole_days = add("Floor", days)
        if quantity == "hour":
            milliseconds = add("Mul", add("Sub", days, whole_days), float(MILLISECONDS_A_DAY))
            return add("Div", add("Round", milliseconds), float(MILLISECONDS_AN_HOUR))
        is_empty = add("IsNaN", days)
        day = cast(add("Where", is_empty, 0.0, whole_days), np.int64)
        # 1970 began on a Thursday.
        from_zero = add("Mod", add("Add", day, 3), 7) if quantity == "weekday" else self._month(day)
        return add("Where", is_empty, days, add("Add", cast(from_zero, np.float64), 1.0))

    def _month(self, day: str) -> str:
        """From 0 for January. Years are counted from 1 March, so that a leap day comes last."""
        add = self._graph.add
        march_2000 = int(np.datetime64("2000-03-01").astype(int))
        day_of_era = add("Mod", add("Sub", day, march_2000), _DAYS_IN_400_YEARS)
        # Counted in quarter days, every century and then every year has the same length.
        of_century = add("Mod", add("Add", add("Mul", day_of_era, 4), 3), _DAYS_IN_400_YEARS)
        quarters = add("Add", add("Mul", add("Div", of_century, 4), 4), 3)
        day_of_year = add("Div", add("Mod", quarters, 4 * 365 + 1), 4)
        # From March on, every five months have 153 days.
        since_march = add("Div", add("Add", add("Mul", day_of_year, 5), 2), 153)
        return add("Mod", add("Add", since_march, 2), 12)

    # Cells of axes

    def finest_cells(self) -> tuple[list[Input], str]:
        """The inputs of the tables, and [inputs, rows] of each row's cell on their finest axes."""
        graph, axes = self._graph, self._forms.finest_axes
        bins = {key: axis for key, axis in axes.items() if isinstance(axis, Bins)}
        categories = {key: axis for key, axis in axes.items() if isinstance(axis, Categories)}
        blocks = []
        if bins:
            # NaN is above the extra edge, and so lands in the last cell.
            edges = {self._row_of[_number_of(own)]: [*own.edges, np.inf] for own in bins.values()}
            counts = graph.count_below(graph.add("Transpose", self._numbers), edges)
            blocks.append(graph.add("Transpose", counts))
        if categories:
            places = graph.stacked(list(map(self._place, categories.values())))
            blocks.append(graph.add("Reshape", places, [len(categories), -1]))
        return [*bins, *categories], graph.stacked([graph.cast(own, np.int32) for own in blocks])

    def _place(self, axis: Categories) -> str:
        """[rows, 1]: the index of a known value; one more for any other, and two for empty."""
        column, cells = self._columns[axis.column], axis.column
        if self._matrix:
            cells = self._graph.add("Gather", "categories", [self.categorical.index(cells)], axis=1)
        places = meanings(axis.values, column.fold, lambda value: _spellings(value, column))
        markers = column.missing_markers() if column.written else []
        places |= dict.fromkeys(["", *markers, *_padded(markers)], axis.size - 1)
        return self._graph.encode(cells, "strings", places, axis.other)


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
