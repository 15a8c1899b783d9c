"""The table's cells as the model's forms read them: as numbers, and as cells of an axis."""

import math
from collections import defaultdict

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR, Quantity
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.export.exportable import ExportableForms, cells_of_values
from tallybayes.export.sql.categories import CategoryReader, KnownValues
from tallybayes.export.sql.dates import DateReader
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import (
    Node,
    above,
    any_of,
    at_most,
    bracketed,
    call,
    case,
    divided,
    equal,
    groups,
    integer,
    is_null,
    minus,
    only_if,
    plus,
    times,
)
from tallybayes.export.sql.numbers import read_numbers
from tallybayes.export.sql.steps import Steps
from tallybayes.terms.forms import Axis, Bins, Categories

# An axis with more edges than this is searched, and not tested edge by edge.
_MOST_TESTED_EDGES = 3


class CellReader:
    """Reads each of the model's columns once, however many forms use it."""

    def __init__(
        self, schema: InputSchema, forms: ExportableForms, engine: Engine, steps: Steps
    ) -> None:
        self._engine, self._steps = engine, steps
        self._values: dict[str, Node] = {}
        self._calendar: dict[tuple[str, Quantity], Node] = {}
        self._bins: dict[tuple[object, ...], Node] = {}
        self._count_columns = forms.count_columns()
        # Conditions that hold for a row that the model would refuse.
        self.faults: list[Node] = []

        columns = schema.binding.columns
        used = [columns[name] for name in schema.used]
        self._read_numbers([column for column in used if column.type in NUMERIC_TYPES])
        self._known = forms.known_values()
        categories = [KnownValues(columns[name], values) for name, values in self._known.items()]
        self._places = CategoryReader(engine, steps).read(categories)
        self.notes = [note for known in categories for note in known.notes(engine)]

    def _read_numbers(self, columns: list[Column]) -> None:
        engine, steps = self._engine, self._steps
        by_rule = defaultdict(list)
        for column in columns:
            by_rule[column.type, column.decimal, column.missing, column.not_missing].append(column)
        for group in (group for alike in by_rule.values() for group in groups(alike)):
            if group[0].type == "number":
                values = read_numbers(engine, steps, group)
            else:
                values = list(map(DateReader(engine, steps).read, group))
            faults = []
            for column, value in zip(group, values, strict=True):
                self._values[column.name] = value
                faults.append(equal(call("ABS", value), engine.number(math.inf)))
                if column.name in self._count_columns:
                    faults.append(above(integer(0), value))
            self.faults.append(steps.define("unreadable", any_of(faults)))

    def number(self, column: str, quantity: Quantity) -> Node:
        """NULL for an empty cell. It may be infinite, in a row that gets no prediction."""
        value = self._values[column]
        if quantity in ("number", "date"):
            return value
        if (column, quantity) not in self._calendar:
            is_readable = above(self._engine.number(math.inf), value)
            read = only_if(is_readable, self._read_calendar(value, quantity))
            self._calendar[column, quantity] = self._steps.define(quantity, read)
        return self._calendar[column, quantity]

    def _read_calendar(self, days: Node, quantity: Quantity) -> Node:
        """The formulas of `data.quantities.read_quantity`."""
        number, whole_days = self._engine.number, call("FLOOR", days)
        if quantity == "month":
            return self._engine.month(whole_days)
        if quantity == "weekday":
            # 1970 began on a Thursday.
            since_monday = bracketed(plus(whole_days, integer(3)))
            weeks = call("FLOOR", divided(since_monday, number(7)))
            return plus(minus(since_monday, times(weeks, integer(7))), integer(1))
        milliseconds = times(bracketed(minus(days, whole_days)), number(float(MILLISECONDS_A_DAY)))
        return divided(call("ROUND", milliseconds), number(float(MILLISECONDS_AN_HOUR)))

    def choose(self, axis: Axis, results: np.ndarray) -> Node:
        """The whole number in `results` that belongs to the row's cell on this axis."""
        if isinstance(axis, Categories):
            place = self._places[axis.column]
            results = results[cells_of_values(axis, self._known[axis.column])]
        elif len(axis.edges) > _MOST_TESTED_EDGES:
            place = self._bin(axis)
        else:
            x, (*below, highest, empty) = self.number(axis.column, axis.quantity), results.tolist()
            tests = [at_most(x, self._engine.number(edge)) for edge in axis.edges]
            branches = zip([is_null(x), *tests], map(integer, [empty, *below]), strict=True)
            return case(branches, integer(highest))
        is_place = np.array_equal(results, np.arange(1, len(results) + 1))
        return place if is_place else self._engine.element(results, place)

    def _bin(self, axis: Bins) -> Node:
        """The axis's cell, counted from 1."""
        key = axis.column, axis.quantity, *axis.edges
        if key not in self._bins:
            x = self.number(axis.column, axis.quantity)
            found = self._engine.search(np.array(axis.edges, float), x, self._steps)
            place = case([(is_null(x), integer(axis.size))], found)
            self._bins[key] = self._steps.define("bin", place)
        return self._bins[key]
