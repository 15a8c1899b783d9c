"""A saved model against another one on the same rows: paired differences, and swapped decisions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.names import find_column
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Rows
from tallybayes.decisions import find_classes, positive_class
from tallybayes.display import Block, Paragraph, Table, shortened
from tallybayes.errors import Option, TallyError, tr
from tallybayes.evaluation.figures import MAIN_FIGURES, Z_95
from tallybayes.evaluation.result import (
    FORMATS,
    LABEL_WIDTH,
    figure,
    figure_names,
    interval_text,
    row_count,
)
from tallybayes.evaluation.scoring import Outcomes, Scorer
from tallybayes.model.model import Model
from tallybayes.ranking import Ranking, log_losses

AGAINST = Option("--against", "against")
# Differences are paired row by row. Past this many rows x classes, a random share is kept.
_MOST_ENTRIES = 2_000_000
_SWAPS_SHOWN = 15

# Given a part's rows, reads more of the same rows than the checked model's own columns.
Reader = Callable[[Rows], Batch]


class Columns(Protocol):
    """All the columns of the checked table, whether it is a frame or files."""

    @property
    def names(self) -> list[str]: ...

    def reader(self, names: list[str], column_type: ColumnType) -> Reader: ...

    def reader_like(self, schema: InputSchema) -> Reader:
        """The columns of another model, read by its rules."""


@dataclass
class Rival:
    """Another saved model, or columns that hold any model's probabilities."""

    name: str
    read: Reader
    model: Model | None = None
    # The label of each column. None for one column, until `oriented` finds which of two it is for.
    labels: list[Any] | None = None

    @classmethod
    def of_columns(cls, name: str, table: Columns, classes: list[Any]) -> Self:
        """`name` is a column or, with a column for each label, what their names start with."""
        if set(each := [f"{name}{label}" for label in classes]) <= set(table.names):
            return cls(name, table.reader(each, "number"), labels=classes)
        name = find_column(name, table.names)
        labels = [label for label in classes if name == f"p_{label}"]
        return cls(name, table.reader([name], "number"), labels=labels or None)

    def oriented(self, scorer: Scorer, rows: Rows) -> Self:
        """With a label for a lone column: the one that the labels and our own model agree with."""
        if self.model or self.labels:
            return self
        if (positive := positive_class(scorer.model.class_counts)) is None:
            raise _one_column_for_many(self.name)
        place, given = scorer.places[positive], self._numbers(rows)[:, 0]
        ours = scorer.probabilities(rows.batch)[0][:, place]
        truth = np.where(rows.labels < 0, ours, (ours + (rows.labels == place)) / 2)
        # The log loss of taking the column for the other class, less that of taking it for this.
        gain = np.nansum((2 * truth - 1) * (log_losses(1 - given) - log_losses(given)))
        return replace(self, labels=[scorer.model.classes[positive if gain >= 0 else 1 - positive]])

    def probabilities(self, scorer: Scorer, rows: Rows) -> np.ndarray:
        """Rows by the scorer's classes, with NaN in a row that has no score."""
        if self.model:
            labels, given = self.model.classes, np.empty((rows.batch.rows, len(self.model.classes)))
            self.model.probabilities(self.read(rows), given)
        else:
            labels, given = self.labels or [], self._numbers(rows)
        if not self.model and len(labels) == 1:
            if len(scorer.model.classes) != 2:
                raise _one_column_for_many(self.name)
            labels = [*labels, *(label for label in scorer.model.classes if label != labels[0])]
            given = np.hstack([given, 1 - given])
        probabilities = np.zeros((len(given), len(scorer.classes)))
        probabilities[:, find_classes(scorer.classes, labels, AGAINST)] = given
        return probabilities

    def _numbers(self, rows: Rows) -> np.ndarray:
        batch = self.read(rows)
        numbers = np.column_stack([batch.numbers_at(k, self.name) for k in range(batch.width)])
        if (is_bad := (numbers < 0) | (numbers > 1)).any():
            raise TallyError(
                "not-probabilities",
                "{name:q} holds {value:g}, which is no probability.\n"
                "Give {option} a column of numbers from 0 to 1.",
                name=self.name,
                value=float(numbers[is_bad][0]),
                option=AGAINST,
            )
        return numbers


def _one_column_for_many(name: str) -> TallyError:
    return TallyError(
        "one-column-for-many",
        "{name:q} is one column, but each class needs a probability.\n"
        "Name the columns p_LABEL, and give {option} the start of their names, p_.",
        name=name,
        option=AGAINST,
    )


class Difference(NamedTuple):
    ours: float
    theirs: float
    # Ours minus theirs, and its 95% interval.
    difference: float
    low: float
    high: float


class Swap(NamedTuple):
    """The rows of one true label, or of none, on which the two models decide differently."""

    label: Any
    theirs: Any
    ours: Any
    rows: float


class _Pairs(NamedTuple):
    """What the two models said of some labelled rows."""

    # Each row's place in a fixed shuffle of the table.
    ranks: np.ndarray
    ours: Outcomes
    theirs: Outcomes


@dataclass
class PairedTally:
    """The outcomes of two models on the same rows. It adds across the parts of a table."""

    pairs: list[_Pairs] = field(default_factory=list)
    # The weight of the rows, by their label, their decision and ours.
    swaps: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    # The weight of the rows that were compared, and the rows that the other model has not scored.
    weight: float = 0.0
    unscored: int = 0
    # The labelled rows from this rank on were dropped, to bound the memory.
    share_kept: float = 1.0

    def count(self, ids: np.ndarray, ours: Outcomes, theirs: Outcomes) -> None:
        is_scored = ~np.isnan(theirs.probabilities).any(1)
        self.unscored += int((~is_scored).sum())
        self.weight += float(ours.weights[is_scored].sum())
        swapped = np.flatnonzero(is_scored & (ours.chosen != theirs.chosen))
        keys = np.column_stack([ours.labels, theirs.chosen, ours.chosen])[swapped]
        distinct, places = np.unique(keys, axis=0, return_inverse=True)
        weights = np.bincount(places.ravel(), ours.weights[swapped]).tolist()
        self.swaps.update(dict(zip(map(tuple, distinct.tolist()), weights, strict=True)))
        if len(kept := np.flatnonzero(is_scored & (ours.labels >= 0))):
            self.pairs.append(_Pairs(shuffled_ranks(ids[kept]), ours.take(kept), theirs.take(kept)))

    def add(self, other: Self) -> None:
        self.swaps.update(other.swaps)
        self.weight += other.weight
        self.unscored += other.unscored
        self.pairs += [self._kept(pairs) for pairs in other.pairs]
        while sum(pairs.ours.probabilities.size for pairs in self.pairs) > _MOST_ENTRIES:
            self.share_kept *= 0.8
            self.pairs = list(map(self._kept, self.pairs))

    def _kept(self, pairs: _Pairs) -> _Pairs:
        kept = np.flatnonzero(pairs.ranks < self.share_kept)
        return _Pairs(pairs.ranks[kept], pairs.ours.take(kept), pairs.theirs.take(kept))


@dataclass
class Comparison:
    """How the checked model differs from another."""

    name: str
    # By "accuracy", "log_loss" and "auc". Empty if no row has a label.
    differences: dict[str, Difference]
    # The labelled rows behind the differences.
    rows: int
    # The largest first, and their share of all the rows that were compared.
    swaps: list[Swap]
    swapped_share: float

    @classmethod
    def of(
        cls, name: str, tally: PairedTally, decisions: list[Any], independent_share: float
    ) -> Self:
        if not tally.weight:
            raise TallyError(
                "nothing-to-compare",
                "{name:q} holds no probability.\nName another column for {option}.",
                name=name,
                option=AGAINST,
            )
        swaps = [
            Swap(decisions[label] if label >= 0 else None, decisions[theirs], decisions[ours], rows)
            for (label, theirs, ours), rows in sorted(
                tally.swaps.items(), key=lambda swap: (-swap[1], swap[0])
            )
        ]
        swapped_share = tally.swaps.total() / tally.weight
        if not tally.pairs:
            return cls(name, {}, 0, swaps, swapped_share)
        _, *sides = zip(*tally.pairs, strict=True)
        ours, theirs = (Outcomes(*map(np.concatenate, zip(*side, strict=True))) for side in sides)
        differences = {
            name: _paired(name, ours, theirs, independent_share) for name in MAIN_FIGURES
        }
        return cls(name, differences, len(ours.labels), swaps, swapped_share)

    def as_dict(self) -> dict[str, Any]:
        figures = {name: difference._asdict() for name, difference in self.differences.items()}
        swaps = [swap._asdict() for swap in self.swaps]
        return figures | {"name": self.name, "rows": self.rows, "swaps": swaps}

    def blocks(self) -> list[Block]:
        return [self._figure_table(), self._swap_table()] if self.rows else [self._swap_table()]

    def _figure_table(self) -> Table:
        lines = []
        for name, (ours, theirs, difference, low, high) in self.differences.items():
            form = FORMATS[name]
            # A lower log loss is the better one.
            better = tr("this model") if (difference < 0) == (name == "log_loss") else tr("other")
            lines.append(
                [
                    figure_names()[name],
                    figure(ours, form),
                    figure(theirs, form),
                    figure(difference, f"+{form}"),
                    interval_text(low, high, f"+{form}"),
                    better if low > 0 or high < 0 else tr("not clear"),
                ]
            )
        header = ["", tr("this model"), tr("other"), tr("difference"), tr("95% interval")]
        above = [tr("Against {name:q}, on the same {rows:rows}:", name=self.name, rows=self.rows)]
        return Table([*header, tr("better")], lines, left=(0, 5), above=above)

    def _swap_table(self) -> Block:
        if not self.swaps:
            return Paragraph(tr("Every row gets the same decision from {name:q}.", name=self.name))
        lines = [
            [
                *("-" if cell is None else shortened(cell, LABEL_WIDTH) for cell in cells),
                row_count(rows),
            ]
            for *cells, rows in self.swaps[:_SWAPS_SHOWN]
        ]
        above = tr(
            "{share:.1%} of the rows get another decision than from {name:q}:",
            share=self.swapped_share,
            name=self.name,
        )
        header = [tr("actual"), tr("other"), tr("this model"), tr("rows")]
        return Table(header, lines, left=(0, 1, 2), above=[above])


def _paired(name: str, ours: Outcomes, theirs: Outcomes, independent_share: float) -> Difference:
    """The variance of a difference is the sum of the squares of each row's influence on it."""
    if name == "auc":
        # A class that a model never saw has no probability, and so no ranking.
        is_ranked = np.minimum(ours.probabilities.max(0), theirs.probabilities.max(0)) > 0
        ranked = [k for k in np.unique(ours.labels) if is_ranked[k] and (ours.labels != k).any()]
        if not ranked:
            return Difference(*[np.nan] * 5)
        (our_value, our_pull), (their_value, their_pull) = (_auc(s, ranked) for s in (ours, theirs))
    else:
        (our_value, our_pull), (their_value, their_pull) = (_mean(s, name) for s in (ours, theirs))
    reach = Z_95 * float(np.sqrt(((our_pull - their_pull) ** 2).sum() / independent_share))
    difference = our_value - their_value
    return Difference(our_value, their_value, difference, difference - reach, difference + reach)


def _mean(outcomes: Outcomes, name: str) -> tuple[float, np.ndarray]:
    """The accuracy or the log loss, and each row's influence on it."""
    is_right = outcomes.chosen == outcomes.labels
    values = is_right if name == "accuracy" else log_losses(outcomes.of_truth)
    mean = float(np.average(values, weights=outcomes.weights))
    return mean, (values - mean) * outcomes.weights / outcomes.weights.sum()


def _auc(outcomes: Outcomes, classes: list[int]) -> tuple[float, np.ndarray]:
    """The mean AUC of some classes, and each row's influence on it by DeLong's placements."""
    labels, weights, probabilities, _ = outcomes
    aucs, influence = [], np.zeros(len(labels))
    for label in classes:
        ranking = Ranking.of_class(label, labels, weights, probabilities)
        places = np.searchsorted(ranking.probabilities, probabilities[:, label])
        aucs.append(auc := ranking.auc())
        below, above = ranking.placements()
        own, other = (below - auc) / ranking.own.sum(), (above - auc) / ranking.others.sum()
        influence += weights * np.where(labels == label, own[places], other[places])
    return float(np.mean(aucs)), influence / len(classes)
