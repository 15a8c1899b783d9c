"""The texts that stand for a category once another program has stored it."""

import re
from collections.abc import Callable, Iterable

from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level

_ISO_DATE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[ T](.+))?")


def stored_spellings(value: Level) -> list[str]:
    """A value's own text, and how it reads when it has been kept as a boolean or a timestamp."""
    text = str(value)
    if text.lower() in ("true", "false"):
        return [text, text.lower(), text.title(), text.upper()]
    if date := _ISO_DATE.fullmatch(text):
        day, time = date[1], date[2] or "00:00:00"
        return [text, f"{day} {time}", f"{day}T{time}"]
    return [text]


def meanings(
    known: list[Level], fold: bool, spellings: Callable[[Level], Iterable[str]] = stored_spellings
) -> dict[str, int]:
    """Spellings of the known values, each with the index of the value that the model takes it for.

    A spelling that the model would not accept is left out.

    >>> meanings([True, "Basic"], fold=False)
    {'True': 0, 'true': 0, 'TRUE': 0, 'Basic': 1}
    """
    texts = list(dict.fromkeys(text for value in known for text in spellings(value)))
    indexes = Matcher(known, fold).find(texts).tolist()
    return {text: index for text, index in zip(texts, indexes, strict=True) if index >= 0}
