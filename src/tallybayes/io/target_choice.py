"""Which column holds the labels, when the user has not said."""

import polars as pl

from tallybayes.data.limits import MAX_CLASSES
from tallybayes.errors import Option, TallyError, listed
from tallybayes.io.layout import TARGET_NAMES
from tallybayes.io.table_files import TableFiles

_TARGET = Option("--target COLUMN", "target")
# With more distinct numbers than this, a column is a quantity. With fractions it takes fewer.
_MOST_WHOLE_LABELS, _MOST_FRACTION_LABELS = 50, 4
# Labels usually stand last or first, and are few.
_FEW_LABELS = 30
_MOST_SUGGESTED = 12
_LABEL_DTYPES = (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


def find_target(files: TableFiles) -> str:
    """The column that the format marks, or the one whose name says that it is the target."""
    if marked := files.sources[0].target:
        return marked
    named = [name for name in files.names if name.strip().casefold() in TARGET_NAMES]
    if len(named) == 1:
        return named[0]
    if likely := named or likely_targets(files):
        raise TallyError(
            "no-target",
            "which column holds the label to predict? It could be {likely}.\n"
            "Name it with {option}.",
            likely=listed(likely, _MOST_SUGGESTED),
            names=likely,
            option=_TARGET,
        )
    raise TallyError(
        "no-target",
        "which column holds the label to predict? None of {names:list} has a few values that "
        "recur.\nName it with {option}.",
        names=files.names,
        option=_TARGET,
    )


def likely_targets(files: TableFiles) -> list[str]:
    """The columns that could be learned as labels, likeliest first, going by a sample."""
    file = files.sources[0]
    rows = (file.sample or file.chunks[0]).cells()
    labels = {cells.name: count for cells in rows if (count := _count_labels(cells.alias("")))}
    ends = {file.names[-1]: 0, file.names[0]: 1}

    def rank(name: str) -> tuple[int, int]:
        return ends.get(name, len(ends)) if labels[name] <= _FEW_LABELS else len(ends), labels[name]

    return sorted(labels.keys() - set(file.remarks), key=lambda name: (*rank(name), name))


def _count_labels(cells: pl.Series) -> int | None:
    """The number of distinct values, if they could be classes."""
    if not (cells.dtype.is_numeric() or cells.dtype in _LABEL_DTYPES):
        return None
    distinct = cells.drop_nulls().unique().cast(pl.String).str.strip_chars()
    numbers = distinct.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    most = MAX_CLASSES
    if numbers.count() > len(distinct) / 2:
        most = _MOST_FRACTION_LABELS if (numbers % 1 != 0).any() else _MOST_WHOLE_LABELS
    return len(distinct) if 2 <= len(distinct) <= min(most, max(cells.count() / 2, 2)) else None
