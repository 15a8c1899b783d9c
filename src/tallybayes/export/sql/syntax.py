"""SQL written with Python's operators, as SQLGlot nodes.

SQLGlot's own operators copy their operands, which is too slow for a model of hundreds of tables.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from typing import Any

from sqlglot import exp

from tallybayes.export.exportable import groups

# A SQLGlot expression. Their common base class differs between its versions.
Node = Any
# An `Sql`, a node, or a Python value that stands for a literal. A user's text goes through
# `Engine.text`, and a number that may be infinite through `Engine.number`.
Operand = Any
# Makes an expression of another, such as one stage in the cleaning of a text.
Stage = Callable[["Sql"], "Sql"]
# Engines limit an expression's depth and a function's arguments, so a long list is taken in
# groups of this size.
GROUP_SIZE = 50
# What the query calls the user's table, and its own results.
ROW, SCORED = "tallybayes_row", "scored"
# A step that has this many new values takes no more, so that the earlier ones can be used up
# before the SELECT reaches an engine's limit on columns.
_MOST_NEW_VALUES = 400
# From the operators that bind most loosely to those that bind most tightly. SQLGlot spreads a pair
# of brackets over three lines, so only those that are needed are written.
_OPERATORS: tuple[list[type], ...] = (
    [exp.Or],
    [exp.And],
    [exp.Not],
    [exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Is, exp.In, exp.Glob, exp.RegexpLike],
    [exp.BitwiseAnd, exp.BitwiseRightShift, exp.DPipe, exp.JSONBExtractScalar],
    [exp.Add, exp.Sub],
    [exp.Mul, exp.Div],
    [exp.Collate],
)
_RANKS = {kind: rank for rank, kinds in enumerate(_OPERATORS) for kind in kinds}


def binary(kind: type, left: Operand, right: Operand, **flags: bool) -> "Sql":
    rank = _RANKS[kind]
    return Sql(kind(this=_bracketed(left, rank), expression=_bracketed(right, rank + 1), **flags))


def _operator(kind: type, **flags: bool) -> Callable[["Sql", Operand], "Sql"]:
    return lambda left, right: binary(kind, left, right, **flags)


def _reflected(kind: type, **flags: bool) -> Callable[["Sql", Operand], "Sql"]:
    return lambda right, left: binary(kind, left, right, **flags)


class Sql:
    """An expression. The operators &, | and ~ are AND, OR and NOT.

    >>> x = variable("x")
    >>> (~x.is_null() & (2 * (x - 1) <= 0.5)).node.sql()
    'NOT (x IS NULL) AND 2 * (x - 1) <= 0.5e0'
    """

    def __init__(self, value: Operand) -> None:
        self.node = _node(value)

    __add__, __radd__ = _operator(exp.Add), _reflected(exp.Add)
    __sub__, __rsub__ = _operator(exp.Sub), _reflected(exp.Sub)
    __mul__, __rmul__ = _operator(exp.Mul), _reflected(exp.Mul)
    __truediv__, __rtruediv__ = _operator(exp.Div, typed=True), _reflected(exp.Div, typed=True)
    __and__, __or__ = _operator(exp.And), _operator(exp.Or)
    __lt__, __le__ = _operator(exp.LT), _operator(exp.LTE)
    __gt__, __ge__ = _operator(exp.GT), _operator(exp.GTE)
    equals, masked = _operator(exp.EQ), _operator(exp.BitwiseAnd)
    # So that a NumPy number on the left leaves the operator to this class.
    __array_ufunc__ = None

    def __invert__(self) -> "Sql":
        return Sql(exp.Not(this=exp.Paren(this=self.node)))

    def __floor__(self) -> "Sql":
        return call("FLOOR", self)

    def is_null(self) -> "Sql":
        return binary(exp.Is, self, None)

    def is_in(self, choices: Iterable[Operand]) -> "Sql":
        return Sql(exp.In(this=_bracketed(self, _RANKS[exp.Collate]), expressions=nodes(choices)))

    def bits(self, lowest: int, count: int) -> "Sql":
        """The whole number that some neighbouring bits make."""
        return binary(exp.BitwiseRightShift, self, lowest).masked(2**count - 1)

    def only_if(self, condition: "Sql") -> "Sql":
        """NULL unless the condition holds."""
        return case([(condition, self)])

    def at(self, index: Operand) -> "Sql":
        """Of an array, whose items are counted from 1."""
        return Sql(exp.Bracket(this=self.node, expressions=nodes([index]), offset=1))

    def part(self, start: Operand, *length: Operand) -> "Sql":
        """Of a text, whose characters are counted from 1."""
        return call("SUBSTR", self, start, *length)

    def length(self) -> "Sql":
        return call("LENGTH", self)

    def without_last(self) -> "Sql":
        return self.part(1, self.length() - 1)

    def replaced(self, replacements: dict[str, str]) -> "Sql":
        """With each replacement made in turn."""
        return reduce(lambda text, pair: call("REPLACE", text, *pair), replacements.items(), self)

    def named(self, name: str, quoted: bool = False) -> "Sql":
        return Sql(exp.Alias(this=self.node, alias=exp.Identifier(this=name, quoted=quoted)))


def _node(value: Operand) -> Node:
    if isinstance(value, Sql):
        return value.node
    if not isinstance(value, float):
        return exp.convert(value)
    assert math.isfinite(value)
    # SQLite can misread a double of fewer digits by one bit. Without an exponent, it is a decimal.
    digits = f"{value:.17g}"
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def nodes(values: Iterable[Operand]) -> list[Node]:
    return list(map(_node, values))


def _bracketed(value: Operand, rank: int) -> Node:
    """In brackets, if it has an operator that binds more loosely than those of this rank."""
    inner = _node(value)
    return exp.Paren(this=inner) if _RANKS.get(type(inner), rank) < rank else inner


def call(function: str, *arguments: Operand) -> Sql:
    """A function by the engine's own name for it, which SQLGlot then leaves alone."""
    return Sql(exp.Anonymous(this=function, expressions=nodes(arguments)))


_data_type = cache(exp.DataType.build)


def cast(value: Operand, kind: str) -> Sql:
    return Sql(exp.Cast(this=_node(value), to=_data_type(kind)))


def case(
    branches: Iterable[Sequence[Operand]], otherwise: Operand = None, of: Operand = None
) -> Sql:
    ifs = [exp.If(this=_node(condition), true=_node(result)) for condition, result in branches]
    subject, default = (None if each is None else _node(each) for each in (of, otherwise))
    return Sql(exp.Case(this=subject, ifs=ifs, default=default) if ifs else otherwise)


def coalesce(*values: Operand) -> Sql:
    return call("COALESCE", *values) if len(values) > 1 else Sql(values[0])


def nested(combine: Callable[[Sequence[Operand]], Operand], items: Iterable[Operand]) -> Sql:
    """Combine any number of items, a group at a time."""
    left = list(items)
    while len(left) > 1:
        left = [combine(own) if len(own) > 1 else own[0] for own in groups(left, GROUP_SIZE)]
    return Sql(left[0])


def _chain(kind: type, items: Iterable[Operand]) -> Sql:
    # The brackets keep each group a level of its own.
    join = partial(binary, kind)
    return nested(lambda group: _bracketed(reduce(join, group), len(_OPERATORS)), items)


total, all_of, any_of = (partial(_chain, kind) for kind in (exp.Add, exp.And, exp.Or))
joined = partial(_chain, exp.DPipe)


def table_cell(column: str) -> Sql:
    """A cell of the user's table."""
    return Sql(exp.column(exp.Identifier(this=column, quoted=True), ROW, copy=False))


def all_cells() -> Node:
    return exp.column(exp.Star(), ROW)


def variable(name: str) -> Sql:
    """A name that is local to a subquery or a lambda, and so is no value of the query's steps."""
    return Sql(exp.to_identifier(name))


def select(
    *values: Operand, source: Operand = None, beside: Operand = None, where: Operand = None
) -> Node:
    """`beside` is a second table, which may read the row of the first."""
    query = exp.Select(expressions=nodes(values), where=where and exp.Where(this=where.node))
    query.set("joins", beside and [exp.Join(this=beside.node, kind="CROSS")])
    return query.from_(_node(source), copy=False) if source else query


def chained(selects: list[Node], results: Sequence[Sql], stem: str = "tallybayes") -> Node:
    """A SELECT of the results, where each of the other SELECTs reads the one before."""
    query = select(*results)
    for number, (step, reader) in enumerate(zip(selects, [*selects[1:], query], strict=True), 1):
        name = f"{stem}_{number}"
        reader.from_(exp.table_(name, alias=SCORED if reader is query else None), copy=False)
        query.with_(name, step, copy=False)
    return query


class Steps:
    """Named values, laid out as a chain of SELECTs in which each is worked out once."""

    def __init__(self) -> None:
        self._values: dict[str, Sql] = {}
        # The step that works each value out, and the last one that must pass it on.
        self._first_step: dict[str, int] = {}
        self._last_step: dict[str, int] = {}
        self._new_values: Counter[int] = Counter()
        self._names_used: Counter[str] = Counter()

    def define(self, stem: str, value: Sql) -> Sql:
        """Name a value that reads the table or earlier values, in the first SELECT that can."""
        inputs = {column.name for column in value.node.find_all(exp.Column) if not column.table}
        step = max((self._first_step[name] + 1 for name in inputs), default=0)
        while self._new_values[step] >= _MOST_NEW_VALUES:
            step += 1
        for name in inputs:
            self._last_step[name] = max(self._last_step[name], step - 1)
        self._new_values[step] += 1
        self._names_used[stem] += 1
        name = f"{stem}_{self._names_used[stem]}"
        self._values[name], self._first_step[name], self._last_step[name] = value, step, step
        return Sql(exp.column(name))

    def selects(self, results: list[Sql], *always: Sql) -> list[Node]:
        """The last one has all the results."""
        layers = [list(always) for _ in self._new_values]
        last_step = self._last_step | {result.node.name: len(layers) - 1 for result in results}
        for name, value in self._values.items():
            step = self._first_step[name]
            layers[step].append(value.named(name))
            for layer in layers[step + 1 : last_step[name] + 1]:
                layer.append(Sql(exp.column(name)))
        return [select(*layer) for layer in layers]
