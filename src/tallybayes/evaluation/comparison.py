"""A saved model's rows compared in two more ways: against another model, and by segment."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Source
from tallybayes.data.spelling import find_column, folded
from tallybayes.data.values import as_level
from tallybayes.decisions import find_classes, positive_class
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.evaluation.figures import MAIN_FIGURES, Z_95, Figures
from tallybayes.evaluation.scoring import Lot, Outcomes, Reader, Scorer
from tallybayes.model.model import Model
from tallybayes.ranking import Ranking, log_losses

_AGAINST = Option("--against", "against")
# Differences are paired row by row. Past this many rows x classes, a random share is kept.
_MOST_ENTRIES = 2_000_000
_MOST_SEGMENTS = 1000


class Columns(Protocol):
    """All the columns of the checked table, whether it is a frame or files."""

    # Whether values that are only spelt differently are one value.
    fold: bool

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
    notes: list[Message] = field(default_factory=list)

    @classmethod
    def of_columns(cls, name: str, table: Columns, classes: list[Any]) -> Self:
        """`name` is a column or, with a column for each label, what their names start with."""
        if set(each := [f"{name}{label}" for label in classes]) <= set(table.names):
            return cls(name, table.reader(each, "number"), labels=classes)
        name = find_column(name, table.names)
        labels = [label for label in classes if name == f"p_{label}"]
        return cls(name, table.reader([name], "number"), labels=labels or None)

    def oriented(self, scorer: Scorer, source: Source) -> Self:
        """With a label for a lone column: the one that the labels and our own model agree with."""
        classes = scorer.model.classes
        if self.model or len(self.labels or ()) == len(classes):
            return self
        if (positive := positive_class(scorer.model.class_counts)) is None:
            raise TallyError(
                "one-column-for-many",
                "{name:q} is one column, but each class needs a probability.\n"
                "Name the columns p_LABEL, and give {option} the start of their names, p_.",
                name=self.name,
                option=_AGAINST,
            )
        if self.labels:
            return self
        rows = next(iter(source.parts)).read()
        place, given = scorer.places[positive], self._numbers(self.read(rows))[:, 0]
        ours = scorer.probabilities(rows.batch)[0][:, place]
        truth = np.where(rows.labels < 0, ours, (ours + (rows.labels == place)) / 2)
        # The log loss of taking the column for the other class, less that of taking it for this.
        gain = np.nansum((2 * truth - 1) * (log_losses(1 - given) - log_losses(given)))
        label = classes[positive if gain >= 0 else 1 - positive]
        note = Message(
            "rival-label",
            "Took {name:q} for the probability of {label:q}. A name such as p_LABEL says which "
            "label a column is for.",
            name=self.name,
            label=label,
        )
        return replace(self, labels=[label], notes=[note])

    def probabilities(self, scorer: Scorer, batch: Batch) -> np.ndarray:
        """From what `read` gave: rows by the scorer's classes, with NaN where it has no score."""
        if self.model:
            labels, given = self.model.classes, np.empty((batch.rows, len(self.model.classes)))
            self.model.probabilities(batch, given)
        else:
            labels, given = self.labels or [], self._numbers(batch)
            if others := [label for label in scorer.model.classes if label not in labels]:
                labels, given = labels + others, np.hstack([given, 1 - given])
        probabilities = np.zeros((len(given), len(scorer.classes)))
        probabilities[:, find_classes(scorer.classes, labels, _AGAINST)] = given
        return probabilities

    def _numbers(self, batch: Batch) -> np.ndarray:
        numbers = np.column_stack([batch.numbers_at(k, self.name) for k in range(batch.width)])
        if (is_bad := (numbers < 0) | (numbers > 1)).any():
            raise TallyError(
                "not-probabilities",
                "{name:q} holds {value:g}, which is no probability.\n"
                "Give {option} a column of numbers from 0 to 1.",
                name=self.name,
                value=float(numbers[is_bad][0]),
                option=_AGAINST,
            )
        return numbers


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


class Comparison:
    """How the checked model differs from another. `count` all the rows, and then it is `closed`."""

    def __init__(self, rival: Rival, scorer: Scorer, expected_rows: int) -> None:
        self.rival, self.name, self._rule = rival, rival.name, scorer.rule
        self._decisions = scorer.rule.decisions(scorer.classes)
        self._share_kept = _MOST_ENTRIES / len(scorer.classes) / max(expected_rows, 1)
        # What ours and theirs said of the labelled rows that are kept.
        self._pairs: list[tuple[Outcomes, Outcomes]] = []
        # The weight of the rows, by their label, their decision and ours.
        self._swaps: Counter[tuple[int, ...]] = Counter()
        # The weight of the rows that were compared, and the rows that the other has not scored.
        self._weight, self._unscored = 0.0, 0

    def count(self, lot: Lot, ours: Outcomes, their_probabilities: np.ndarray) -> None:
        decided = self._rule.decide(their_probabilities)
        theirs = ours._replace(probabilities=their_probabilities, chosen=decided)
        is_scored = ~np.isnan(their_probabilities).any(1)
        self._unscored += int((~is_scored).sum())
        self._weight += float(ours.weights[is_scored].sum())
        swapped = np.flatnonzero(is_scored & (ours.chosen != theirs.chosen))
        keys = np.column_stack([ours.labels, theirs.chosen, ours.chosen])[swapped]
        distinct, places = np.unique(keys, axis=0, return_inverse=True)
        weights = np.bincount(places.ravel(), ours.weights[swapped]).tolist()
        self._swaps.update(dict(zip(map(tuple, distinct.tolist()), weights, strict=True)))
        is_drawn = shuffled_ranks(lot.numbers[ours.positions]) < self._share_kept
        if len(kept := np.flatnonzero(is_scored & is_drawn & (ours.labels >= 0))):
            self._pairs.append((ours.take(kept), theirs.take(kept)))

    def closed(self, independent_share: float) -> Self:
        if not self._weight:
            raise TallyError(
                "nothing-to-compare",
                "{name:q} holds no probability.\nName another column for {option}.",
                name=self.name,
                option=_AGAINST,
            )
        # The largest first. A row with no label has -1, which picks the None.
        names, swaps = [*self._decisions, None], sorted(self._swaps.items())
        swaps.sort(key=lambda swap: -swap[1])
        self.swaps = [Swap(names[a], names[b], names[c], rows) for (a, b, c), rows in swaps]
        self.swapped_share = self._swaps.total() / self._weight
        # The labelled rows that were paired, and the difference in each of the main figures.
        self.rows, self.differences = 0, dict[str, Difference]()
        if self._pairs:
            ours, theirs = map(Outcomes.joined, zip(*self._pairs, strict=True))
            self.rows, self._pairs = len(ours.labels), []
            for name in MAIN_FIGURES:
                self.differences[name] = _paired(name, ours, theirs, independent_share)
        return self

    @property
    def notes(self) -> list[Message]:
        template = translatable("Left out of the comparison {rows:rows} with no {name:q}.")
        note = Message("unscored-rows", template, rows=self._unscored, name=self.name)
        return [*self.rival.notes, note] if self._unscored else self.rival.notes

    def as_dict(self) -> dict[str, Any]:
        figures = {name: difference._asdict() for name, difference in self.differences.items()}
        swaps = [swap._asdict() for swap in self.swaps]
        return figures | {"name": self.name, "rows": self.rows, "swaps": swaps}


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
    _, labels, weights, probabilities, _ = outcomes
    aucs, influence = [], np.zeros(len(labels))
    for label in classes:
        ranking = Ranking.of_class(label, labels, weights, probabilities)
        places = np.searchsorted(ranking.probabilities, probabilities[:, label])
        aucs.append(auc := ranking.auc())
        below, above = ranking.placements()
        own, other = (below - auc) / ranking.own.sum(), (above - auc) / ranking.others.sum()
        influence += weights * np.where(labels == label, own[places], other[places])
    return float(np.mean(aucs)), influence / len(classes)


@dataclass
class Segment:
    """The rows that have one value of a column."""

    # The weight of the rows that get each decision.
    decided: dict[Any, float]
    rows: int = 0
    # None if no row has a label.
    figures: Figures | None = None

    @property
    def decisions(self) -> dict[Any, float]:
        """The share of the rows that get each decision."""
        total = sum(self.decided.values())
        return {decision: weight / total for decision, weight in self.decided.items()}

    def as_dict(self) -> dict[str, Any]:
        decisions = {str(decision): share for decision, share in self.decisions.items()}
        plain: dict[str, Any] = {"rows": self.rows, "decisions": decisions}
        if not (figures := self.figures):
            return plain
        shares = dict(zip(map(str, figures.classes), figures.label_shares.tolist(), strict=True))
        return plain | figures.main_figures() | {"labels": shares}


class Segments:
    """The rows by their value in a column. `count` all the rows, and then they are `closed`."""

    def __init__(self, name: str, read: Reader, fold: bool = False) -> None:
        self.name, self.read, self._fold = name, read, fold
        self._spellings: dict[str, str] = {}
        self._by_value: dict[Any, Segment] = {}

    @classmethod
    def of_column(cls, name: str, table: Columns) -> Self:
        name = find_column(name, table.names)
        return cls(name, table.reader([name], "category"), table.fold)

    def count(
        self, outcomes: Outcomes, column: Batch, scorer: Scorer, positive: int | None
    ) -> None:
        """`column` is what `read` gave for the lot. All the rows have a label, or none has."""
        codes, values = column.coded_at(0)
        codes, decisions = codes[outcomes.positions], scorer.rule.decisions(scorer.classes)
        order = np.argsort(codes, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        # The largest first, so that a segment goes by its commonest spelling.
        for rows in sorted(runs, key=len, reverse=True):
            own, code = outcomes.take(rows), codes[rows[0]]
            value: Any = as_level(values[code]) if code >= 0 else None
            if self._fold and isinstance(value, str):
                value = self._spellings.setdefault(folded(value), value)
            segment = self._by_value.setdefault(value, Segment(dict.fromkeys(decisions, 0.0)))
            segment.rows += len(rows)
            for place, weight in enumerate(np.bincount(own.chosen, own.weights).tolist()):
                segment.decided[decisions[place]] += weight
            if own.labels[0] >= 0:
                segment.figures = segment.figures or Figures(
                    classes=scorer.classes, positive=positive, rule=scorer.rule, open_splits=10
                )
                segment.figures.count(own, scorer.class_counts)
            if len(self._by_value) > _MOST_SEGMENTS:
                raise TallyError(
                    "many-segments",
                    "{name:q} has over {most:,} values.\nGive {option} a column of fewer values.",
                    name=self.name,
                    most=_MOST_SEGMENTS,
                    option=Option("--by", "by"),
                )

    def closed(self, independent_share: float) -> dict[Any, Segment]:
        """By value, the largest first. An empty cell is None."""
        for figures in filter(None, (segment.figures for segment in self._by_value.values())):
            figures.independent_share = independent_share
            figures.close_splits()
        return dict(sorted(self._by_value.items(), key=lambda own: (-own[1].rows, str(own[0]))))
