"""The options that several commands share."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import CoercionError, Group, Parameter, Token

from tallybayes.cli.console import print_blocks, print_json
from tallybayes.display import Block, as_markdown
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from tallybayes.decisions import Costs, DecisionRule
    from tallybayes.io.file_inputs import Roles
    from tallybayes.model.settings import Settings

# A Chinese keyboard gives the full-width sign.
_EQUALS_SIGNS = "=＝"


def _whole_number(_hint: object, tokens: Sequence[Token]) -> int:
    try:
        return int(tokens[0].value)
    except ValueError:
        raise CoercionError(token=tokens[0], target_type=int) from None


# The parser's own conversion would round 1.5 in silence.
WHOLE = Parameter(converter=_whole_number)


def between(low: float, high: float = math.inf) -> Callable[[object, float | None], None]:
    """A validator for a number that must lie from `low` to `high`."""

    def validate(_hint: object, number: float | None) -> None:
        if number is not None and not low <= number <= high:
            raise TallyError(
                "out-of-range",
                "{number:g} is too small. Use {low:g} or more."
                if high == math.inf
                else "{number:g} is out of range. Use a number from {low:g} to {high:g}.",
                number=number,
                low=low,
                high=high,
            )

    return validate


Data = Annotated[
    str,
    Parameter(
        help="A table: CSV, Excel, Parquet, JSON, ARFF, libsvm and more, a folder that holds "
        "a folder for each class, or - for a pipe."
    ),
]
ModelFile = Annotated[Path, Parameter(help="A model file.")]
ModelOutput = Annotated[
    Path, Parameter(alias="-o", metavar="FILE", help="The model file to write.")
]
Labels = Annotated[
    str | None,
    Parameter(
        metavar="FILE",
        help="Take the labels from this file. Rows are joined by a key column that both files "
        "have, or else by position.",
    ),
]
Jobs = Annotated[
    int | None, WHOLE, Parameter(help="The number of threads. By default, every core.")
]
Scheduler = Annotated[
    str | None,
    Parameter(
        metavar="ADDRESS", help="Run on this Dask cluster, whose workers can read the files."
    ),
]
Verbatim = Annotated[
    bool, Parameter(help="In CSV, put no apostrophe before text that a spreadsheet would run.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PrintOptions:
    json: bool = False
    """Print JSON."""
    markdown: bool = False
    """Print Markdown, with fractions in LaTeX."""

    def __post_init__(self) -> None:
        if self.json and self.markdown:
            raise TallyError(
                "rival-options",
                "{first} and {second} do not go together.\nDrop one of them.",
                first="--json",
                second="--markdown",
            )

    def show(self, blocks: Callable[[], Iterable[Block]], as_dict: Callable[[], object]) -> None:
        """Print a result. Only the form that was asked for is made."""
        if self.json:
            print_json(as_dict())
        elif self.markdown:
            print(as_markdown(blocks()))
        else:
            print_blocks(blocks())


_TUNED = Parameter(group=Group("The tuned model (the default)"))
_CLASSROOM = Parameter(group=Group("The classroom: the textbook model (--classic)"))


@Parameter(name="*", group=Group("Columns"))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    target: Annotated[str | None, Parameter(metavar="COL")] = None
    """The column to predict. By default, the one named class, label, target, 类别 or 标签."""
    labels: Labels = None
    kind: Annotated[
        list[str] | None,
        Parameter(
            metavar="[COL=]KIND",
            help="How to treat a column, or all: categorical, numeric, date, time, text, "
            "gaussian, poisson, bernoulli, multinomial, complement or set-of-words.",
        ),
    ] = None
    ignore: Annotated[list[str] | None, Parameter(metavar="COL")] = None
    """A column not to learn from."""
    weight: Annotated[str | None, Parameter(metavar="COL")] = None
    """The column that says how many rows each row stands for."""
    group: Annotated[str | None, Parameter(metavar="COL")] = None
    """The column that says whose each row is, such as a customer number. Rows with the same value
    stay on one side of every split."""
    stop_words: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Words to leave out of text columns, one on each line."""
    related: Annotated[Literal["auto", "new", "none"] | None, _TUNED] = None
    """Rows of one subject, such as a customer's monthly records. auto (the default) finds them,
    and serves both subjects that come back and new ones; new keeps no memory of subjects; none
    takes every row as independent."""
    pairs: Annotated[int | None, WHOLE, _TUNED] = None
    """The most interactions to add. Each is a small tree of up to six questions, so it may join
    more than two columns. With 0 the model is a sum of single columns, whose weights are still
    learned jointly."""
    monotone: Annotated[list[str] | None, Parameter(metavar="COL=LABEL"), _TUNED] = None
    """A higher value in this column never counts against this label."""
    classic: Annotated[bool, _CLASSROOM] = False
    """Train the textbook model in place of the tuned one."""
    alpha: Annotated[float | None, _CLASSROOM] = None
    """Added to every count. 0 is maximum likelihood; the default, 1, is Laplace smoothing."""
    prior: Annotated[str | None, Parameter(allow_leading_hyphen=True), _CLASSROOM] = None
    """smoothed (the default), empirical, uniform, or shares such as yes=0.3,no=0.7."""
    unseen: Annotated[Literal["skip", "count"] | None, _CLASSROOM] = None
    """An unseen category gives no evidence (the default), or has a count of zero."""
    ddof: Annotated[int | None, WHOLE, _CLASSROOM] = None
    """Variances divide by n minus this. The default is 1."""
    parents: Annotated[str | None, Parameter(metavar="tree|COL"), _CLASSROOM] = None
    """Let each category column depend on one other. tree chooses them (TAN), and a column's name
    makes it the parent of all (SPODE)."""
    binarize: Annotated[float | None, _CLASSROOM] = None
    """In a Bernoulli column, a number above this counts as present. The default is 0."""

    def settings(self) -> "Settings":
        from tallybayes.model.settings import Classic, Tuned, checked_settings

        learner: Any = Classic if self.classic else Tuned
        names = Classic.__struct_fields__ + Tuned.__struct_fields__
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.classic:
            # It also says how to split the rows, for either model.
            given.pop("related", None)
        for name in given:
            if name not in learner.__struct_fields__:
                raise self.misplaced(name)
        if self.prior and any(sign in self.prior for sign in _EQUALS_SIGNS):
            given["prior"] = numbers_by_label(re.split("[,，]", self.prior), "--prior")
        if self.monotone:
            given["monotone"] = _labels_by_column(self.monotone)
        return checked_settings(learner, **given)

    def misplaced(self, name: str) -> TallyError:
        """The error for a setting of the other model."""
        return TallyError(
            "tuned-setting" if self.classic else "classic-setting",
            "--{name} is a setting of the tuned model.\nDrop --{name} or --classic."
            if self.classic
            else "--{name} is a setting of the classic model.\nAdd --classic.",
            name=name,
        )

    def roles(self) -> "Roles":
        """What the columns are for."""
        from tallybayes.data.schema import OTHERS
        from tallybayes.io.file_inputs import Roles

        pairs = map(_split_at_equals, self.kind or ())
        kinds = {column or OTHERS: kind.lower() for column, kind in pairs}
        return Roles(self.target, self.weight, self.ignore or (), kinds, group=self.group)


@Parameter(name="*", group=Group("Decisions (they change predictions, never probabilities)"))
@dataclass(frozen=True, kw_only=True)
class DecisionOptions:
    cost: Annotated[list[str] | None, Parameter(metavar="LABEL=C", allow_leading_hyphen=True)] = (
        None
    )
    """Missing this label costs C, and missing any other costs 1."""
    loss: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """A loss matrix, with a row for each true label and a column for each decision."""
    threshold: Annotated[str | None, Parameter(metavar="LABEL=P", allow_leading_hyphen=True)] = None
    """Predict this label whenever its probability is at least P."""

    def costs(self) -> "Costs | None":
        """The cost of missing each label, or the loss matrix."""
        if self.loss is None:
            return numbers_by_label(self.cost, "--cost") or None
        if self.cost:
            raise TallyError(
                "cost-and-loss", "--cost and --loss both say what mistakes cost.\nKeep one of them."
            )
        from tallybayes.io.reader import read_loss_matrix

        return read_loss_matrix(self.loss)

    def thresholds(self) -> dict[str, float] | None:
        return numbers_by_label([self.threshold], "--threshold") if self.threshold else None

    def rule(
        self, classes: Sequence[object], abstain: float | None = None, top: int | None = None
    ) -> "DecisionRule":
        from tallybayes.decisions import decision_rule

        return decision_rule(
            classes, self.costs(), threshold=self.thresholds(), abstain=abstain, top=top
        )


@Parameter(name="*", group=Group("Reading files (each is detected unless given)"))
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str | None = None
    """Such as utf-8, gbk or utf-16."""
    separator: str | None = None
    """One character, or comma, semicolon, tab, pipe, space or none."""
    quotes: Annotated[bool | None, Parameter(negative="--no-quotes")] = None
    """Whether the double quote encloses cells."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns."""
    skip_rows: Annotated[int | None, WHOLE] = None
    """Lines above the table."""
    skip_footer: Annotated[int | None, WHOLE] = None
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


DEFAULT_MODEL, LIKELIEST, DETECT = ModelOptions(), DecisionOptions(), FileOptions()
AS_TEXT = PrintOptions()


def numbers_by_label(texts: Sequence[str] | None, flag: str) -> dict[str, float]:
    """Arguments of the form LABEL=NUMBER."""
    numbers = {}
    for text in texts or ():
        label, number = _split_at_equals(text)
        try:
            numbers[label] = float(number if label else "")
        except ValueError:
            raise TallyError(
                "not-label-and-number",
                "{flag} cannot be {text:q}.\nWrite a label, = and a number.",
                flag=flag,
                text=text,
            ) from None
    return numbers


def _labels_by_column(texts: Sequence[str]) -> dict[str, str]:
    """Arguments of the form COL=LABEL. A label may hold the sign too, as in income=<=50K."""
    labels = {}
    for text in texts:
        column, *label = map(str.strip, re.split(f"[{_EQUALS_SIGNS}]", text, maxsplit=1))
        if not (column and any(label)):
            raise TallyError(
                "not-column-and-label",
                "--monotone cannot be {text:q}.\n"
                "Write a column, = and the label that its higher values favour.",
                text=text,
            )
        labels[column] = label[0]
    return labels


def _split_at_equals(text: str) -> tuple[str, str]:
    """What stands before and after the last equals sign. With no sign, all of it is after."""
    position = max(map(text.rfind, _EQUALS_SIGNS))
    return text[: max(position, 0)].strip(), text[position + 1 :].strip()
