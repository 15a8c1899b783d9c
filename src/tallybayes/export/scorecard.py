"""A two-class model as a table of points that a person can add up."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tallybayes.data.values import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR
from tallybayes.decisions import find_classes
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table, text_width
from tallybayes.errors import Option, TallyError, joined, tr
from tallybayes.explain.cell_names import range_names
from tallybayes.export.exportable import ExportableForms, Input, input_of
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Axis, Bins, Categories
from tallybayes.terms.plain import FormReader

_SCHEMA = {
    "column": pl.String,
    "range": pl.String,
    "rows": pl.Float64,
    "observed_rate": pl.Float64,
    "points": pl.Int64,
    "woe": pl.Float64,
    "iv": pl.Float64,
}
# With the other columns, this fits a screen of 80.
_WIDEST_RANGE = 28
# Two for values, one for any other value, and one for an empty cell.
_FEWEST_LINES = 4
_LARGEST_OPTION = 10**9
# What a line and a column must take off the log loss, as shares of the loss of a guess. On the
# usual scale, that is a step of about one point between two halves of the rows, and of about three.
_LINE_WORTH, _COLUMN_WORTH = 0.00005, 0.0005
# The share of the training rows that a line must hold, so that its rate can be trusted.
_SMALLEST_LINE = 0.02
# A cut point with more significant digits must be worth one more line for each.
_ROUND_DIGITS = 3
# The search takes the square of the number of places where it may cut.
_MOST_CUTS = 600
# The weight of a cell with no rows, which must not be zero if a mean is to be taken over it.
_NO_ROWS = 1e-9
_MILLISECONDS: dict[object, int] = {"date": MILLISECONDS_A_DAY, "hour": MILLISECONDS_AN_HOUR}


class MergingCost(NamedTuple):
    """How far merging bins and leaving columns off have moved the card from the model.

    The first two are estimated from the training counts, as if columns were independent.
    """

    # The root mean square of the change in a training row's score, in points.
    typical_points: float
    # The rise in log loss, in nats.
    log_loss: float
    # The most that any row's score can have changed.
    most_points: float


class Scorecard(Displayable):
    """Points for each range of each column, which add up to a score. Made by `model.scorecard()`.

    Attributes
    ----------
    table : polars.DataFrame
        A line for each range: `column`, `range`, `rows`, `observed_rate`, `points`, `woe` and `iv`.
        The first line holds the base points, which every row gets.
    label
        The label whose odds rise with the score. `observed_rate` is the share of the other one.
    left_off : list of str
        The columns that were worth next to nothing, and so have no lines.
    rounding_error : float
        The most that rounding to whole points can change a row's score.
    merging_cost : MergingCost
        What merging and leaving off changed: `typical_points`, `log_loss` and `most_points`.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> homes = {"home": ["own"] * 6 + ["rent"] * 4}
    >>> repaid = ["good"] * 5 + ["bad"] * 3 + ["good"] * 2
    >>> card = NaiveBayes().fit(homes, repaid).scorecard()
    >>> card.table["range", "points"].rows()[1:3]
    [('own', 13), ('rent', -19)]
    >>> card.score({"home": ["own", "rent"]}).tolist()
    [522, 490]
    >>> card.probability([600, 620]).round(3).tolist()
    [0.98, 0.99]
    """

    def __init__(
        self,
        model: Model,
        *,
        label: object = None,
        base_score: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        max_bins: int = 12,
    ) -> None:
        self.schema, self._scale = model.schema, (base_score, base_odds, points_to_double)
        _check_options(*self._scale, max_bins)
        # score = base_score + points_to_double * log2(odds / base_odds)
        self._per_nat = points_to_double / math.log(2)
        self._score_at_evens = base_score - self._per_nat * math.log(base_odds)
        forms, good = _binned_forms(model), int(model.class_counts.argmax())
        if label is not None:
            (good,) = find_classes(model.classes, [label], Option("--points-for", "label"))
        labels = [1 - good, good]
        self.other_label, self.label = (model.classes[index] for index in labels)
        self._class_counts = model.class_counts[labels]
        # The weight of one observation.
        self._row_weight = min(self._class_counts.sum() / model.rows, 1)
        # Before rounding.
        self.base_points = self._score_at_evens + self._per_nat * np.diff(model.base[labels]).item()

        evidence, exact = forms.single_evidence(), []
        for key in sorted(evidence, key=lambda key: (self.schema.used.index(key[0]), str(key[1]))):
            points = self._per_nat * np.diff(evidence[key][:, labels])[:, 0]
            counts = _training_counts(model, forms, key)[:, labels]
            # The average row's points go to the base, so that a sign means better or worse.
            average = float(counts.sum(1) @ points / (counts.sum() or 1))
            self.base_points += average
            exact.append(Characteristic(forms.finest_axes[key], counts, points - average))
        self._simplify(exact, max_bins)

    def _simplify(self, exact: list["Characteristic"], max_bins: int) -> None:
        """Merge lines and leave columns off, and estimate what that costs.

        A shift d in the log odds of a row adds about p (1 - p) d^2 / 2 to its log loss.
        """
        shares, per_nat = self._class_counts / self._class_counts.sum(), self._per_nat
        # The log loss of a guess, as a mean square of points.
        guess_loss = -shares @ np.log(shares) * 2 / shares.prod() * per_nat**2
        self.characteristics: list[Characteristic] = []
        squares, most, losses = 0.0, 0.0, dict.fromkeys(self.schema.used, 0.0)
        for own in exact:
            merged, given = own.merged(max_bins, _LINE_WORTH * guess_loss)
            if is_kept := merged.shares @ merged.points**2 >= _COLUMN_WORTH * guess_loss:
                self.characteristics.append(merged)
            shifts, rows = given * is_kept - own.points, own.counts / self._row_weight
            p = (rows[:, 0] + 0.5) / (rows.sum(1) + 1)
            losses[own.axis.column] += own.shares @ (p * (1 - p) * (shifts / per_nat) ** 2 / 2)
            squares += own.shares @ shifts**2
            most += np.abs(shifts).max()
        self.merging_cost = MergingCost(math.sqrt(squares), math.fsum(losses.values()), float(most))
        shown = {own.axis.column for own in self.characteristics}
        self.left_off = [name for name in losses if name not in shown]
        self._left_off_loss = sum(losses[name] for name in self.left_off)

    def score(self, X: Any) -> np.ndarray:
        """Each row's base points plus the points of its ranges, as a person would add them.

        Parameters
        ----------
        X : table
            Rows in any form that the model's `predict` takes.

        Returns
        -------
        ndarray of int, of shape (n_rows,)
        """
        batch = self.schema.read(X)
        reader, scores = FormReader(batch), np.full(batch.rows, round(self.base_points))
        for axis, _, points in self.characteristics:
            scores += points.round().astype(np.int64)[reader.cells(axis)]
        return scores

    def probability(self, scores: ArrayLike) -> np.ndarray:
        """The probability of `label` that each score stands for.

        Parameters
        ----------
        scores : float or array-like of float

        Returns
        -------
        ndarray of float, shaped as `scores`
        """
        log_odds = (np.asarray(scores) - self._score_at_evens) / self._per_nat
        return np.exp(-np.logaddexp(0, -log_odds))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table to a CSV or Excel file, as the extension says.

        Parameters
        ----------
        path : str or path
            It ends in .csv or .xlsx. An existing file is replaced only if it is a table.
        """
        from tallybayes.io.output import write_table

        write_table([self.table], path)

    @property
    def table(self) -> pl.DataFrame:
        base = *_rows_and_rate(self._class_counts), round(self.base_points), None, None
        rows: list[tuple[Any, ...]] = [(tr("(base)"), " ".join(self._meaning()), *base)]
        for own in self.characteristics:
            for name, counts, points in zip(own.line_names(), own.counts, own.points, strict=True):
                evidence = self._woe_and_iv(counts, own.counts.sum(0))
                rows.append((own.name, name, *_rows_and_rate(counts), round(points), *evidence))
        table = pl.DataFrame(rows, _SCHEMA, orient="row")
        is_whole = (table["rows"] % 1 == 0).all()
        return table.cast({"rows": pl.Int64}) if is_whole else table

    def _woe_and_iv(self, counts: np.ndarray, totals: np.ndarray) -> tuple[float | None, float]:
        """Half a row of each label is added to a line that lacks one, to keep the log finite."""
        if not counts.any():
            return None, 0.0
        against, towards = (counts + (0 if counts.all() else self._row_weight / 2)) / totals
        woe = math.log(towards / against)
        return round(woe, 6), round((towards - against) * woe, 6)

    @property
    def rounding_error(self) -> float:
        exact = [np.array(self.base_points), *(own.points for own in self.characteristics)]
        return float(sum(np.abs(points.round() - points).max() for points in exact))

    def blocks(self) -> list[Block]:
        shown: list[list[object]] = []
        previous = None
        for column, name, rows, rate, points, woe, iv in self.table.rows():
            first, *rest = _wrapped(name) if shown else [""]
            percent = "" if rate is None else f"{rate:.1%}"
            evidence = ["", ""] if woe is None else [f"{woe:z.3f}", f"{iv:.4f}"]
            names = column * (column != previous), first
            shown.append([*names, f"{rows:,.0f}", percent, points, *evidence])
            shown += [["", more, "", "", "", "", ""] for more in rest]
            previous = column
        rate_of = tr("rate of {label}", label=self.other_label)
        header = [tr("column"), tr("range"), tr("rows"), rate_of, tr("points"), "WoE", "IV"]
        table = Table(header, shown, left=(0, 1))
        title, *small_print = self.summary().lines
        return [Heading(str(title)), table, Paragraph(*small_print)]

    def summary(self) -> Paragraph:
        """What a score means, and how far it can be from the model's own."""
        rounding = tr(
            "Rounding to whole points moves a score by at most {points:.1f}.",
            points=_rounded_up(self.rounding_error),
        )
        if (cost := self.merging_cost).most_points <= 1e-9:
            return Paragraph(*self._meaning(), rounding)
        merging = tr(
            "Merging bins and leaving columns off move a score by about {typical:.1f} "
            "points, and at most {most:.1f}.",
            typical=cost.typical_points,
            most=_rounded_up(cost.most_points),
        )
        loss = tr("That adds an estimated {loss:.4f} to the log loss.", loss=cost.log_loss)
        return Paragraph(*self._meaning(), rounding, merging, loss)

    def _meaning(self) -> Iterator[str]:
        """What a score stands for, and what it leaves out."""
        score, odds, points = self._scale
        yield tr(
            "Scorecard: a higher score means that {target:q} is more likely to be {label:q}.",
            target=self.schema.target.name,
            label=self.label,
        )
        yield tr(
            "A score of {score:g} is odds of {odds:g} to 1 for {label:q} against {other:q}, "
            "and {points:g} more points double them.",
            score=score,
            odds=odds,
            label=self.label,
            other=self.other_label,
            points=points,
        )
        if self.left_off:
            yield tr(
                "Left off as worth next to nothing, at an estimated cost of {loss:.4f} in log "
                "loss: {names}.",
                loss=self._left_off_loss,
                names=joined(self.left_off),
            )


def _rows_and_rate(counts: np.ndarray) -> tuple[float, float | None]:
    rows = float(counts.sum())
    return round(rows, 2), round(counts[0] / rows, 4) if rows else None


def _wrapped(values: str) -> list[str]:
    """A person must find every category on the card, so a long list runs on below."""
    first, *others = re.split("(?<=,) ", values)
    lines = [first]
    for value in others:
        if text_width(lines[-1] + value) >= _WIDEST_RANGE:
            lines.append(" ")
        lines[-1] += f" {value}"
    return lines


def _rounded_up(points: float) -> float:
    return math.ceil(points * 10) / 10


def _check_options(score: object, odds: object, points: object, max_bins: object) -> None:
    for name, value, kind, above in (
        ("base_score", score, Real, -_LARGEST_OPTION),
        ("base_odds", odds, Real, 0),
        ("points_to_double", points, Real, 0),
        ("max_bins", max_bins, Integral, _FEWEST_LINES - 1),
    ):
        if not (isinstance(value, kind) and above < float(value) < _LARGEST_OPTION):
            raise TallyError(
                "bad-scale",
                "{option} cannot be {value}.\nUse a number above {low:,} and below a billion."
                if kind is Real
                else "{option} cannot be {value}.\nUse a whole number above {low:,}.",
                option=Option("--" + name.replace("_", "-"), name),
                value=value,
                low=above,
            )


def _binned_forms(model: Model) -> ExportableForms:
    """A model that is no sum of tables of one axis is refused."""
    if len(model.classes) != 2:
        raise TallyError(
            "scorecard-classes",
            "a scorecard needs two classes, and this model has {count:classes}.\n"
            "Train on a target with two labels, such as one class against all the others.",
            count=len(model.classes),
        )
    forms = ExportableForms(model)
    is_joint = any(len(table.axes) > 1 for table in forms.tables)
    if is_joint or forms.sparse_tables or forms.curves or forms.densities:
        raise TallyError(
            "scorecard-not-binned",
            "a scorecard needs a model that reads each column alone, in bins, "
            "and this one has curves or joins columns.\nTrain the tuned model with {option}.",
            option=Option("--pairs 0", "TunedNaiveBayes(pairs=0)"),
        )
    logs = [model.base, *(table.evidence for table in forms.tables)]
    if not all(np.isfinite(values).all() for values in logs):
        raise TallyError(
            "scorecard-infinite",
            "this model rules a class out for some rows, which no number of points can say.\n"
            "Train on rows of both classes, with {option} above 0 and no prior of 0.",
            option=Option("--alpha", "alpha"),
        )
    return forms


# One column's part of the card: the model's many cells merged into a few lines


class Characteristic(NamedTuple):
    """The points that one input adds. Its lines are the cells of `axis`."""

    axis: Axis
    # Lines by the two labels: the one that points count against, and the one they count for.
    counts: np.ndarray
    # Before rounding. Zero for the average training row.
    points: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return np.maximum(self.counts.sum(1) / (self.counts.sum() or 1), _NO_ROWS)

    @property
    def name(self) -> str:
        """The column's name, and what is read from it if that is part of a date."""
        if isinstance(self.axis, Bins) and self.axis.quantity not in ("number", "date"):
            return f"{self.axis.column} ({self.axis.quantity})"
        return self.axis.column

    def merged(self, most_lines: int, line_price: float) -> tuple["Characteristic", np.ndarray]:
        """With fewer lines, and the points that each of its own lines then gets.

        A line must lower the rows' mean squared error, in points, by `line_price`. It gets the
        mean of its rows' points, so points that only rose still only rise.
        """
        merge: Callable = _merge_ranges if isinstance(self.axis, Bins) else _merge_values
        axis, lines = merge(self, self.axis, most_lines, line_price)
        counts = np.transpose([np.bincount(lines, own) for own in self.counts.T])
        points = np.bincount(lines, self.shares * self.points) / np.bincount(lines, self.shares)
        return Characteristic(axis, counts, points), points[lines]

    def line_names(self) -> list[str]:
        axis = self.axis
        if isinstance(axis, Bins):
            return [*_range_names(axis), tr("(empty)")]
        values: list[list[str]] = [[] for _ in range(axis.size - 1)]
        for value, line in zip(map(str, axis.values), axis.cells.tolist(), strict=True):
            values[line].append(f'"{value}"' if "," in value else value)
        values[axis.other].append(tr("(any other)"))
        return [*map(", ".join, values), tr("(empty)")]


def _training_counts(model: Model, forms: ExportableForms, key: Input) -> np.ndarray:
    """The training rows in the cells of an input's finest axis, by class."""
    tables = [table for table in forms.tables if input_of(table.axes[0]) == key]
    # Counts are best taken from the table with the most rows, and then the most cells.
    *others, fullest = sorted(tables, key=lambda own: (round(own.counts.sum()), len(own.counts)))
    finest = forms.finest_axes[key]
    if isinstance(finest, Bins):
        # A table knows how many rows lie below each of its own edges, so the counts stay exact.
        totals = fullest.counts[:-1].sum(0)
        below = np.zeros((finest.size, 2))
        for table in [*others, fullest]:
            own_below = table.counts[:-1].cumsum(0)
            last_cells = np.flatnonzero(np.diff(forms.own_cells(table.axes[0])))
            # One that was tallied on a sample is scaled up.
            below[last_cells + 1] = own_below * (totals / own_below[-1].clip(1e-300))
        counts = np.vstack([np.diff(np.maximum.accumulate(below), axis=0), fullest.counts[-1]])
    else:
        # Values that share a cell share its rows, of which "any other" then has none.
        cells = forms.own_cells(fullest.axes[0])
        parts = np.ones(len(cells))
        parts[-2] = cells[-2] not in cells[:-2]
        counts = fullest.counts[cells] * (parts / np.bincount(cells, parts)[cells])[:, None]
    if isinstance(model.settings, Classic):
        # A classic term does not count empty cells.
        counts[-1] = (model.class_counts - counts[:-1].sum(0)).round(9)
    return counts


def _merge_ranges(
    cells: Characteristic, axis: Bins, most: int, price: float
) -> tuple[Bins, np.ndarray]:
    """Special codes and the empty cell keep lines of their own."""
    special = np.searchsorted(axis.edges, axis.special)
    ordinary = np.delete(np.arange(axis.size - 1), special)
    tops = [axis.edges[cell] for cell in ordinary[:-1]]
    prices = price * np.array([1 + _extra_digits(edge, axis) for edge in tops])
    room = most - len(special) - 1
    runs = best_runs(cells.points[ordinary], cells.shares[ordinary], prices, room)
    # Each of the other cells is a run of its own.
    runs_of_cells = -np.arange(1, axis.size + 1)
    runs_of_cells[ordinary] = runs
    is_cut = np.diff(runs_of_cells) != 0
    # A code's line ends at the code itself, on whichever side has another line.
    edges = dict(enumerate(axis.edges))
    edges |= zip(special - 1, np.nextafter(axis.special, -np.inf).tolist(), strict=True)
    edges |= zip(special, axis.special, strict=True)
    kept = [edges[cell] for cell in np.flatnonzero(is_cut[:-1]).tolist()]
    return replace(axis, edges=kept), np.append(0, is_cut.cumsum())


def _merge_values(
    cells: Characteristic, axis: Categories, most: int, price: float
) -> tuple[Categories, np.ndarray]:
    """Categories are neighbours in the order of their points. The empty cell keeps its line.

    So does "any other" if it had no rows: it then only says what a new value gets.
    """
    merged = axis.other + cells.counts[axis.other].any()
    if axis.size <= most and (cells.shares[:merged] >= _SMALLEST_LINE).all():
        return axis, np.arange(axis.size)
    order, kept = np.argsort(cells.points[:merged], kind="stable"), axis.size - merged
    prices = np.full(merged - 1, price)
    runs = best_runs(cells.points[order], cells.shares[order], prices, most - kept)
    lines = np.append(runs[np.argsort(order)], runs[-1] + 1 + np.arange(kept))
    return Categories(axis.column, axis.values, lines[:-2], lines[-2], lines[-1] + 1), lines


def best_runs(points: np.ndarray, shares: np.ndarray, prices: np.ndarray, most: int) -> np.ndarray:
    """Each cell's run, where neighbours are joined into at most `most` runs that are large enough.

    Dynamic programming finds the least sum of the rows' squared error and the `prices` of the cuts.

    >>> best_runs(np.array([0.0, 2, 30, 60]), np.array([0.1, 0.1, 0.79, 0.01]), np.ones(3), 4)
    array([0, 0, 1, 1])
    """
    below, sums = (np.append(0, own.cumsum()) for own in (shares, shares * points))
    bounds = np.arange(len(below))
    if len(points) > _MOST_CUTS:
        spaced = np.searchsorted(below, np.linspace(0, below[-1], _MOST_CUTS))
        bounds = np.union1d(spaced, [0, len(points)])
    # For a run from bound i to bound j. Its error is a constant less sum^2 / share.
    share, total = (own[bounds] - own[bounds, None] for own in (below, sums))
    is_large = share >= min(_SMALLEST_LINE, below[-1]) - 1e-12
    errors = np.where(is_large, -(total**2) / np.maximum(share, _NO_ROWS), np.inf)
    costs = errors + np.pad(prices, 1)[bounds, None]
    # The least cost of the cells up to each bound in so many runs, and where the last one starts.
    least, starts = [costs[0]], [np.zeros(len(bounds), int)]
    for _ in range(min(most, round(1 / _SMALLEST_LINE)) - 1):
        candidates = least[-1][:, None] + costs
        least.append(candidates.min(0))
        starts.append(candidates.argmin(0))
    is_start, end = np.zeros(len(points), int), len(bounds) - 1
    for own in starts[np.argmin([each[-1] for each in least]) :: -1]:
        end = own[end]
        is_start[bounds[end]] = 1
    return is_start.cumsum() - 1


def _extra_digits(edge: float, axis: Bins) -> int:
    if axis.quantity != "number":
        return 0
    digits = _written(edge, axis).partition("e")[0].replace(".", "").strip("-0")
    return max(len(digits) - _ROUND_DIGITS, 0)


def _range_names(axis: Bins) -> list[str]:
    """The axis's ranges, without the empty cell. The first and last are open-ended.

    >>> _range_names(Bins("x", "number", [0.25, 10])), _range_names(Bins("x", "hour", [8.5]))
    (['≤ 0.25', '> 0.25, ≤ 10', '> 10'], ['≤ 08:30', '> 08:30'])
    >>> _range_names(Bins("x", "number", [math.nextafter(99, 0), 99], special=[99]))
    ['< 99', '99', '> 99']
    """
    if not axis.edges:
        return [tr("any value")]
    if axis.quantity in ("month", "weekday"):
        return range_names(axis)
    below, above = zip(*(_both_sides(edge, axis) for edge in axis.edges), strict=True)
    between = [
        high.removeprefix("≤ ") if low == high.replace("≤", "≥") else f"{low}, {high}"
        for low, high in zip(above, below[1:], strict=False)
    ]
    return [below[0], *between, above[-1]]


def _both_sides(edge: float, axis: Bins) -> tuple[str, str]:
    if (code := np.nextafter(edge, np.inf)) in axis.special:
        return f"< {code:.15g}", f"≥ {code:.15g}"
    written = _written(edge, axis)
    # The learner puts a round edge between moments a hair below the start of its minute.
    if not axis.whole and 0 < -edge * _MILLISECONDS.get(axis.quantity, 0) % 60_000 < 0.5:
        return f"< {written}", f"≥ {written}"
    return f"≤ {written}", f"> {written}"


def _written(edge: float, axis: Bins) -> str:
    """A person applies the card by these, so each parts the rows just as the edge does."""
    edge = math.floor(edge) if axis.whole else edge
    if axis.quantity not in _MILLISECONDS:
        # The learner puts a round edge a hair above its number, for the sake of four-byte floats.
        short = float(f"{edge:.6g}")
        is_round = not axis.whole and short + abs(short) * float(np.finfo(np.float32).eps) == edge
        return f"{short if is_round else edge:.15g}"
    moment = np.datetime64(round(edge * _MILLISECONDS[axis.quantity]), "ms")
    day, _, time = str(np.datetime_as_string(moment, unit="auto")).partition("T")
    return (time or "00:00") if axis.quantity == "hour" else f"{day} {time}".strip()
