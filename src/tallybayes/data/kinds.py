"""The kinds that a user can give a column, and the type of cell that each one needs."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from msgspec.structs import replace

from tallybayes.data.names import match_names
from tallybayes.data.schema import NUMERIC_TYPES, Column, ColumnType
from tallybayes.errors import TallyError, not_found

Kinds = str | Mapping[str, str] | Mapping[int, str] | None

# None stands for counts, which are numbers in a number column and words in any other.
TYPE_OF_KIND: dict[str, ColumnType | None] = {
    "categorical": "category",
    "numeric": "number",
    "gaussian": "number",
    "poisson": "number",
    "date": "date",
    "time": "time",
    "text": "text",
    "vector": "vector",
    "bernoulli": None,
    "set-of-words": None,
    "multinomial": None,
    "complement": None,
}
COUNT_KINDS = ("multinomial", "set-of-words", "complement", "bernoulli", "poisson")
# In a mapping, the kind of every column that is not named.
OTHERS = "*"


def kinds_by_column(kinds: Kinds, names: Sequence[str]) -> dict[str, str]:
    """One kind for all columns, or a mapping by name or position, as a mapping by name.

    >>> kinds_by_column({"*": "gaussian", "ZIP": "categorical", 2: "text"}, ["age", "zip", "note"])
    {'age': 'gaussian', 'zip': 'categorical', 'note': 'text'}
    """
    if kinds is None:
        return {}
    if not (isinstance(kinds, str) or hasattr(kinds, "items")):
        raise TallyError(
            "bad-kinds",
            "kinds cannot be {kinds:q}.\n"
            'Pass one kind, or a mapping from column to kind, such as {{"zip": "categorical"}}.',
            kinds=kinds,
        )
    given: dict[object, str] = {OTHERS: kinds} if isinstance(kinds, str) else dict(kinds.items())
    for kind in given.values():
        if not isinstance(kind, str) or kind not in TYPE_OF_KIND:
            raise not_found("kind", kind, TYPE_OF_KIND)
    resolved = dict.fromkeys(names, given.pop(OTHERS)) if OTHERS in given else {}
    pairs = match_names(list(map(str, given)), names) if given else {}
    for key, kind in given.items():
        if str(key) in pairs:
            resolved[pairs[str(key)]] = kind
        elif isinstance(key, Integral) and 0 <= int(key) < len(names):
            resolved[names[int(key)]] = kind
        else:
            raise not_found("column", key, names)
    return resolved


def with_kind(column: Column, kind: str | None, is_boolean: bool = False) -> Column:
    """The column with the type that its kind needs. Dates, times and vectors count as numbers."""
    if (
        kind is None
        or column.type == "counts"
        or (column.type == "vector" and kind != "categorical")
    ):
        return column
    needed = TYPE_OF_KIND[kind] or ("number" if column.type == "number" or is_boolean else "text")
    if needed == column.type or (needed == "number" and column.type in NUMERIC_TYPES):
        return column
    return replace(column, type=needed)
