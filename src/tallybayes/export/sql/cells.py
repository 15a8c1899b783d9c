"""The table's cells as the model's forms read them: as numbers, and as cells of an axis."""

import math
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.export.exportable import ExportableForms, groups
from tallybayes.export.sql.categories import KnownValues, read_categories
from tallybayes.export.sql.dates import DateReader
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.numbers import read_numbers
from tallybayes.export.sql.syntax import GROUP_SIZE, Sql, any_of, call, case
from tallybayes.terms.forms import Axis, Categories, Reading

# An axis with more edges than this is searched, and not tested edge by edge.
_MOST_TESTED_EDGES = 3


class CellReader:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(self, schema: InputSchema, forms: ExportableForms, engine: Engine) -> None:
        self._engine, self._forms = engine, forms
        self._values: dict[str, Sql] = {}
        self._calendar: dict[tuple[str, Reading], Sql] = {}
        self._bins: dict[tuple[object, ...], Sql] = {}
        # Conditions that hold for a row that the model would refuse.
        self.faults: list[Sql] = []

        columns = schema.binding.columns
        used = [columns[name] for name in schema.used]
        self._read_numbers([column for column in used if column.type in NUMERIC_TYPES])
        categories = [
            KnownValues(columns[axis.column], axis.values)
            for axis in forms.finest_axes.values()
            if isinstance(axis, Categories)
        ]
        self._places = read_categories(engine, categories)
        self.notes = [note for known in categories for note in known.notes(engine)]

    def _read_numbers(self, columns: list[Column]) -> None:
        engine, counts, by_rule = self._engine, self._forms.count_columns(), defaultdict(list)
        for column in columns:
            by_rule[replace(column, name="")].append(column)
        for group in (group for alike in by_rule.values() for group in groups(alike, GROUP_SIZE)):
            if group[0].type == "number":
                values = read_numbers(engine, group)
            else:
                values = list(map(DateReader(engine).read, group))
            faults = []
            for column, value in zip(group, values, strict=True):
                self._values[column.name] = value
                faults.append(call("ABS", value).equals(engine.number(math.inf)))
                if column.name in counts:
                    faults.append(value < 0)
            self.faults.append(engine.define("unreadable", any_of(faults)))

    def number(self, column: str, quantity: Reading) -> Sql:
        """NULL for an empty cell. It may be infinite, in a row that gets no prediction."""
        value = self._values[column]
        if quantity in ("number", "date"):
            return value
        if (column, quantity) not in self._calendar:
            is_readable = value < self._engine.number(math.inf)
            read = self._read_calendar(value, quantity).only_if(is_readable)
            self._calendar[column, quantity] = self._engine.define(str(quantity), read)
        return self._calendar[column, quantity]

    def _read_calendar(self, days: Sql, quantity: Reading) -> Sql:
        """The formulas of `data.quantities.read_quantity`."""
        whole_days = call("FLOOR", days)
        if quantity == "month":
            return self._engine.month(whole_days)
        if quantity == "weekday":
            # 1970 began on a Thursday.
            since_monday = whole_days + 3
            return since_monday - call("FLOOR", since_monday / 7.0) * 7 + 1
        milliseconds = call("ROUND", (days - whole_days) * float(MILLISECONDS_A_DAY))
        return milliseconds / float(MILLISECONDS_AN_HOUR)

    def choose(self, axis: Axis, results: np.ndarray) -> Sql:
        """The number in `results` that belongs to the row's cell on this axis."""
        if isinstance(axis, Categories):
            place, results = self._places[axis.column], results[self._forms.own_cells(axis)]
        elif len(axis.edges) > _MOST_TESTED_EDGES:
            place = self.place(axis)
        else:
            x, (*below, highest, empty) = self.number(axis.column, axis.quantity), results.tolist()
            tests = [x <= float(edge) for edge in axis.edges]
            return case(zip([x.is_null(), *tests], [empty, *below], strict=True), highest)
        is_place = np.array_equal(results, np.arange(1, len(results) + 1))
        return place if is_place else self._engine.element(results, place)

    def place(self, axis: Axis) -> Sql:
        """The row's cell on this axis, counted from 1."""
        if isinstance(axis, Categories):
            return self.choose(axis, np.arange(1, axis.size + 1))
        key = axis.column, axis.quantity, *axis.edges
        if key not in self._bins:
            x = self.number(axis.column, axis.quantity)
            found = self._engine.search(np.array(axis.edges, float), x)
            self._bins[key] = self._engine.define("bin", case([(x.is_null(), axis.size)], found))
        return self._bins[key]
