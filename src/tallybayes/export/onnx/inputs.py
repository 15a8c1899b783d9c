"""The graph's inputs, and the numbers and cells that the model's forms read from them."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR, Quantity
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.values import Level
from tallybayes.export.exportable import ExportableForms, cells_of_values
from tallybayes.export.onnx.graph import Graph
from tallybayes.export.spellings import meanings, stored_doubles, stored_spellings
from tallybayes.terms.forms import Axis, Bins, Categories, Curve, Standardised

_MEANING = {
    "number": "A number, or NaN if empty.",
    "date": "Days since 1970-01-01 in UTC, with the time as a fraction, or NaN if empty.",
    "time": "The time since midnight as a fraction of a day, or NaN if empty.",
    "category": 'A category, or "" if empty.',
}
# The calendar repeats after 400 years.
_DAYS_IN_400_YEARS = 146_097


class GraphInputs:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(self, schema: InputSchema, forms: ExportableForms, graph: Graph) -> None:
        self._graph, self._known = graph, forms.known_values()
        self._columns = {name: schema.binding.columns[name] for name in schema.used}
        self._count_columns = forms.count_columns()
        self._calendar: dict[tuple[str, Quantity], str] = {}
        self._places = {name: self._place(name, values) for name, values in self._known.items()}

    def declarations(self) -> list[ValueInfoProto]:
        declared = []
        for name, column in self._columns.items():
            kind = TensorProto.DOUBLE if column.type in NUMERIC_TYPES else TensorProto.STRING
            meaning = _MEANING[column.type]
            declared.append(helper.make_tensor_value_info(name, kind, ["rows", 1], meaning))
        return declared

    def is_refused(self) -> str | None:
        """[rows, 1]: whether the model would refuse the row, for infinity or a negative count."""
        add = self._graph.add
        names = [name for name, column in self._columns.items() if column.type in NUMERIC_TYPES]
        if not names:
            return None
        numbers, largest = self._graph.columns(names), np.finfo(np.float64).max
        lowest = [0.0 if name in self._count_columns else -largest for name in names]
        is_bad = add("Or", add("Less", numbers, lowest), add("Greater", numbers, largest))
        return add("Greater", add("ReduceSum", self._graph.cast(is_bad, np.int64), [1]), 0)

    def numbers(self, readers: Sequence[Bins | Curve | Standardised]) -> str:
        """[rows, readers] of doubles, with NaN for an empty cell."""
        return self._graph.columns([self._number(each.column, each.quantity) for each in readers])

    def _number(self, column: str, quantity: Quantity) -> str:
        if quantity in ("number", "date"):
            return column
        if (column, quantity) not in self._calendar:
            self._calendar[column, quantity] = self._read_calendar(column, quantity)
        return self._calendar[column, quantity]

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

    def cells(self, axes: Sequence[Axis]) -> str:
        """[rows, axes] of the cell that each row has on each axis."""
        bins = [index for index, axis in enumerate(axes) if isinstance(axis, Bins)]
        others = [index for index, axis in enumerate(axes) if isinstance(axis, Categories)]
        parts = []
        if bins:
            parts.append(self._bin_cells([axis for axis in axes if isinstance(axis, Bins)]))
        if others:
            categories = [axis for axis in axes if isinstance(axis, Categories)]
            parts.append(self._category_cells(categories))
        in_order = np.argsort(bins + others)
        return self._graph.add("Gather", self._graph.columns(parts), in_order, axis=1)

    def _bin_cells(self, axes: list[Bins]) -> str:
        """The count of edges below each number, by one binary search on all the axes."""
        add, x = self._graph.add, self.numbers(axes)
        bits = max(max(len(axis.edges) for axis in axes).bit_length(), 1)
        padded = np.full((len(axes), 2**bits - 1), np.inf)
        for row, axis in zip(padded, axes, strict=True):
            row[: len(axis.edges)] = axis.edges
        edges = self._graph.constant(padded.ravel())
        starts = np.arange(len(axes)) * padded.shape[1]
        place = self._graph.constant(starts)
        for step in (2**bit for bit in reversed(range(bits))):
            edge = add("Gather", edges, add("Add", place, step - 1))
            place = add("Where", add("Less", edge, x), add("Add", place, step), place)
        empty_cells = [axis.size - 1 for axis in axes]
        return add("Where", add("IsNaN", x), empty_cells, add("Sub", place, starts))

    def _category_cells(self, axes: list[Categories]) -> str:
        places = self._graph.columns([self._places[axis.column] for axis in axes])
        cells = [cells_of_values(axis, self._known[axis.column]) for axis in axes]
        return self._graph.choose(cells, places)

    def _place(self, name: str, known: list[Level]) -> str:
        """[rows, 1]: the index of a known value; one more for any other, and two for empty."""
        column, other = self._columns[name], len(known)
        places = meanings(known, column.fold, lambda value: _spellings(value, column))
        markers = column.missing_markers() if column.written else []
        places |= dict.fromkeys(["", *markers], other + 1)
        return self._graph.add(
            "LabelEncoder",
            name,
            domain="ai.onnx.ml",
            keys_strings=list(places),
            values_int64s=list(places.values()),
            default_int64=other,
        )


def _spellings(value: Level, column: Column) -> list[str]:
    """ONNX can only compare whole strings, so the likely spellings of a value are listed."""
    texts = stored_spellings(value)
    for number in map(repr, stored_doubles(value)):
        texts += [number, number.removesuffix(".0")]
    if column.fold:
        cases = [case(texts[0]) for case in (str, str.lower, str.upper, str.title, str.capitalize)]
        texts += [unicodedata.normalize(form, text) for text in cases for form in ("NFC", "NFD")]
    return texts
