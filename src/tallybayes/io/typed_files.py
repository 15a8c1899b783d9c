"""Files with a rule for each column, cut into parts that can be read apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from tallybayes.data.schema import NUMERIC_TYPES, Column, Retype
from tallybayes.data.spelling import merged_spellings, spelling_note
from tallybayes.data.values import are_booleans
from tallybayes.errors import Message
from tallybayes.io.column_findings import column_findings
from tallybayes.io.column_rules import ColumnRule, Given, make_rules, refuse_unclear_decimals
from tallybayes.io.options import ReadOptions
from tallybayes.io.paths import Place
from tallybayes.io.type_scan import MatchedFile, TypeScan
from tallybayes.io.typed_chunk import Distinct, TypedChunk


class TypedFiles:
    """The rules of a large file are guessed from a sample, and each part checks them as it is read.

    If a part raises `Retype`, call `settle` and start again.
    """

    def __init__(
        self,
        files: Sequence[MatchedFile],
        names: Sequence[str],
        given: Mapping[str, Given],
        options: ReadOptions,
    ) -> None:
        self._files, self._names, self._given, self._options = files, names, given, options
        types = {
            name: known.type if isinstance(known, Column) else known
            for name, known in given.items()
        }
        self._use(TypeScan(files, types, options).sampled())

    def _use(self, scan: TypeScan) -> None:
        hints = {matched.file.decimal_hint for matched in self._files}
        decimal_hint = hints.pop() if len(hints) == 1 else None
        rules = make_rules(scan, self._given, self._options, decimal_hint)
        guessed = [
            name
            for name, known in self._given.items()
            if not (scan.is_complete or isinstance(known, Column))
        ]
        if any(rules[name].has_faults for name in guessed):
            self._use(scan.completed())
            return
        refuse_unclear_decimals(rules, scan.profiles, self._files[0].file.label)

        self._scan = scan
        self.columns = [rule.column for rule in rules.values()]
        # The table's names for the columns whose every cell is a number, a date or a time.
        self.numeric = {name for name, rule in rules.items() if rule.column.type in NUMERIC_TYPES}
        self.estimated_rows = scan.estimated_rows
        self.parts = list(self._parts(rules, frozenset(guessed)))
        detected = {name for name, known in self._given.items() if known is None}
        self.notes = self._notes(column_findings(rules, scan.profiles, detected, self._options))

    def settle(self) -> None:
        """Type the files from all of their rows, after which no part raises `Retype`."""
        if not self._scan.is_complete:
            self._use(self._scan.completed())

    def holds_booleans(self, name: str) -> bool:
        profile = self._scan.profiles.get(name)
        is_written = profile and not profile.counts["plain"] and are_booleans(profile.sample)
        return bool(is_written) or self._scan.dtypes.get(name) == pl.Boolean

    def refuse_unusable(self) -> None:
        """Raise the error of any column whose values no model can use, such as a struct."""
        if errors := list(self._scan.unusable.values()):
            raise errors[0].at(self._files[0].file.label)

    def collect(self) -> pl.DataFrame:
        """The whole table, with spellings merged. `columns` and `notes` then describe it."""
        try:
            frames, distinct = self._read_all()
        except Retype:
            self.settle()
            frames, distinct = self._read_all()
        table = pl.concat(frames, how="vertical_relaxed")
        for index, column in enumerate(self.columns):
            cells = table.to_series(index).alias("")
            is_folded = column.fold and column.type == "category" and cells.dtype == pl.String
            if is_folded and _may_vary(cells, [seen.get(column.name) for seen in distinct]):
                table.replace_column(index, self._merged(cells, column.name).alias(column.name))
        return table

    def _read_all(self) -> tuple[list[pl.DataFrame], list[Distinct]]:
        # Two at a time, so that one is parsed while the other is fetched and checked.
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(TypedChunk.read_with_distinct, self.parts))
        return [frame for frame, _ in results], [distinct for _, distinct in results]

    def _merged(self, cells: pl.Series, name: str) -> pl.Series:
        values, counts = cells.drop_nulls().value_counts().get_columns()
        if not (mapping := merged_spellings(values.to_list(), counts.to_list())):
            return cells
        if (note := spelling_note(name, mapping)) not in self.notes:
            self.notes.append(note)
        return cells.replace(mapping)

    def _parts(
        self, rules: Mapping[str, ColumnRule], guessed: frozenset[str]
    ) -> Iterator[TypedChunk]:
        start = 0
        for file, own_names in self._files:
            names = {name: own_names.get(name) for name in self._names}
            for chunk in file.chunks:
                yield TypedChunk(chunk, start, rules, names, guessed, self._scan.is_declared)
                start += chunk.size

    def _notes(self, about_columns: list[Message]) -> list[Message]:
        """One note for each way in which files were saved."""
        labels: dict[tuple[Message, ...], list[Place]] = {}
        for file, _ in self._files:
            labels.setdefault((*file.findings, *about_columns), []).append(file.label)
        return [
            Message(
                "how-read", "{files}: {findings:join}.", files=_file_names(same), findings=findings
            )
            for findings, same in labels.items()
            if findings
        ]


def _file_names(labels: Sequence[Place]) -> Place:
    if len(labels) == 1:
        return labels[0]
    return Message("files", "{first} and {more:,} more", first=labels[0], more=len(labels) - 1)


def _may_vary(cells: pl.Series, seen: Iterable[list[str] | None]) -> bool:
    """A quick test that spares most columns from counting their spellings."""
    seen = list(seen)
    if None not in seen:
        values = list({value for part in seen for value in part or ()})
        return bool(merged_spellings(values, [1] * len(values)))
    # Identifiers in one case, with no spaces or full stops, have only one spelling each.
    return all(cells.str.contains(f"[^-_0-9{case}]").any() for case in ("A-Z", "a-z"))
