"""The one rule for a column's type and style, the same for frames and for files.

A dtype settles the type where there is one. Strings are counted into a `CellProfile`, and
`infer_columns` judges that.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from tallybayes.data.profiling import MANY_VALUES, SAMPLE_SIZE, STRAY_SHARE, CellProfile
from tallybayes.data.schema import (
    DAY_MONTH_ORDERS,
    DECIMAL_MARKS,
    NUMERIC_TYPES,
    TYPE_OF_KIND,
    Column,
    ColumnType,
    DateOrder,
    DecimalMark,
)
from tallybayes.errors import Message

# In a small table, this many distinct numbers are measurements and not codes.
_MANY_IN_A_SMALL_TABLE = 8

Style = TypeVar("Style", bound=str)
# What is known of a column beforehand: a model's rule, a type, or nothing.
Given = Column | ColumnType | None


class Hints(NamedTuple):
    """What is known of a table besides its cells. The defaults are those of a frame."""

    # Whether the container could have held numbers, so that its strings were meant as strings.
    is_typed: bool = True
    # Whether the table has only one column to learn from.
    is_alone: bool = False
    # What the user said, and the decimal mark that the format is sure to write.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    format_decimal: DecimalMark | None = None


def infer_columns(
    profiles: Mapping[str, CellProfile],
    given: Mapping[str, Given],
    kinds: Mapping[str, str],
    hints: Hints,
) -> dict[str, Column]:
    """Each profiled column's type, and the style in which its cells are written.

    A column's own cells tell its decimal mark, or its order of day and month. Failing that the
    table's other columns do, and then the model.
    """
    columns = {
        name: _typed(name, profile, given.get(name), kinds.get(name), hints)
        for name, profile in profiles.items()
    }

    def agreed(column_type: ColumnType, styles: Sequence[Style]) -> Style | None:
        alike = (profiles[name] for name in columns if columns[name].type == column_type)
        return agreed_style(alike, styles)

    table_mark = hints.format_decimal or agreed("number", DECIMAL_MARKS)
    table_order = agreed("date", DAY_MONTH_ORDERS)
    for name, column in columns.items():
        profile = profiles[name]
        if column.type == "number":
            mark = hints.decimal or _best_style(profile, DECIMAL_MARKS) or table_mark
            column = replace(column, decimal=mark or column.decimal)
        elif column.type == "date":
            order = hints.date_order or _best_style(profile, DAY_MONTH_ORDERS)
            if profile.counts["clear"] < profile.counts["date"]:
                order = order or table_order
            column = replace(column, date_order=order or column.date_order)
        is_guess = not (given.get(name) or name in kinds or profile.stored)
        # Where strings were meant as strings, a guess must not end in an error.
        is_doubtful = is_guess and hints.is_typed and misses_cells(column, profile)
        columns[name] = Column(name, "category") if is_doubtful else column
    return columns


def _typed(name: str, profile: CellProfile, given: Given, kind: str | None, hints: Hints) -> Column:
    """The column with its type, and with all else that a model fixes once and for all."""
    if isinstance(given, Column):
        return given
    needed = given or TYPE_OF_KIND.get(kind or "")
    found = needed or "category"
    if needed not in ("category", "text"):
        # With a kind, the user has said that the strings are not categories.
        found = detect_type(profile, hints.is_typed and not kind, hints.is_alone)
    spellings = {cell.strip().lower() for cell in profile.sample} if kind else set()
    is_boolean = bool(spellings) and spellings <= {"true", "false"} and not profile.counts["plain"]
    column = with_kind(Column(name, given or found), kind, is_boolean)
    if column.type == "number" and profile.units:
        return replace(column, units=_units(profile))
    if column.type == "date" and profile.short_years:
        return replace(column, first_year=first_year_for(profile.short_years))
    if column.type == "vector":
        return replace(column, length=profile.lengths.most_common()[0][0] if profile.lengths else 1)
    return replace(column, tokens=profile.has_tokens) if column.type == "text" else column


def with_kind(column: Column, kind: str | None, is_boolean: bool = False) -> Column:
    """The column with the type that its kind needs. Dates, times and vectors count as numbers."""
    if kind is None or (column.type == "vector" and kind != "categorical"):
        return column
    needed = TYPE_OF_KIND[kind] or ("number" if column.type == "number" or is_boolean else "text")
    if needed == column.type or (needed == "number" and column.type in NUMERIC_TYPES):
        return column
    return replace(column, type=needed)


def misses_cells(column: Column, profile: CellProfile) -> bool:
    """Whether some of the profiled cells cannot be read by the column's rule."""
    counts = profile.counts
    if column.type == "date":
        read = counts[column.date_order or "clear"] + counts["day_number"]
    else:
        read = counts[column.decimal if column.type == "number" else "time"]
    return column.type in NUMERIC_TYPES and read < profile.cells


def first_year_for(short_years: Iterable[int], today: dt.date | None = None) -> int:
    """The start of the hundred years in which a column's two-digit years lie.

    They should lie close together and near the present, and four times rather in the past than in
    the future. Later rows get as much room before them as after.

    >>> [first_year_for(years, dt.date(2025, 1, 1)) for years in ([40, 89], [26, 34], [95, 20])]
    [1915, 1980, 1958]
    """
    now = (today or dt.date.today()).year

    def ends(first: int) -> tuple[int, int]:
        years = [first + (year - first) % 100 for year in short_years]
        return min(years), max(years)

    def distance(span: tuple[int, int]) -> int:
        earliest, latest = span
        ahead = max(earliest - now, 0) + max(latest - now, 0)
        return (latest - earliest) + max(now - earliest, 0) + 4 * ahead

    earliest, latest = min(map(ends, range(now - 120, now + 1)), key=distance)
    return (earliest + latest + 1) // 2 - 50


def century_finding(column: Column, profile: CellProfile) -> Message | None:
    """Says how two-digit years were read, unless all lie in this century's past."""
    years = [column.first_year + (year - column.first_year) % 100 for year in profile.short_years]
    if column.type != "date" or all(2000 <= year <= dt.date.today().year for year in years):
        return None
    return Message(
        "century",
        "the two-digit years in {name:q} as {first} to {last} (if not, write them in full)",
        name=column.name,
        first=min(years),
        last=max(years),
    )


def detect_type(profile: CellProfile, declared: bool = False, is_alone: bool = False) -> ColumnType:
    """The type that a column's cells give it.

    In a text file every cell is a string, so a few stray words among many numbers still make a
    number column, and the reader then refuses them. `declared` strings come from a container
    that could have held numbers, such as a frame or Parquet. They are numbers or dates only if
    all of them can be read, and only if they were not made strings on purpose.
    """
    counts = profile.counts
    numbers, dates = counts["number"], counts["date"]
    has_strings = counts["plain"] or counts["other"]
    if profile.stored and not (profile.stored in NUMERIC_TYPES and has_strings):
        return profile.stored
    if _are_vectors(profile):
        return "vector"
    # With a unit, a few whole numbers are names: 3G, 4G, 5G.
    if _units(profile) and (counts["fraction"] or len(profile.sample) >= _MANY_IN_A_SMALL_TABLE):
        return "number"
    if counts["time"] and counts["time"] >= profile.cells:
        return "time"
    # Excel's day numbers may stand among dates, but a stray date does not make numbers dates.
    day_numbers = counts["day_number"]
    if dates > day_numbers / 2 and _make_up_column(profile, dates + day_numbers, declared):
        return "date"
    are_codes = holds_codes(profile) or (declared and _are_meant_as_codes(profile))
    if numbers and not are_codes and _make_up_column(profile, numbers, declared):
        return "number"
    return "text" if _is_text(profile, is_alone) else "category"


def _are_vectors(profile: CellProfile) -> bool:
    """Whether the strings are lists of floats. A few pairs, such as [0.5, 1.5], name intervals."""
    if not profile.counts["fraction"] or profile.lengths.total() < profile.cells:
        return False
    is_varied = max(profile.lengths) > 2 or _are_many(len(profile.sample), profile.cells)
    return is_varied and profile.are_equally_long


def _units(profile: CellProfile) -> tuple[str, ...]:
    """The spellings of the one unit that every cell has. Beside a bare 800, 1.2k is not 1.2."""
    # Case and a plural do not matter: kg is KG, and lb is lbs. But m is neither M nor ms.
    stems = {unit.lower().removesuffix("s") if len(unit) > 2 else unit for unit in profile.units}
    stems = {stem.lower() if len(stem) > 1 else stem for stem in stems}
    if profile.units.total() < profile.cells or len(stems) != 1:
        return ()
    return tuple(sorted(profile.units, key=lambda unit: (-len(unit), unit)))


def _are_meant_as_codes(profile: CellProfile) -> bool:
    """Whether plain numbers were stored as strings on purpose, as postal codes are.

    Many distinct numbers were not, if they have fractions, or if a blank or a marker among them
    explains why the column stayed strings.
    """
    counts = profile.counts
    if counts["plain"] < counts["number"]:
        return False
    are_only_whole = counts["whole"] == counts["number"] and not counts["other"]
    return are_only_whole or not _are_many(len(profile.values), counts["number"])


def _are_many(distinct: int, cells: int) -> bool:
    """Whether so many distinct numbers, in so many cells, look like measurements."""
    return distinct >= min(MANY_VALUES, max(cells / 2, _MANY_IN_A_SMALL_TABLE))


def _make_up_column(profile: CellProfile, values: int, declared: bool) -> bool:
    """Whether this many numbers or dates make up the column, apart from gaps and mistakes."""
    counts = profile.counts
    if values >= counts["filled"]:
        return True
    many = _are_many(len(profile.values), values) or counts["date"] > 0
    if values >= (cells := profile.cells):
        # Among a few whole numbers, "-" or "None" may be a real category.
        return many or counts["number"] > counts["whole"]
    # Even a small table may have one mistake.
    most_strays = max(STRAY_SHARE * cells, 1 if values >= _MANY_IN_A_SMALL_TABLE else 0)
    return many and not declared and cells - values <= most_strays


def holds_codes(profile: CellProfile) -> bool:
    """Whether the digits would lose something as numbers: leading zeros, or precision."""
    counts = profile.counts
    return counts["dotted_code"] > 0 or (counts["code"] > 0 and counts["whole"] == counts["number"])


def _best_style(profile: CellProfile, styles: Sequence[Style]) -> Style | None:
    """The one of two decimal marks, or orders of day and month, that reads more of the column."""
    first, second = (profile.counts[style] for style in styles)
    if first == second:
        return None
    return styles[0] if first > second else styles[1]


def agreed_style(profiles: Iterable[CellProfile], styles: Sequence[Style]) -> Style | None:
    """The style of all those columns that show one. It serves for a column that shows none."""
    shown = {style for profile in profiles if (style := _best_style(profile, styles))}
    return shown.pop() if len(shown) == 1 else None


# Whether strings are text to be split into words, rather than categories or identifiers

# Words are counted in the start of about this many of a profile's sample.
_COUNTED_CELLS, _COUNTED_CHARACTERS = 200, 120
# The fewer words a cell has, the more the cells must vary to be text. Each line gives the mean
# number of words, and then the share of cells or the number of them that must be distinct.
_TEXT_LENGTHS = ((7.0, 0.1, 30), (4.0, 0.5, 100), (2.5, 0.8, SAMPLE_SIZE))
# Shorter cells still are text if they hardly ever repeat, although their words do.
_SHORT_SHARE, _SHORT_FEWEST, _SHORT_ENOUGH = 0.8, 20, 10_000
# A word in more than this share of the cells tells none of them apart: "Customer 17".
_CONSTANT_SHARE = 0.9

# Scripts written without spaces: Thai, Japanese kana and Chinese characters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(rf"[{_UNSPACED}]+|[^\s{_UNSPACED}]+")
# Three letters, so that units such as kg are not words.
_WORD = re.compile(rf"[{_UNSPACED}]{{2,}}|\W*[^\W\d_]{{3,}}\D*")


def _is_text(profile: CellProfile, is_alone: bool) -> bool:
    """A few sentences that recur are a form's answers, unless the table has no other evidence."""
    sample, filled = profile.sample, profile.counts["filled"] - profile.counts["plain"]
    if filled <= profile.counts["plain"]:
        return False
    counted = sorted(sample)[:: len(sample) // _COUNTED_CELLS + 1]
    words = sum(map(count_words, counted)) / max(len(counted), 1)
    if is_alone and words >= _TEXT_LENGTHS[0][0]:
        return True
    for fewest_words, share, enough in _TEXT_LENGTHS:
        if words >= fewest_words:
            return len(sample) >= min(share * filled, enough)
    needed = max(min(_SHORT_SHARE * filled, _SHORT_ENOUGH), _SHORT_FEWEST)
    return profile.distinct >= needed and _share_words(sample) and not _are_names(sample)


def count_words(cell: str) -> float:
    """Words in the start of a cell. Two Chinese characters count as one; numbers do not count."""
    spaced, characters = _UNSPACED_CHARACTER.subn(" ", cell[:_COUNTED_CHARACTERS])
    has_letters = (word.lower() != word.upper() or word.isalpha() for word in spaced.split())
    return characters / 2 + sum(has_letters)


def _share_words(sample: Sequence[str]) -> bool:
    """Whether most cells have several tokens, and among them a word that some other cells have.

    Lines of a bank statement do: "GROCO 84359", "FUELCO 59914", "GROCO 51604".
    """
    token_lists = (_TOKEN.findall(cell[:_COUNTED_CHARACTERS].lower()) for cell in sample)
    word_sets = [set(filter(_WORD.fullmatch, tokens)) for tokens in token_lists if len(tokens) > 1]
    cells_with = Counter(word for words in word_sets for word in words)
    most = _CONSTANT_SHARE * len(sample)
    shared = {word for word, cells in cells_with.items() if 1 < cells <= most}
    return sum(not shared.isdisjoint(words) for words in word_sets) > len(sample) / 2


def _are_names(sample: Sequence[str]) -> bool:
    """Whether most cells are only capitalised words. "Ann Lee" and "ANN COLE" identify people."""
    capitalised = (cell for cell in sample if cell.istitle() or cell.isupper())
    return sum(not any(map(str.isdigit, cell)) for cell in capitalised) > len(sample) / 2
