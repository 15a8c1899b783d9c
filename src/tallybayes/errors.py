"""The product's own error and warning, and the wording they share."""

import difflib
from collections.abc import Iterable


class TallyError(ValueError):
    """Bad input. The message says where, what was found, and what to do."""


class TallyWarning(UserWarning):
    """Something worth knowing about a result, such as a column that was left out."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's name or cell for a message: in quotes, and short."""
    text = str(value)
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listed(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    shown = ", ".join(quoted(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(number: float, noun: str) -> str:
    """A number with its noun: "1 row", "1,200 rows"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,.12g} {noun if number == 1 else plural}"


def not_found(noun: str, name: object, known: Iterable[object], place: str = "") -> TallyError:
    """The error for a misspelt column, label or sheet, with the nearest name."""
    names = [str(item) for item in known]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    advice = f"Did you mean {quoted(nearest[0])}?" if nearest else f"There is: {listed(names)}."
    prefix = f"{place}: " if place else ""
    return TallyError(f"{prefix}there is no {noun} {quoted(name)}.\n{advice}")
