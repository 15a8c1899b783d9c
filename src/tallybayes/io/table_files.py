"""Opened files as one table, whose columns have names but no types yet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tallybayes.data.inference import Given
from tallybayes.data.schema import TYPE_OF_KIND, Column, ColumnType
from tallybayes.data.spelling import match_names
from tallybayes.errors import TallyError, not_found, translatable
from tallybayes.io.chunks import OpenFile
from tallybayes.io.options import ENCODING, HEADER, NO_HEADER, ReadOptions
from tallybayes.io.typed_files import TypedFiles

_OTHER_ENCODING = translatable(
    "{error} The file was read as {encoding}; if names look wrong, pass {option}."
)
_HAS_HEADER = translatable("{error} The first row was read as data; {option} makes it the names.")
_HAS_NO_HEADER = translatable("{error} If the first row is data, pass {option}.")


class TableFiles:
    """The files' columns are matched by name, or by position in a file with no header."""

    def __init__(self, sources: Sequence[OpenFile], options: ReadOptions) -> None:
        self.sources, self.options = sources, options
        self.names = list(sources[0].names)
        for file in sources:
            file.own_names = self._add_names(file)
        self._add_implied_zeros(self.names)

    def _add_names(self, file: OpenFile) -> dict[str, str]:
        first = self.sources[0]
        if not file.has_header and len(file.names) == len(first.names):
            return dict(zip(first.names, file.names, strict=True))
        own_names = match_names(self.names, file.names)
        matched = set(own_names.values())
        new = [name for name in file.names if name not in matched]
        self.names += new
        return own_names | {name: name for name in new}

    def _add_implied_zeros(self, wanted: Sequence[str]) -> None:
        """A sparse file has every feature, even one that none of its rows mentions."""
        for file in self.sources:
            if file.implied_zeros:
                implied = [name for name in wanted if re.fullmatch(file.implied_zeros, name)]
                file.own_names |= {name: name for name in implied}
                self.names = list(dict.fromkeys([*self.names, *implied]))

    def typed(
        self,
        types: Mapping[str, ColumnType] | None = None,
        like: Sequence[Column] = (),
        only: Sequence[str] | None = None,
        layouts: Sequence[Sequence[str]] = (),
        max_rows: int | None = None,
        kinds: Mapping[str, str] | None = None,
        is_alone: bool = False,
    ) -> TypedFiles:
        """Decide how to read each column.

        `types` forces types. `like` reads columns by a model's rules, and under its names.
        `only` limits which other columns are read. A model's columns never raise `Retype`.
        If there is no header, they stand as in the first of the `layouts` that is as wide.
        No part has more than `max_rows` rows. `kinds` are the user's, by the table's names, and
        `is_alone` says that there is only one column to learn from.
        """
        self._add_implied_zeros([column.name for column in like])
        wanted = self.names if only is None else self.find(only)
        types, kinds, declared = types or {}, kinds or {}, self.sources[0].types
        given: dict[str, Given] = {
            name: None if TYPE_OF_KIND.get(kinds.get(name, "")) else declared.get(name)
            for name in wanted
        }
        given |= dict(zip(self.find(list(types)), types.values(), strict=True))
        given |= dict(zip(self.find_like(like, layouts), like, strict=True))
        given = {name: given[name] for name in self.names if name in given}

        files = []
        for file in self.sources:
            if lacking := [name for name in given if name not in file.own_names]:
                raise not_found("column", lacking[0], file.names, file.label)
            if max_rows:
                smaller = [part for chunk in file.chunks for part in chunk.split(max_rows)]
                file = replace(file, chunks=smaller)
            files.append(file)
        return TypedFiles(files, self.names, given, kinds, self.options, is_alone)

    def find(self, wanted: Sequence[str]) -> list[str]:
        """The table's name for each wanted column."""
        found = match_names(wanted, self.names)
        for name in wanted:
            if name not in found:
                raise self._no_such_column(name)
        return [found[name] for name in wanted]

    def _no_such_column(self, name: str) -> TallyError:
        first = self.sources[0]
        error = not_found("column", name, self.names, first.label)
        hints = [(_OTHER_ENCODING, ENCODING)] if first.guessed_encoding else []
        if not first.has_header:
            hints.append((_HAS_HEADER, HEADER))
        elif re.fullmatch(r"column_[0-9]+", name):
            hints.append((_HAS_NO_HEADER, NO_HEADER))
        for template, option in hints:
            more = {"error": error.message, "option": option, "encoding": first.guessed_encoding}
            error = TallyError("no-such-column", template, **error.fields | more)
        return error

    def find_like(self, like: Sequence[Column], layouts: Sequence[Sequence[str]]) -> list[str]:
        """The table's name for each of a model's columns."""
        wanted, first = [column.name for column in like], self.sources[0]
        if first.has_header or not (wanted and any(layouts)):
            return self.find(wanted)
        # Numbered names are no guide: without the label's column, all the later ones move up.
        for layout in layouts:
            if len(layout) == len(self.names) and set(wanted) <= set(layout):
                numbered = dict(zip(layout, self.names, strict=True))
                return [numbered[name] for name in wanted]
        if not layouts[0]:  # trained in Python, perhaps on numbered names from such a file
            return self.find(wanted)
        longest = max(layouts, key=len)
        raise TallyError(
            "unfit-columns",
            "the file has no header and {found:columns}, which does not fit the model.\nGive it a "
            "header ({option} if it has one), or these {expected:columns} in order: {names:list}.",
            found=len(self.names),
            option=HEADER,
            expected=len(longest),
            names=longest,
        ).at(first.label)
