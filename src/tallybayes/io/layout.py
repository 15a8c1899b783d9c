"""Where the table stands among a file's rows, and what its fields are called."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.names import unused_names
from tallybayes.data.spelling import trimmed
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import check_width, no_data_rows
from tallybayes.io.header import (
    VALUE,
    Row,
    column_cells,
    is_header,
    is_rule,
    is_units,
    numbered_names,
)
from tallybayes.io.margins import count_filled, count_titles, usual_width
from tallybayes.io.options import HEADER, NO_HEADER, SKIP_ROWS, ReadOptions
from tallybayes.io.paths import Place

HEAD_ROWS = 200
# A column of one of these names is the target, unless the user names another.
TARGET_NAMES = ("class", "label", "target", "类别", "标签")
# An unnamed column that is filled in no more of the rows holds what spilt from other cells.
_SPILT_SHARE = 0.1


@dataclass(frozen=True)
class Layout:
    """How the rows of a file, blank ones apart, make a table."""

    # A name for each field of a row. None marks a field that is empty throughout, and dropped.
    fields: tuple[str | None, ...]
    # How many fields most rows have, and how many a row must have: unnamed ones may be cut off.
    width: int
    fewest_fields: int
    # The header's cells as written, or none if the file has no header.
    header: tuple[str, ...] = ()
    # The rows above the data: titles, the header, a line under it, and units.
    first_data_row: int = 0
    # Unnamed fields that the first rows leave mostly empty. `settled` decides what they are.
    sparse: tuple[str, ...] = ()
    # As in `OpenFile`.
    remarks: tuple[str, ...] = ()
    repeated: tuple[str, ...] = ()
    findings: tuple[Message, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in self.fields if name is not None]

    @property
    def may_repeat_header(self) -> bool:
        """Whether a later row that equals the header is sure to be a copy of it, and no data."""
        words = [cell for cell in self.header if cell.strip() and not VALUE.fullmatch(cell)]
        return len(words) > 1

    def settled(self, filled: Mapping[str, int], rows: int) -> "Layout":
        """The layout, once the filled cells of each sparse field are counted in the whole file."""
        empty = {name for name in self.sparse if not filled[name]}
        spilt = tuple(name for name in self.sparse if 0 < filled[name] <= _SPILT_SHARE * rows)
        finding = Message(
            "spilt-cells",
            "the unnamed and nearly empty {names:list} not learned from, as a cell that holds the "
            "separator may have spilt there",
            names=spilt,
        )
        return replace(
            self,
            fields=tuple(None if name in empty else name for name in self.fields),
            sparse=(),
            remarks=self.remarks + spilt,
            findings=(*self.findings, finding) if spilt else self.findings,
        )


def find_layout(
    head: Sequence[Row],
    options: ReadOptions,
    label: Place,
    like: InputSchema | None = None,
    used: Collection[int] | None = None,
) -> Layout:
    """Lay out a table from its first rows that are not blank.

    `used` holds the positions of the fields with content anywhere in the file, if that is known.
    """
    if not head:
        raise no_data_rows(label)
    check_width(max(map(len, head)), label)
    titles = 0 if options.skip_rows is not None else count_titles(head)
    first, below = head[titles], head[titles + 1 :]
    is_underlined = bool(below) and is_rule(below[0]) and options.header is not False
    if is_underlined:
        below = below[1:]
    unnamed = _unnamed_position(first, below, like)
    aligned = first if unnamed is None else [*first[:unnamed], "", *first[unnamed:]]
    has_header = options.header
    if has_header is None:
        has_header = is_underlined or is_header(aligned, below, like)
    if has_header and not below:
        raise no_data_rows(label, first)
    if has_header and any(map(trimmed, first)):
        layout = _named_layout(first, below, unnamed, label)
    else:
        layout = _numbered_layout(below if has_header else head[titles:], used)

    has_units = has_header and options.skip_rows is None and is_units(below[0], below[1:])
    findings = _skipped_findings(titles, has_units) + layout.findings
    if layout.may_repeat_header and first in below:
        findings += (Message("repeated-header", "repeats of the header skipped"),)
    above_data = titles + has_header + is_underlined + has_units
    return replace(layout, first_data_row=above_data, findings=findings)


def _unnamed_position(first: Row, below: Sequence[Row], like: InputSchema | None) -> int | None:
    """If the first row is one field short of all others, the column that it leaves unnamed.

    R writes no name above its row names. Otherwise it is the label that was left out.
    A model knows which it was in training.
    """
    is_short = all(len(row) == len(first) + 1 for row in below)
    if not (is_short and len(first) > 1 and any(column_cells(below, len(first)))):
        return None
    trained, numbered = like.header if like else [], numbered_names(len(first) + 1)
    if trained[1:2] == [trimmed(first[0])] and trained[0] == numbered[0]:
        return 0
    if trained == [*map(trimmed, first), numbered[-1]]:
        return len(first)
    if len(below) < 2:
        return None
    cells = column_cells(below, 0)
    are_fractions = any(VALUE.fullmatch(cell) and "." in cell for cell in cells)
    return 0 if len(set(cells)) == len(cells) and not are_fractions else len(first)


def _named_layout(header: Row, body: Sequence[Row], unnamed: int | None, label: Place) -> Layout:
    written = [trimmed(cell) for cell in header]
    if unnamed is not None:
        written.insert(unnamed, "")
    names, repeated = _distinct_names(written, label)
    sparse = tuple(
        name
        for position, name in enumerate(names)
        if not written[position] and count_filled(column_cells(body, position)) < len(body) / 2
    )
    fewest = max(position for position, name in enumerate(names, 1) if name not in sparse)

    fields: list[str | None] = list(names)
    width = usual_width(body)
    # Rows may end in a separator that the header lacks; a cell out there is refused when read.
    if not any(any(column_cells(body, position)) for position in range(len(names), width)):
        fields += [None] * (width - len(names))

    findings = []
    if repeated:
        renamed = [name for name, old in zip(names, written, strict=True) if old and name != old]
        findings.append(Message("renamed", "repeated names read as {names:list}", names=renamed))
    if unnamed == 0:
        findings.append(Message("row-names", "the unnamed first column holds row names"))
    elif unnamed is not None:
        findings.append(
            Message("unnamed-last", "the unnamed last column named {name:q}", name=names[-1])
        )
    return Layout(
        tuple(fields),
        min(width, len(fields)),
        fewest,
        tuple(header),
        sparse=sparse,
        remarks=(names[0],) if unnamed == 0 else (),
        repeated=tuple(repeated),
        findings=tuple(findings),
    )


def _distinct_names(written: Sequence[str], label: Place) -> tuple[list[str], list[str]]:
    """A name of its own for each field, and the names that were written more than once."""
    repeated = [name for name, times in Counter(written).items() if name and times > 1]
    for name in repeated:
        if name.casefold() in TARGET_NAMES:
            raise repeated_target(name, label)
    first_positions = {name: position for position, name in reversed(list(enumerate(written)))}
    first_positions.pop("", None)
    names, numbered = list(written), numbered_names(len(written))
    others = sorted(set(range(len(names))) - set(first_positions.values()))
    wanted = [written[position] or numbered[position] for position in others]
    for position, name in zip(others, unused_names(wanted, first_positions), strict=True):
        names[position] = name
    return names, repeated


def repeated_target(name: str, label: Place) -> TallyError:
    return TallyError(
        "repeated-target",
        "the column name {name:q} is repeated: it appears twice, so the labels could be in "
        "either.\nRename one of them, or pass {option} if the first row is data.",
        name=name,
        option=NO_HEADER,
    ).at(label)


def _numbered_layout(body: Sequence[Row], used: Collection[int] | None) -> Layout:
    """Without names, only empty fields at the ends are surely not columns."""
    width = usual_width(body)
    if used is None:
        filled = [position for position in range(width) if any(column_cells(body, position))]
        start, stop = 0, max(filled, default=0) + 1
    else:
        start, stop = min(used, default=0), max(used, default=0) + 1
    names = numbered_names(stop - start)
    finding = Message(
        "no-header",
        "no header, so the columns are {first} to {last} ({option})",
        first=names[0],
        last=names[-1],
        option=HEADER,
    )
    fields = (*[None] * start, *names, *[None] * (width - stop))
    return Layout(fields, width, stop, findings=(finding,))


def _skipped_findings(titles: int, has_units: bool) -> tuple[Message, ...]:
    findings = []
    if titles:
        findings.append(
            Message(
                "titles",
                "{count:rows} of titles skipped ({option})",
                count=titles,
                option=SKIP_ROWS,
            )
        )
    if has_units:
        findings.append(
            Message("units", "a row of units under the header skipped ({option})", option=SKIP_ROWS)
        )
    return tuple(findings)
