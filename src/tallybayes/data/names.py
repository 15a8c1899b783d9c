"""Column names: finding the one that a user means, and making one that is not taken."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count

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
