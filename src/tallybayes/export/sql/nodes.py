"""Short ways to build SQLGlot nodes. Its own operators copy their operands, which is too slow."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from sqlglot import exp

# A SQLGlot expression. Their common base class differs between its versions.
Node = Any
Item = TypeVar("Item")
# Engines limit an expression's depth and a function's arguments, so a long list is taken in
# groups of this size.
GROUP_SIZE = 50


def integer(value: int) -> Node:
    return exp.Literal(this=str(value), is_string=False)


def string(value: str) -> Node:
    """A string of our own. For a user's text there is `Engine.text`."""
    return exp.Literal(this=value, is_string=True)


def null() -> Node:
    return exp.Null()


def quoted_name(text: str) -> Node:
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
concatenated = partial(_binary, exp.DPipe)


def divided(top: Node, bottom: Node) -> Node:
    return exp.Div(this=top, expression=bottom, typed=True)


def squared(value: Node) -> Node:
    return call("POWER", value, integer(2))


def both_bits(left: Node, right: Node) -> Node:
    return bracketed(_binary(exp.BitwiseAnd, left, right))


def bits(value: Node, lowest: int, count: int) -> Node:
    """The whole number that some neighbouring bits of a value make."""
    shifted = bracketed(_binary(exp.BitwiseRightShift, value, integer(lowest)))
    return both_bits(shifted if lowest else value, integer(2**count - 1))


def bracketed(value: Node) -> Node:
    return exp.Paren(this=value)


def is_null(value: Node) -> Node:
    return exp.Is(this=value, expression=null())


def is_in(value: Node, choices: Iterable[Node]) -> Node:
    return exp.In(this=value, expressions=list(choices))


def is_between(value: Node, low: int, high: int) -> Node:
    return exp.Between(this=value, low=integer(low), high=integer(high))


def negated(condition: Node) -> Node:
    return exp.Not(this=bracketed(condition))


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node = None, of: Node = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise) if ifs else otherwise


def only_if(condition: Node, value: Node) -> Node:
    """The value, or NULL unless the condition holds."""
    return case([(condition, value)])


def first_not_null(*values: Node) -> Node:
    return call("COALESCE", *values) if len(values) > 1 else values[0]


def substring(text: Node, start: Node | int, length: Node | int | None = None) -> Node:
    """Characters are counted from 1."""
    bounds = [start] if length is None else [start, length]
    return call("SUBSTR", text, *(integer(n) if isinstance(n, int) else n for n in bounds))


def without_last(text: Node) -> Node:
    """The text without its last character."""
    return substring(text, 1, minus(call("LENGTH", text), integer(1)))


def replaced(text: Node, replacements: dict[str, str]) -> Node:
    """The text with each replacement made in turn."""
    for old, new in replacements.items():
        text = call("REPLACE", text, string(old), string(new))
    return text


def groups(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + GROUP_SIZE] for start in range(0, len(items), GROUP_SIZE)]


def nested(combine: Callable[[Sequence[Node]], Node], items: Sequence[Node]) -> Node:
    """Combine any number of items, a group at a time."""
    while len(items) > 1:
        items = [combine(group) if len(group) > 1 else group[0] for group in groups(items)]
    return items[0]


def _chain(kind: type, items: Sequence[Node]) -> Node:
    return nested(lambda group: bracketed(reduce(partial(_binary, kind), group)), items)


total, all_of, any_of = (partial(_chain, kind) for kind in (exp.Add, exp.And, exp.Or))
concatenation = partial(_chain, exp.DPipe)
