"""Tables in memory and in files, made into sources to learn from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from tallybayes.errors import TallyError, counted, listed, not_found, quoted
from tallybayes.tables.arrays import SparseBatch, TextBatch
from tallybayes.tables.batch import COUNTS, Batch, Binding
from tallybayes.tables.frames import PolarsBatch, as_batch, as_column, is_instance
from tallybayes.tables.kinds import TYPE_OF_KIND, Kinds, kinds_by_column, with_kind
from tallybayes.tables.rows import MemoryPart, Reiterable, Rows, Source, memory_parts, read_weights
from tallybayes.tables.schema import Column, Retype
from tallybayes.tables.spelling import Matcher

if TYPE_CHECKING:
    import polars as pl

    from tallybayes.tables.files import Part as FilePiece
    from tallybayes.tables.files import TableFiles, TypedFiles

Result = TypeVar("Result")
_TARGET_NAMES = ("class", "label", "target", "类别", "标签")
_BLOCK_KINDS = (None, "multinomial", "complement", "bernoulli", "poisson")
# A lazy table takes its kinds from this many rows.
HEAD_ROWS = 10_000
_LAZY_CELLS = 2_000_000


class Like(Protocol):
    """What reading needs to know of a model."""

    columns: list[Column]
    target: Column
    named: bool

    @property
    def used(self) -> list[str]: ...

    def bind(self, batch: Batch) -> Batch: ...


def find_column(name: str, names: Sequence[str], place: str = "") -> str:
    at = Matcher(names, fold=True).find([name])[0]
    if at < 0:
        raise not_found("column", name, names, place)
    return names[at]


def find_target(names: Sequence[str]) -> str:
    """The one column whose name says that it is the target."""
    named = [name for name in names if name.strip().casefold() in _TARGET_NAMES]
    if len(named) == 1:
        return named[0]
    likely = named or list(dict.fromkeys([names[-1], *names]))
    raise TallyError(
        f"which column holds the label to predict? It could be {listed(likely, 12)}.\n"
        "Name it with --target COLUMN."
    )


def typed_columns(batch: Batch, kinds: Kinds) -> tuple[list[Column], dict[str, str]]:
    """A batch's columns with the types that their cells and the user's kinds give them."""
    if batch.width == 0:
        raise TallyError(
            f"the table has 0 feature(s) (shape=({batch.rows}, 0)) while a minimum of 1 is "
            "required.\nPass at least one column besides the label."
        )
    if isinstance(batch, SparseBatch) and kinds in _BLOCK_KINDS:
        return [Column(COUNTS, "counts")], kinds_by_column(kinds, [COUNTS])
    unnamed = ["text"] if isinstance(batch, TextBatch) else map("x{}".format, range(batch.width))
    names = batch.names or list(unnamed)
    given = kinds_by_column(kinds, names)
    columns = list(map(Column, names, batch.types()))
    for at, column in enumerate(columns if given else ()):
        kind = given.get(column.name)
        may_count = column.type == "category" and kind and TYPE_OF_KIND[kind] is None
        is_boolean = bool(may_count) and set(map(type, batch.coded_at(at).levels)) == {bool}
        columns[at] = with_kind(column, kind, is_boolean)
    return columns, given


def frame_source(
    data: Any, labels: Any, weights: Any = None, kinds: Kinds = None, like: Like | None = None
) -> Source:
    """A table in memory or a polars LazyFrame. Labels and weights may be names of its columns."""
    if is_instance(data, "polars", "LazyFrame"):
        return _lazy_source(data, labels, weights, kinds, like)
    batch, label_column, weight_column = _set_apart(data, labels, weights)
    given: dict[str, str] = {}
    if like:
        columns, named, target = like.columns, like.named, like.target
        like.bind(batch)
    else:
        columns, given = typed_columns(batch, kinds)
        named = batch.names is not None
        target = Column((label_column.names or [""])[0] or "y", "category")
        batch.bound(Binding(columns))
    parts = memory_parts(batch, label_column, weight_column)
    return Source(columns, parts, batch.rows, target, named, given)


def _set_apart(data: Any, labels: Any, weights: Any) -> tuple[Batch, Batch, Batch | None]:
    batch = as_batch(data)
    if names := [name for name in (labels, weights) if isinstance(name, str)]:
        if not hasattr(batch.data, "columns"):
            raise TallyError(
                f"{quoted(names[0])} names a column, but the rows are not a data frame.\n"
                "Pass the values themselves."
            )
        frame = batch.data
        for name in names:
            if name not in frame.columns:
                raise not_found("column", name, frame.columns)
        labels, weights = (frame[it] if isinstance(it, str) else it for it in (labels, weights))
        batch = as_batch(frame[[name for name in frame.columns if name not in names]])
    weight_column = None if weights is None else as_column(weights, "sample_weight")
    label_column = as_column(labels, "y")
    check_lengths(batch.rows, *(it.data for it in (label_column, weight_column) if it))
    return batch, label_column, weight_column


def lazy_frames(frame: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
    rows = max(_LAZY_CELLS // len(frame.collect_schema()), 1000)
    return iter(frame.collect_batches(chunk_size=rows))


def part_of(binding: Binding, data: Any, labels: Any, weights: Any, start: int) -> MemoryPart:
    """A later piece of a table whose first rows made the source."""
    batch, label_column, weight_column = _set_apart(data, labels, weights)
    return MemoryPart(batch.bound(binding), label_column, weight_column, start)


def check_lengths(rows: int, *columns: Any) -> None:
    for values in columns:
        if values is not None and not isinstance(values, str) and len(values) != rows:
            raise TallyError(
                f"there are {counted(rows, 'row')} but {len(values):,} labels or weights.\n"
                "Pass one for each row."
            )


def _lazy_source(
    frame: "pl.LazyFrame", labels: Any, weights: Any, kinds: Kinds, like: Like | None
) -> Source:
    import polars as pl

    labels, weights = (
        it.collect() if isinstance(it, pl.LazyFrame) else it for it in (labels, weights)
    )

    def with_columns(piece: "pl.DataFrame", start: int) -> tuple[Any, Any, Any]:
        rows = slice(start, start + piece.height)
        a, b = (it if it is None or isinstance(it, str) else it[rows] for it in (labels, weights))
        return piece, a, b

    def parts() -> Iterator[MemoryPart]:
        start = 0
        for piece in lazy_frames(frame):
            yield part_of(binding, *with_columns(piece, start), start)
            start += piece.height

    rows = frame.select(pl.len()).collect().item()
    check_lengths(rows, labels, weights)
    source = frame_source(*with_columns(frame.head(HEAD_ROWS).collect(), 0), kinds, like)
    binding = source.binding
    source.rows, source.parts = rows, Reiterable(parts)
    return source


@dataclass
class FilePart:
    """A piece of a file, with the target and weight columns set apart."""

    piece: "FilePiece"
    columns: list[Column]
    target: str | None = None
    weight: str | None = None

    def read(self) -> Rows:
        return self.rows_of(self.piece.read())

    def rows_of(self, frame: "pl.DataFrame") -> Rows:
        at = {name: position for position, name in enumerate(frame.columns)}
        batch = PolarsBatch(frame, frame.columns)
        batch.bound(Binding(self.columns, [at[column.name] for column in self.columns]))
        return Rows(
            batch,
            np.arange(self.piece.start, self.piece.start + batch.rows),
            None if self.target is None else batch.coded_at(at[self.target]),
            None if self.weight is None else read_weights(batch, at[self.weight]),
        )


@dataclass
class Roles:
    """What the user said about the columns of a file."""

    target: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    kinds: Kinds = None
    # Columns to read, but not to learn from, such as the groups of an evaluation.
    aside: Sequence[str] = ()


def type_files(files: "TableFiles", roles: Roles, like: Like | None = None) -> "TypedFiles":
    """The files' columns that the roles call for, typed."""
    target, weight, features, kinds = _cast_roles(files.names, roles, like)
    types = {name: needed for name, kind in kinds.items() if (needed := TYPE_OF_KIND[kind])}
    types[target] = "category"
    if weight:
        types[weight] = "number"
    aside = [find_column(name, files.names) for name in roles.aside]
    only = list(dict.fromkeys([*features, *types, *aside]))
    known = _columns_to_read(like) if like else []
    return files.typed(types=types, like=known, only=only)


def file_source(
    files: "TableFiles", typed: "TypedFiles", roles: Roles, like: Like | None = None
) -> Source:
    target, weight, features, kinds = _cast_roles(files.names, roles, like)
    by_name = {column.name: column for column in typed.columns}
    names = like.used if like else features
    columns = [with_kind(by_name[name], kinds.get(name)) for name in names]
    parts = [FilePart(piece, columns, target, weight) for piece in typed.parts]
    rows, notes = typed.estimated_rows, list(typed.notes)
    return Source(columns, parts, rows, by_name[target], True, kinds, notes, written=True)


def with_file_source(
    files: "TableFiles", roles: Roles, work: Callable[[Source], Result], like: Like | None = None
) -> Result:
    """Work on the files, and start again if a late cell overturns the types of the sample."""
    typed = type_files(files, roles, like)
    try:
        return work(file_source(files, typed, roles, like))
    except Retype:
        return work(file_source(files, typed.settled(), roles, like))


def files_like(files: "TableFiles", like: Like) -> "TypedFiles":
    """The columns that a model uses, read by its rules."""
    return files.typed(like=_columns_to_read(like), only=[])


def _columns_to_read(like: Like) -> list[Column]:
    refuse_matrix_model(like)
    used = set(like.used)
    return [column for column in like.columns if column.name in used]


def refuse_matrix_model(like: Like) -> None:
    if like.columns[0].type == "counts":
        raise TallyError(
            "this model was trained on a sparse matrix, so it cannot read a table.\n"
            "Use it from Python, with a matrix of the same columns."
        )


def _cast_roles(
    names: Sequence[str], roles: Roles, like: Like | None
) -> tuple[str, str | None, list[str], dict[str, str]]:
    wanted = roles.target or (like and like.target.name)
    target = find_column(wanted, names) if wanted else find_target(names)
    weight = None if roles.weight is None else find_column(roles.weight, names)
    if weight == target:
        raise TallyError(f"{quoted(target)} is both target and weight.\nName another column.")
    if like:
        return target, weight, [], {}
    others = {target, weight, *(find_column(name, names) for name in roles.ignore)}
    features = [name for name in names if name not in others]
    if not features:
        raise TallyError(
            f"there is no column to learn from besides {quoted(target)}.\n"
            "Check the separator (--separator), or ignore fewer columns."
        )
    kinds = kinds_by_column(roles.kinds, names)
    return target, weight, features, {name: kinds[name] for name in features if name in kinds}
