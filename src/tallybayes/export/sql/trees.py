"""Short ways to build SQLGlot nodes. Its own operators copy their operands, which is too slow."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

from sqlglot import exp

# A SQLGlot expression. Their common base class differs between its versions.
Node = Any
# Engines limit an expression's depth and a function's arguments, so long lists are nested.
FAN = 50


def integer(value: int) -> Node:
    return exp.Literal(this=str(value), is_string=False)


def string(value: str) -> Node:
    return exp.Literal(this=value, is_string=True)


def name(text: str) -> Node:
    return exp.Identifier(this=text, quoted=True)


def call(function: str, *arguments: Node) -> Node:
    """A function by the engine's own name for it, which SQLGlot then leaves alone."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def cast(value: Node, kind: str) -> Node:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[kind]))


def _binary(kind: type, left: Node, right: Node) -> Node:
    return kind(this=left, expression=right)


plus, minus, times = (partial(_binary, kind) for kind in (exp.Add, exp.Sub, exp.Mul))
equal, above, at_most = (partial(_binary, kind) for kind in (exp.EQ, exp.GT, exp.LTE))
joined = partial(_binary, exp.DPipe)


def bracketed(value: Node) -> Node:
    return exp.Paren(this=value)


def is_null(value: Node) -> Node:
    return exp.Is(this=value, expression=exp.Null())


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node = None, of: Node = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise) if ifs else otherwise


def runs(items: Sequence[Node]) -> list[Sequence[Node]]:
    return [items[start : start + FAN] for start in range(0, len(items), FAN)]


def nested(combine: Callable[[Sequence[Node]], Node], items: Sequence[Node]) -> Node:
    """Combine any number of items, a few at a time."""
    while len(items) > 1:
        items = [combine(run) if len(run) > 1 else run[0] for run in runs(items)]
    return items[0]


def total(items: Sequence[Node]) -> Node:
    return nested(lambda run: bracketed(reduce(plus, run)), items)
