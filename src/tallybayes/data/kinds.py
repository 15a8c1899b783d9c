"""The kinds that a user can give a column, and the type of cell that each one needs."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.spelling import Matcher
from tallybayes.errors import TallyError, not_found, quoted

Kinds = str | Mapping[str, str] | Mapping[int, str] | None

# None stands for counts, which are numbers in a number column and words in any other.
TYPE_OF_KIND: dict[str, ColumnType | None] = {
    "categorical": "category",
    "numeric": "number",
    "gaussian": "number",
    "poisson": "number",
    "date": "date",
    "text": "text",
    "bernoulli": None,
    "multinomial": None,
    "complement": None,
}
# In a mapping, the kind of every column that is not named.
OTHERS = "*"


def kinds_by_column(kinds: Kinds, names: Sequence[str]) -> dict[str, str]:
    """One kind for all columns, or a mapping by name or position, as a mapping by name."""
    if kinds is None:
        return {}
    if not (isinstance(kinds, str) or hasattr(kinds, "items")):
        raise TallyError(
            f"kinds cannot be {quoted(kinds)}.\n"
            'Pass one kind, or a mapping from column to kind, such as {"zip": "categorical"}.'
        )
    given: dict[object, str] = {OTHERS: kinds} if isinstance(kinds, str) else dict(kinds.items())
    for kind in given.values():
        if kind not in TYPE_OF_KIND:
            raise not_found("kind", kind, TYPE_OF_KIND)
    resolved = dict.fromkeys(names, given.pop(OTHERS)) if OTHERS in given else {}
    if given:
        found = Matcher(names, fold=True).find(list(map(str, given)))
        for (key, kind), at in zip(given.items(), found, strict=True):
            if at >= 0:
                resolved[names[at]] = kind
            elif isinstance(key, int) and 0 <= key < len(names):
                resolved[names[key]] = kind
            else:
                raise not_found("column", key, names)
    return resolved


def with_kind(column: Column, kind: str | None, is_boolean: bool = False) -> Column:
    """The column with the type that its kind needs."""
    if kind is None or column.type == "counts":
        return column
    needed = TYPE_OF_KIND[kind] or ("number" if column.type == "number" or is_boolean else "text")
    if needed == column.type or (needed, column.type) == ("number", "date"):
        return column
    return replace(column, type=needed)
