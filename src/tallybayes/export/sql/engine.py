"""What differs between SQLite, DuckDB and PostgreSQL: cells, texts, lists and the query's frame."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import Protocol

import numpy as np
from sqlglot import exp

from tallybayes.display import safe
from tallybayes.errors import TallyError
from tallybayes.export.exportable import groups
from tallybayes.export.sql import syntax
from tallybayes.export.sql.syntax import Operand, Sql, Stage, call, case, cast, select, variable

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_GLOB_PIECE = re.compile(r"\[[^]]+]|.")
# A space, a tab, line ends, a no-break space and a full-width space.
_SPACES = " \t\r\n\u00a0\u3000"
_BEYOND_PRINTABLE_ASCII = "*[^ -~]*"
# Fills out replacements of different lengths. Those are in lower case, so never end in it.
_PADDING = "X"
# PostgreSQL's just-in-time compiler takes minutes over a query much larger than this.
_MAX_COMPILED_NODES = 5000


class Places(Protocol):
    """What `Engine.subset_sums` reads from a whole number."""

    def free_bits(self, place: Sql) -> Sql: ...
    def weight(self, place: Sql) -> Sql: ...
    def cell(self, place: Sql) -> Sql: ...


class Engine(syntax.Steps, ABC):
    """The steps of one query, as most engines write them."""

    dialect: str
    title: str
    max_columns: float = math.inf
    max_name_bytes: int | None = None
    holds_nul = True
    # The text that a cast reads as infinity.
    infinity_text = "Infinity"
    _binary_collation = '"C"'
    _character, _position, _greatest = "CHR", "STRPOS", "GREATEST"
    _array_brackets = "[]"
    _number_types: Sequence[str]
    # The separator that splits a text into its characters.
    _between_characters: str | None

    # Literals and names

    def name_key(self, name: str) -> str:
        """Names with the same key are one name to the engine."""
        return name.translate(_ASCII_LOWER)

    def number(self, value: float) -> Sql:
        """An exact double, which may be infinite."""
        if math.isinf(value):
            return cast("-" * int(value < 0) + self.infinity_text, "DOUBLE")
        return Sql(float(value))

    def text(self, value: str) -> Sql:
        """Any text. What a terminal, a driver or a server setting might act on is spelled out."""
        if "\0" in value and not self.holds_nul:
            raise TallyError(
                "sql-nul",
                "{engine} cannot hold the NUL character in {value!r}.\n"
                "Remove it from the data, and train again.",
                engine=self.title,
                value=value,
            )
        if not _is_risky(value):
            return Sql(value)
        pieces: list[Operand] = []
        for is_risky, run in groupby(value, _is_risky):
            text = "".join(run)
            pieces += [call(self._character, ord(one)) for one in text] if is_risky else [text]
        return syntax.joined(pieces)

    # Cells, whose type is not known until the query runs

    def _type_of(self, cell: Sql) -> Sql:
        return call("TYPEOF", cell)

    def holds_number(self, cell: Sql) -> Sql:
        return self._type_of(cell).is_in(self._number_types)

    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        is_spelled_so = self.as_text(cell).equals(str(truth).lower())
        return self._type_of(cell).equals(self._type_of(Sql(truth))) & is_spelled_so

    def stored_number(self, cell: Sql) -> Sql:
        """A cell that holds a number, as a double. NaN becomes NULL."""
        return call("NULLIF", cast(cell, "DOUBLE"), cast("NaN", "DOUBLE"))

    def as_text(self, cell: Sql) -> Sql:
        """Any cell as a text that is compared exactly, whatever its column's collation."""
        return syntax.binary(exp.Collate, cast(cell, "TEXT"), exp.var(self._binary_collation))

    def date_as_text(self, cell: Sql) -> Sql:
        """As `as_text`, with a stored date written in ISO 8601."""
        return self.as_text(cell)

    # Texts

    def position(self, text: Sql, part: Operand) -> Sql:
        """Where the part first stands in the text, counted from 1; or 0."""
        return call(self._position, text, part)

    def matches(self, text: Sql, *globs: str) -> Sql:
        """Whether the whole text fits any of the patterns, which may use *, ? and [a-z]."""
        return syntax.binary(exp.RegexpLike, text, self.text("|".join(map(_glob_as_regex, globs))))

    def trimmed(self, text: Sql, markers: Iterable[str]) -> Sql:
        """Without the spaces at its ends, or NULL if it is then one of the markers."""
        trimmed = call("TRIM", text, self.text(_SPACES))
        return trimmed.only_if(~trimmed.is_in(map(self.text, markers)))

    def translated(self, text: Sql, replacements: Mapping[str, str]) -> Sql:
        """With each character replaced as listed. Printable ASCII is passed straight on."""
        width = max(map(len, replacements.values()))
        sources = self.text("".join(replacements))
        targets = self.text("".join(new.ljust(width, _PADDING) for new in replacements.values()))

        def replacement(character: Sql) -> Sql:
            place = self.position(sources, character)
            target = targets.part((place - 1) * width + 1, width)
            if min(map(len, replacements.values())) < width:
                target = call("RTRIM", target, _PADDING)
            return case([(place > 0, target)], character)

        is_unusual = self.matches(text, _BEYOND_PRINTABLE_ASCII)
        return case([(is_unusual, self._map_characters(text, replacement))], text)

    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        characters = call("STRING_TO_ARRAY", text, self._between_characters)
        return call("ARRAY_TO_STRING", self.mapped(characters, "letter", stage), "")

    # Lists that the query makes

    def listed(self, values: Sequence[Sql]) -> Sql:
        return Sql(exp.Array(expressions=syntax.nodes(values)))

    def item(self, listed: Sql, index: int) -> Sql:
        """Counted from 0."""
        return listed.at(index + 1)

    def mapped(self, listed: Sql, name: str, *stages: Stage) -> Sql:
        """With each item passed through the stages, which are written only once."""
        item = variable(name)
        selects = [_fenced(select(stage(item).named(name))) for stage in stages]
        return self._gathered([self._rows(listed, name), *selects], item)

    def _rows(self, listed: Sql, name: str) -> exp.Select:
        """A SELECT with a row for each item."""
        return select(call("UNNEST", listed).named(name))

    def _gathered(self, selects: list[exp.Select], item: Sql) -> Sql:
        """A list with an item from each row of a chain of SELECTs."""
        return call("ARRAY", syntax.chained(selects, [item], "stage"))

    def _series(self, last: Sql) -> Sql:
        """A table whose column `key` has the numbers from 0 to `last`."""
        return call("GENERATE_SERIES", 0, last).named("key")

    def subset_sums(self, starts: list[Sql], places: Places, columns: np.ndarray) -> list[Sql]:
        """For each column of constants, the sum of weight * column[cell] over the places.

        The places are each start plus each subset of its free bits.
        """
        start, subset, place, weight, cell = map(
            variable, ("origin", "key", "place", "weight", "cell")
        )
        free = places.free_bits(start)
        is_subset = subset.masked(free).equals(subset)
        spread = select((start + subset).named("place"), beside=self._series(free), where=is_subset)
        weighed = select(places.weight(place).named("weight"), places.cell(place).named("cell"))
        selects = [self._rows(self.listed(starts), "origin"), _fenced(spread), _fenced(weighed)]
        sums = []
        for group in groups(list(columns), syntax.GROUP_SIZE):
            addends = [call("SUM", weight * self.element(column, cell)) for column in group]
            query = syntax.chained(selects, [self.listed(addends)], "spread")
            listed = self.define("sums", Sql(exp.Subquery(this=query)))
            sums += [self.item(listed, index) for index in range(len(group))]
        return sums

    # Lists of constants

    def element(self, values: np.ndarray, index: Sql, exact: bool = False) -> Sql:
        """Counted from 1. Unless `exact`, its last bit may differ."""
        return Sql(exp.Paren(this=self._array(values).node)).at(index)

    def search(self, edges: np.ndarray, x: Sql) -> Sql:
        """One more than the number of edges below x, by a binary search with a step for each bit.

        A CASE with a branch for each edge would take a wide model minutes to compile.
        """
        bits = len(edges).bit_length()
        padded = np.pad(edges, (0, len(edges)), constant_values=np.inf)
        # The place is counted from 1, among ranges that are halved at each step.
        place = Sql(1)
        for bit in reversed(range(bits)):
            ranges = (len(edges) >> (bit + 1)) + 1
            middles = padded[2**bit - 1 :: 2 ** (bit + 1)][:ranges]
            if bit + 1 < bits:
                place = self.define("half", place)
            place = 2 * place - case([(x <= self.element(middles, place, exact=True), 1)], 0)
        return place

    def look_up(self, key: Sql, results: Sequence[tuple[Operand, int]]) -> Sql:
        """The result that is paired with the key, or NULL."""
        return case(results, of=key)

    def product(self, matrix: np.ndarray, vector: list[Sql]) -> list[Sql]:
        """A matrix of constants times a vector of values."""
        results = []
        for row in matrix.tolist():
            # SQLite compares each bare constant with all before it, but not one in a function.
            pairs = ((factor, value) for factor, value in zip(row, vector, strict=True) if factor)
            results.append([syntax.coalesce(factor, 0) * value for factor, value in pairs])
        return [syntax.total(addends or [0.0]) for addends in results]

    def _array(self, values: np.ndarray) -> Sql:
        """As one literal, a list is quick to write and to parse."""
        items = ",".join(map(repr, values.tolist())).join(self._array_brackets)
        return cast(items, "ARRAY<DOUBLE>" if values.dtype.kind == "f" else "ARRAY<INT>")

    # The query's frame

    def greatest(self, values: Sequence[Operand]) -> Sql:
        return syntax.nested(lambda group: call(self._greatest, *group), values)

    def result(self, results: list[Sql], index: int) -> Sql:
        """How the outermost SELECT reads one of the results."""
        return Sql(exp.column(results[index].node.name, syntax.SCORED))

    @abstractmethod
    def query(self, source: exp.Table, results: list[Sql], added: list[Sql]) -> exp.Select:
        """The columns of the user's table, and then the `added` ones, which read the results."""


class SQLite(Engine):
    """Has no lateral join, but a table function may read the row. Its lists are JSON."""

    dialect, title = "sqlite", "SQLite"
    max_columns = 2000
    infinity_text = "9e999"
    _binary_collation = "BINARY"
    _character, _position, _greatest = "CHAR", "INSTR", "MAX"
    _number_types = ("integer", "real")

    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        """SQLite stores a boolean as the number 0 or 1."""
        return self.holds_number(cell) & cell.equals(int(truth))

    def stored_number(self, cell: Sql) -> Sql:
        return cast(cell, "DOUBLE")

    def matches(self, text: Sql, *globs: str) -> Sql:
        return syntax.any_of(syntax.binary(exp.Glob, text, self.text(glob)) for glob in globs)

    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        whole = call("GROUP_CONCAT", stage(text.part(variable("key") + 1, 1)), "")
        return Sql(exp.Subquery(this=select(whole, source=self._series(text.length() - 1))))

    def listed(self, values: Sequence[Sql]) -> Sql:
        return call("JSON_ARRAY", *values)

    def item(self, listed: Sql, index: int) -> Sql:
        return call("JSON_EXTRACT", listed, f"$[{index}]")

    def _rows(self, listed: Sql, name: str) -> exp.Select:
        return select(variable("value").named(name), source=call("JSON_EACH", listed))

    def _gathered(self, selects: list[exp.Select], item: Sql) -> Sql:
        query = syntax.chained(selects, [call("JSON_GROUP_ARRAY", item)], "stage")
        return Sql(exp.Subquery(this=query))

    def _series(self, last: Sql) -> Sql:
        """The keys of a JSON list of zeros. ZEROBLOB and HEX make a text of any length."""
        more_zeros = call("HEX", call("ZEROBLOB", last)).replaced({"00": ",0"})
        return call("JSON_EACH", syntax.joined(["[0", more_zeros, "]"]))

    def element(self, values: np.ndarray, index: Sql, exact: bool = False) -> Sql:
        """There are no arrays, so cut from a text of even columns. As bytes, that takes no scan."""
        digits = map("{:.17g}".format if exact else repr, values.tolist())
        items = [item.replace("inf", self.infinity_text) for item in digits]
        width = max(map(len, items)) + 1
        packed = cast("".join(item.ljust(width) for item in items), "VARBINARY")
        # A character is two bytes in a UTF-16 database.
        size = cast(" " * width, "VARBINARY").length()
        kind = "DOUBLE" if values.dtype.kind == "f" else "INT"
        return cast(packed.part((index - 1) * size + 1, size), kind)

    def result(self, results: list[Sql], index: int) -> Sql:
        group, place = divmod(index, syntax.GROUP_SIZE)
        return call("JSON_EXTRACT", exp.column("value", syntax.SCORED), f"$[{group}][{place}]")

    def query(self, source: exp.Table, results: list[Sql], added: list[Sql]) -> exp.Select:
        packed = self.listed(list(map(self.listed, groups(results, syntax.GROUP_SIZE))))
        selects = list(map(_fenced, self.selects(results)))
        scores = exp.Subquery(this=syntax.chained(selects, [self.listed([packed])]))
        beside = call("JSON_EACH", scores).named(syntax.SCORED)
        return select(syntax.all_cells(), *added, source=source, beside=beside)


class DuckDB(Engine):
    """Maps lists with lambdas and passes each row along whole, as a join would lose their order."""

    dialect, title = "duckdb", "DuckDB"
    _number_types = ("DOUBLE", "FLOAT", "DECIMAL(*)", "*INT", "*INTEGER")
    _between_characters = ""

    def holds_number(self, cell: Sql) -> Sql:
        return self.matches(self._type_of(cell), *self._number_types)

    def mapped(self, listed: Sql, name: str, *stages: Stage) -> Sql:
        for stage in stages:
            listed = call("LIST_TRANSFORM", listed, _lambda(name, stage))
        return listed

    def subset_sums(self, starts: list[Sql], places: Places, columns: np.ndarray) -> list[Sql]:
        def spread(start: Sql) -> Sql:
            free = places.free_bits(start)
            is_subset = _lambda("subset", lambda own: own.masked(free).equals(own))
            subsets = call("LIST_FILTER", call("GENERATE_SERIES", 0, free), is_subset)
            return self.mapped(subsets, "subset", lambda subset: start + subset)

        by_start = self.mapped(self.listed(starts), "origin", spread)
        listed = self.define("places", call("FLATTEN", by_start))
        weights = self.define("weights", self.mapped(listed, "place", places.weight))
        cells = self.define("cells", self.mapped(listed, "place", places.cell))
        chosen = (self.mapped(cells, "cell", partial(self.element, own)) for own in columns)
        return [call("LIST_DOT_PRODUCT", weights, values) for values in chosen]

    def look_up(self, key: Sql, results: Sequence[tuple[Operand, int]]) -> Sql:
        if len(results) <= syntax.GROUP_SIZE:
            return super().look_up(key, results)
        # A CASE with thousands of branches takes minutes.
        known, found = zip(*results, strict=True)
        return self.element(np.array(found), call("LIST_POSITION", self.listed(known), key))

    def product(self, matrix: np.ndarray, vector: list[Sql]) -> list[Sql]:
        listed = self.define("vector", self.listed(vector))
        return [call("LIST_DOT_PRODUCT", self._array(row), listed) for row in matrix]

    def query(self, source: exp.Table, results: list[Sql], added: list[Sql]) -> exp.Select:
        row = variable(syntax.ROW)
        selects = self.selects(results, row)
        selects[0].from_(source, copy=False)
        _fenced(selects[-1])
        return syntax.chained(selects, [call("UNNEST", row), *added])


class PostgreSQL(Engine):
    """Scores each row in a lateral subquery."""

    dialect, title = "postgres", "PostgreSQL"
    max_columns, max_name_bytes, holds_nul = 1664, 63, False
    _array_brackets = "{}"
    _number_types = ("int2", "int4", "int8", "float4", "float8", "numeric")
    _between_characters = None

    def name_key(self, name: str) -> str:
        return name.encode()[: self.max_name_bytes].decode(errors="ignore")

    def _type_of(self, cell: Sql) -> Sql:
        # COALESCE turns a domain into the type beneath it.
        return call("PG_TYPEOF", syntax.coalesce(cell, None))

    def stored_number(self, cell: Sql) -> Sql:
        # The query must compile for a column of any type, and only text casts to and from all.
        return super().stored_number(cast(cell, "TEXT"))

    def date_as_text(self, cell: Sql) -> Sql:
        # A cast would follow the session's DateStyle.
        return self.as_text(syntax.binary(exp.JSONBExtractScalar, call("TO_JSONB", cell), "{}"))

    def search(self, edges: np.ndarray, x: Sql) -> Sql:
        starts = np.append(-np.inf, np.nextafter(edges, np.inf))
        return call("WIDTH_BUCKET", x, self._array(starts))

    def query(self, source: exp.Table, results: list[Sql], added: list[Sql]) -> exp.Select:
        scores = syntax.chained(list(map(_fenced, self.selects(results))), results)
        row, hint = variable(syntax.ROW), None
        if sum(1 for _ in scores.walk()) > _MAX_COMPILED_NODES:
            # Both always hold, but the planner then expects too few rows to start its compiler.
            hint = call("NUM_NULLS", row).equals(0) & call("NUM_NONNULLS", row).equals(1)
        beside = Sql(exp.Lateral(this=exp.Subquery(this=scores))).named(syntax.SCORED)
        return select(syntax.all_cells(), *added, source=source, beside=beside, where=hint)


def engine_for(dialect: str) -> Engine:
    engines: dict[str, type[Engine]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL}
    engines["postgresql"] = PostgreSQL
    if (engine := engines.get(str(dialect).lower())) is None:
        raise TallyError(
            "no-such-dialect",
            "there is no SQL dialect {name:q}.\nUse sqlite, duckdb or postgres.",
            name=dialect,
        )
    return engine()


def _is_risky(text: str) -> bool:
    return "\\" in text or safe(text) != text


def _fenced(query: exp.Select) -> exp.Select:
    """An offset stops the optimiser from pasting a value's formula into each of its uses."""
    return query.offset(0, copy=False)


def _lambda(parameter: str, body: Stage) -> exp.Lambda:
    # In DuckDB 1.4, a column of the user's table hides a parameter of the same name.
    argument = variable(f"tallybayes_{parameter}")
    return exp.Lambda(this=body(argument).node, expressions=[argument.node], colon=True)


def _glob_as_regex(glob: str) -> str:
    """Without backslashes, whose meaning in a string depends on a server's settings.

    >>> _glob_as_regex("[+-].?*")
    '^[+-][.].'
    """
    wildcards = {"*": ".*", "?": "."}
    pieces = [
        wildcards.get(piece, f"[{piece}]" if piece in ".+$()" else piece)
        for piece in _GLOB_PIECE.findall(glob.strip("*"))
    ]
    start = "" if glob.startswith("*") else "^"
    end = "" if glob.endswith("*") else "$"
    return start + "".join(pieces) + end
