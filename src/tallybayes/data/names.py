"""Column names: finding the one that a user means, and making one that is not taken."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from numbers import Integral

from tallybayes.data.schema import OTHERS, TYPE_OF_KIND, Kinds
from tallybayes.data.spelling import Matcher
from tallybayes.errors import TallyError, not_found


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Pair each wanted name with one of `names`, and leave out those that have no match.

    Exact matches are paired first. The rest may differ in spacing, letter case or width.
    No name is paired twice.

    >>> match_names(["Age", "age", "home town", "pay"], ["age", "Home  Town"])
    {'age': 'age', 'home town': 'Home  Town'}
    """
    present = set(names)
    pairs = {name: name for name in wanted if name in present}
    unpaired = [name for name in wanted if name not in pairs]
    if not unpaired:
        return pairs
    free = [name for name in names if name not in pairs]
    taken = set()
    for name, index in zip(unpaired, Matcher(free, fold=True).find(unpaired).tolist(), strict=True):
        if index >= 0 and index not in taken:
            pairs[name] = free[index]
            taken.add(index)
    return pairs


def find_column(name: str, names: Sequence[str], place: object = "") -> str:
    """The one of `names` that `name` means. If there is none, the error suggests the nearest."""
    pairs = match_names([name], names)
    if name not in pairs:
        raise not_found("column", name, names, place)
    return pairs[name]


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


def unused_names(
    wanted: Iterable[str],
    taken: Iterable[str],
    *,
    key: Callable[[str], str] = str,
    join: Callable[[str, str], str] = str.__add__,
) -> list[str]:
    """The wanted names, numbered where they would clash with a taken name or with each other.

    Two names clash if their `key` is equal. `join` makes a name of a stem and a suffix, which
    may be empty; a database can use it to cut the stem to a length limit.

    >>> unused_names(["p", "q", "p"], taken=["p"])
    ['p_2', 'q', 'p_3']
    """
    taken_keys, names = set(map(key, taken)), []
    for stem in wanted:
        candidates = (join(stem, f"_{number}" if number > 1 else "") for number in count(1))
        name = next(candidate for candidate in candidates if key(candidate) not in taken_keys)
        taken_keys.add(key(name))
        names.append(name)
    return names


def unused_name(name: str, taken: Iterable[str]) -> str:
    """A name for a new column that overwrites none of the user's."""
    return unused_names([name], taken)[0]


def refuse_repeated_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name, times in Counter(names).items() if times > 1)
        raise TallyError(
            "repeated-column", "two columns are named {name:q}.\nRename or drop one.", name=repeated
        )
