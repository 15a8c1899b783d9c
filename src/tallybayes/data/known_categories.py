"""New rows for a model may come in another container than its training rows did.

A frame's True is a file's "true". Both must be counted as the one category that the model knows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tallybayes.data.source import Rows
from tallybayes.data.spelling import Matcher, folded
from tallybayes.data.values import Coded, Level, code_objects


class KnownCategories:
    """A model's categories, by column."""

    def __init__(self, values: Mapping[str, Sequence[Level]]) -> None:
        self._values = {name: known for name, known in values.items() if known}
        self._matchers: dict[str, Matcher] = {}

    def respelled(self, rows: Rows) -> Rows:
        """The rows, with each category that the model knows in the form that it knows."""
        batch, changed = rows.batch, {}
        for name in self._values:
            codes, levels = batch.categories(name)
            forms = self.known_forms(name, levels, batch.column(name).fold)
            if forms != list(levels):
                new_codes, new_levels = code_objects(forms)
                coded = Coded(np.append(new_codes, np.int32(-1))[codes], new_levels)
                changed[batch.binding.positions[name]] = coded
        if not changed:
            return rows
        batch = batch.take(slice(None))
        batch.known_codes |= changed
        return replace(rows, batch=batch)

    def known_forms(self, name: str, levels: Sequence[Any], fold: bool) -> list[Any]:
        known = self._values[name]
        if name not in self._matchers:
            self._matchers[name] = Matcher(known, fold)
        places = self._matchers[name].find(levels).tolist()
        return [
            level if place < 0 or _only_spelt_apart(level, known[place]) else known[place]
            for level, place in zip(levels, places, strict=True)
        ]


def _only_spelt_apart(value: Any, known: Level) -> bool:
    """Spellings such as "Pro" and "pro" are counted apart, and merged later into the commonest."""
    if not (isinstance(value, str) and isinstance(known, str)):
        return False
    return value == known or folded(value) == folded(known)
