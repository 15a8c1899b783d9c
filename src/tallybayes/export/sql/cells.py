"""The table's cells as the model's forms read them: as numbers, and as cells of an axis."""

import math
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.export.cells import read_calendar
from tallybayes.export.exportable import ExportableForms, groups
from tallybayes.export.sql.categories import KnownValues, read_categories
from tallybayes.export.sql.dates import DateReader
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.numbers import read_numbers
from tallybayes.export.sql.syntax import GROUP_SIZE, Sql, any_of, call, case
from tallybayes.terms.forms import Axis, Bins, Categories, Curve, Gap, Standardised

# An axis with more edges than this is searched, and not tested edge by edge.
_MOST_TESTED_EDGES = 3


class CellReader:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(self, schema: InputSchema, forms: ExportableForms, engine: Engine) -> None:
        self.engine, self.forms = engine, forms
        # Numbers by their column; readings by column and quantity; and bins by those and edges.
        self._read: dict[object, Sql] = {}
        # Conditions that hold for a row that the model would refuse.
        self.faults: list[Sql] = []

        columns, by_rule = schema.binding.columns, defaultdict(list)
        for name in schema.used:
            if columns[name].type in NUMERIC_TYPES:
                by_rule[replace(columns[name], name="")].append(columns[name])
        for group in (group for alike in by_rule.values() for group in groups(alike, GROUP_SIZE)):
            self._read_numbers(list(group))
        axes = (axis for axis in forms.finest_axes.values() if isinstance(axis, Categories))
        categories = [KnownValues(columns[axis.column], axis.values) for axis in axes]
        self._places = read_categories(engine, categories)
        self.notes = [note for known in categories for note in known.notes(engine)]

    def _read_numbers(self, alike: list[Column]) -> None:
        engine, faults, is_number = self.engine, [], alike[0].type == "number"
        values = read_numbers(engine, alike) if is_number else map(DateReader(engine).read, alike)
        for column, value in zip(alike, values, strict=True):
            self._read[column.name] = value
            faults.append(call("ABS", value).equals(engine.number(math.inf)))
            if column.name in self.forms.count_columns:
                faults.append(value < 0)
        self.faults.append(engine.define("unreadable", any_of(faults)))

    def number(self, reader: Bins | Curve | Standardised) -> Sql:
        """NULL for an empty cell. It may be infinite, in a row that gets no prediction."""
        value, key = self._read[reader.column], (reader.column, reader.quantity)
        if reader.quantity in ("number", "date"):
            return value
        if key not in self._read and isinstance(reader.quantity, Gap):
            self._read[key] = self.engine.define("gap", self._read[reader.quantity.to] - value)
        elif key not in self._read:
            is_readable = value < self.engine.number(math.inf)
            part = read_calendar(value, reader.quantity).only_if(is_readable)
            self._read[key] = self.engine.define(str(reader.quantity), part)
        return self._read[key]

    def choose(self, axis: Axis, results: np.ndarray) -> Sql:
        """The number in `results` that belongs to the row's cell on this axis."""
        if isinstance(axis, Categories):
            place, results = self._places[axis.column], results[self.forms.own_cells(axis)]
        elif len(axis.edges) > _MOST_TESTED_EDGES:
            place = self._bin(axis)
        else:
            x, (*below, highest, empty) = self.number(axis), results.tolist()
            tests = [x <= float(edge) for edge in axis.edges]
            return case(zip([x.is_null(), *tests], [empty, *below], strict=True), highest)
        if len(steps := np.unique(np.diff(results))) > 1:
            return self.engine.element(results, place)
        return (place - 1) * steps.item() + results[0].item()

    def _bin(self, axis: Bins) -> Sql:
        """Counted from 1."""
        if (key := (axis.column, axis.quantity, *axis.edges)) not in self._read:
            x = self.number(axis)
            found = self.engine.search(np.array(axis.edges, float), x)
            self._read[key] = self.engine.define("bin", case([(x.is_null(), axis.size)], found))
        return self._read[key]
