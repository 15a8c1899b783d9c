"""The options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from tallybayes.errors import TallyError, quoted

if TYPE_CHECKING:
    from tallybayes.io.file_inputs import Roles
    from tallybayes.model.settings import Settings

Data = Annotated[str, Parameter(help="A table: CSV, Excel, Parquet, JSON Lines, or - for a pipe.")]
ModelFile = Annotated[Path, Parameter(help="A model file.")]
ModelOutput = Annotated[Path, Parameter(alias="-o", help="The model file to write.")]
Costs = Annotated[
    list[str] | None,
    Parameter(
        metavar="LABEL=C",
        allow_leading_hyphen=True,
        help="Missing this label costs C, and any other 1. Changes decisions, not probabilities.",
    ),
]
Json = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
Jobs = Annotated[int | None, Parameter(help="The number of threads. By default, every core.")]
Scheduler = Annotated[
    str | None,
    Parameter(
        metavar="ADDRESS", help="Run on this Dask cluster, whose workers can read the files."
    ),
]
Verbatim = Annotated[
    bool, Parameter(help="In CSV, put no apostrophe before text that a spreadsheet would run.")
]


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    target: Annotated[str | None, Parameter(metavar="COL")] = None
    """The column to predict. By default, the one named class, label, target, 类别 or 标签."""
    kind: Annotated[
        list[str] | None,
        Parameter(
            metavar="[COL=]KIND",
            help="How to treat a column, or all: categorical, numeric, date, text, gaussian, "
            "poisson, bernoulli, multinomial or complement.",
        ),
    ] = None
    ignore: Annotated[list[str] | None, Parameter(metavar="COL")] = None
    """A column not to learn from."""
    weight: Annotated[str | None, Parameter(metavar="COL")] = None
    """The column that says how many rows each row stands for."""
    pairs: int | None = None
    """The most pairs of columns that the tuned model may add. 0 is strictly naive."""
    classic: bool = False
    """Train the textbook model in place of the tuned one."""
    alpha: float | None = None
    """Classic: added to every count. 0 is maximum likelihood; the default, 1, is Laplace."""
    prior: str | None = None
    """Classic: smoothed (the default), empirical, uniform, or shares such as yes=0.3,no=0.7."""
    unseen: Literal["skip", "count"] | None = None
    """Classic: an unseen category gives no evidence (the default), or has a count of zero."""
    ddof: int | None = None
    """Classic: variances divide by n minus this. The default is 1."""

    def settings(self) -> "Settings":
        from tallybayes.model.settings import classic_settings, tuned_settings

        names = ("alpha", "prior", "unseen", "ddof")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if not self.classic:
            if given:
                raise TallyError(
                    f"--{next(iter(given))} is a setting of the classic model.\nAdd --classic."
                )
            return tuned_settings("auto" if self.pairs is None else self.pairs)
        if self.pairs is not None:
            raise TallyError("the classic model has no pairs.\nDrop --pairs or --classic.")
        if self.prior and "=" in self.prior:
            given["prior"] = numbers_by_label(self.prior.replace("，", ",").split(","), "--prior")
        return classic_settings(**given)

    def roles(self, aside: Sequence[str] = ()) -> "Roles":
        from tallybayes.data.kinds import OTHERS
        from tallybayes.io.file_inputs import Roles

        pairs = (text.rpartition("=") for text in self.kind or ())
        kinds = {name or OTHERS: kind.strip().lower() for name, _, kind in pairs}
        return Roles(self.target, self.weight, self.ignore or (), kinds, aside)


@Parameter(name="*", group=Group("Reading files (each is detected unless given)", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str | None = None
    """Such as utf-8, gbk or utf-16."""
    separator: str | None = None
    """One character, or comma, semicolon, tab, pipe, space or none."""
    quotes: Annotated[bool, Parameter(negative="--no-quotes")] = True
    """Whether the double quote encloses cells."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns."""
    skip_rows: int | None = None
    """Lines above the table."""
    skip_footer: int | None = None
    """Rows below the table, such as totals."""
    sheet: str | None = None
    """The Excel sheet, by name or by number from 1."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    date_order: Literal["ymd", "dmy", "mdy"] | None = None
    """The order of year, month and day."""
    missing: Annotated[list[str] | None, Parameter(metavar="CELL", allow_leading_hyphen=True)] = (
        None
    )
    """Another cell that means "empty"."""
    not_missing: Annotated[list[str] | None, Parameter(metavar="CELL")] = None
    """A usual marker, such as NA, that is a real value here."""
    case_sensitive: bool = False
    """Keep spellings apart that differ in case, spacing or width."""


DEFAULT_MODEL, DETECT = ModelOptions(), FileOptions()


def numbers_by_label(texts: Sequence[str] | None, flag: str) -> dict[str, float]:
    """Arguments of the form LABEL=NUMBER."""
    numbers = {}
    for text in texts or ():
        label, equals, number = text.rpartition("=")
        try:
            numbers[label.strip()] = float(number if equals else "")
        except ValueError:
            raise TallyError(
                f"{flag} cannot be {quoted(text)}.\nWrite a label, = and a number."
            ) from None
    return numbers
