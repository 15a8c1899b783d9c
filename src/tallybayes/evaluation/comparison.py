"""A saved model's rows compared in two more ways: against another model, and by segment."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Column, ColumnType
from tallybayes.data.source import Rows
from tallybayes.data.spelling import find_column, folded
from tallybayes.decisions import find_classes, positive_class
from tallybayes.display import Block, Paragraph, Table
from tallybayes.errors import Message, Option, TallyError, tr, translatable
from tallybayes.evaluation.figures import Z_95, Figures
from tallybayes.evaluation.result import FORMATS, figure, figure_names, interval_text, table
from tallybayes.evaluation.scoring import Lot, Outcomes, Scorer
from tallybayes.model.model import Model
from tallybayes.prediction import score_rows
from tallybayes.ranking import Ranking, log_losses

# Given some rows, reads other columns of the same rows than the checked model's own.
Reader = Callable[[Rows], Batch]
_AGAINST = Option("--against", "against")
# Differences are paired row by row. Past this many rows x classes, a random share is kept.
_MOST_ENTRIES = 2_000_000
_MOST_SEGMENTS = 1000
_SWAPS_SHOWN, _SEGMENTS_SHOWN, _DECISIONS_SHOWN = 15, 50, 4


@dataclass
class Beside:
    """What `against` or `by` names: columns of a table, or another model that reads some."""

    name: str
    # The names of all the table's columns.
    names: list[str]
    model: Model | None = None
    # Values that were passed apart from a table in memory, whose batches hold all its own columns.
    values: Batch | None = None

    def reader(self, names: list[str], column_type: ColumnType) -> Reader:
        columns = [Column(name, column_type) for name in names]
        binding = Binding(columns, list(map(self.names.index, names)))
        return lambda rows: self._cells(rows).bound(binding)

    def reader_like(self, schema: InputSchema) -> Reader:
        return lambda rows: schema.bind(self._cells(rows))

    def _cells(self, rows: Rows) -> Batch:
        return self.values.take(rows.ids) if self.values else rows.batch.take(slice(len(rows.ids)))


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
    """How the checked model differs from another. `count` all the rows, and then `close` it."""

    def __init__(self, rival: Beside, scorer: Scorer, expected_rows: int) -> None:
        self.name, self._model, self._scorer = rival.name, rival.model, scorer
        self.notes: list[Message] = []
        classes = scorer.model.classes
        # The label of each probability. A lone column may have none until its first rows come.
        if rival.model:
            self._labels, self._read = rival.model.classes, rival.reader_like(rival.model.schema)
        elif set(each := [f"{self.name}{label}" for label in classes]) <= set(rival.names):
            self._labels, self._read = classes, rival.reader(each, "number")
        else:
            self.name = find_column(self.name, rival.names)
            self._labels = [label for label in classes if self.name == f"p_{label}"]
            self._read = rival.reader([self.name], "number")
            if len(classes) != 2:
                raise TallyError(
                    "one-column-for-many",
                    "{name:q} is one column, but each class needs a probability.\n"
                    "Name the columns p_LABEL, and give {option} the start of their names, p_.",
                    name=self.name,
                    option=_AGAINST,
                )
        self._share_kept = _MOST_ENTRIES / len(scorer.classes) / max(expected_rows, 1)
        # What ours and theirs said of the labelled rows that are kept.
        self._pairs: list[tuple[Outcomes, Outcomes]] = []
        # The weight of the rows that swap, by their label, their decision and ours.
        self._swaps: Counter[tuple[int, ...]] = Counter()
        # The weight of the rows that were compared, and the rows that the other has not scored.
        self._weight, self._unscored = 0.0, 0

    def read(self, rows: Rows) -> np.ndarray:
        """The other's probabilities as it gives them, with NaN for none. Any thread may call it."""
        batch = self._read(rows)
        if self._model:
            return score_rows(self._model, Model.probabilities, batch, jobs=1)[0]
        given = batch.numbers(batch.binding.names).astype(float)
        if (is_bad := (given < 0) | (given > 1)).any():
            raise TallyError(
                "not-probabilities",
                "{name:q} holds {value:g}, which is no probability.\n"
                "Give {option} a column of numbers from 0 to 1.",
                name=self.name,
                value=float(given[is_bad][0]),
                option=_AGAINST,
            )
        return given

    def count(self, lot: Lot, ours: Outcomes, given: np.ndarray) -> None:
        """`given` is what `read` gave for the lot."""
        scorer, given = self._scorer, given[ours.positions]
        labels = self._labels = self._labels or [self._label_of(given[:, 0], ours)]
        if not self._model and (others := [k for k in scorer.model.classes if k not in labels]):
            labels, given = labels + others, np.hstack([given, 1 - given])
        chances = np.zeros_like(ours.probabilities)
        chances[:, find_classes(scorer.classes, labels, _AGAINST)] = given
        theirs = ours._replace(probabilities=chances, chosen=scorer.rule.decide(chances))

        is_scored = ~np.isnan(given).any(1)
        self._unscored += int((~is_scored).sum())
        self._weight += float(ours.weights[is_scored].sum())
        swapped = is_scored & (ours.chosen != theirs.chosen)
        keys = np.column_stack([ours.labels, theirs.chosen, ours.chosen])[swapped].tolist()
        for key, weight in zip(keys, ours.weights[swapped].tolist(), strict=True):
            self._swaps[tuple(key)] += weight
        is_drawn = shuffled_ranks(lot.numbers[ours.positions]) < self._share_kept
        if len(kept := np.flatnonzero(is_scored & is_drawn & (ours.labels >= 0))):
            self._pairs.append((ours.take(kept), theirs.take(kept)))

    def _label_of(self, given: np.ndarray, ours: Outcomes) -> Any:
        """Which of two a lone column is for: the one that the labels and our model agree with."""
        model = self._scorer.model
        positive = positive_class(model.class_counts) or 0
        place = self._scorer.places[positive]
        chance = ours.probabilities[:, place]
        truth = np.where(ours.labels < 0, chance, (chance + (ours.labels == place)) / 2)
        # The log loss of taking the column for the other class, less that of taking it for this.
        gain = np.nansum((2 * truth - 1) * (log_losses(1 - given) - log_losses(given)))
        label = model.classes[positive if gain >= 0 else 1 - positive]
        note = Message(
            "rival-label",
            "Took {name:q} for the probability of {label:q}. A name such as p_LABEL says which "
            "label a column is for.",
            name=self.name,
            label=label,
        )
        self.notes.append(note)
        return label

    def close(self, independent_share: float) -> None:
        """Find the `swaps`, and the `differences` in the main figures on so many paired `rows`."""
        if not self._weight:
            raise TallyError(
                "nothing-to-compare",
                "{name:q} holds no probability.\nName another column for {option}.",
                name=self.name,
                option=_AGAINST,
            )
        if rows := self._unscored:
            template = translatable("Left out of the comparison {rows:rows} with no {name:q}.")
            self.notes.append(Message("unscored-rows", template, rows=rows, name=self.name))
        # A row with no label has -1, which picks the None.
        names = [*self._scorer.rule.decisions(self._scorer.classes), None]
        largest_first = sorted(self._swaps.items(), key=lambda swap: (-swap[1], swap[0]))
        self.swaps = [Swap(names[a], names[b], names[c], rows) for (a, b, c), rows in largest_first]
        self.rows, self.differences = 0, {}
        if self._pairs:
            ours, theirs = map(Outcomes.joined, zip(*self._pairs, strict=True))
            self.rows, self._pairs = len(ours.labels), []
            self.differences = _differences(ours, theirs, independent_share)

    def as_dict(self) -> dict[str, Any]:
        figures = {name: difference._asdict() for name, difference in self.differences.items()}
        swaps = [swap._asdict() for swap in self.swaps]
        return figures | {"name": self.name, "rows": self.rows, "swaps": swaps}

    def blocks(self) -> list[Block]:
        return [self._difference_table(), self._swap_table()] if self.rows else [self._swap_table()]

    def _difference_table(self) -> Table:
        lines = []
        for name, (ours, theirs, difference, low, high) in self.differences.items():
            form = FORMATS[name]
            # A lower log loss is the better one.
            better = tr("this model") if (difference < 0) == (name == "log_loss") else tr("other")
            sides = figure_names()[name], figure(ours, form), figure(theirs, form)
            gap = figure(difference, f"+{form}"), interval_text(low, high, f"+{form}")
            lines.append([*sides, *gap, better if low > 0 or high < 0 else tr("not clear")])
        header = ["", tr("this model"), tr("other"), tr("difference"), tr("95% interval")]
        above = [tr("Against {name:q}, on the same {rows:rows}:", name=self.name, rows=self.rows)]
        return Table([*header, tr("better")], lines, left=(0, 5), above=above)

    def _swap_table(self) -> Block:
        if not self.swaps:
            return Paragraph(tr("Every row gets the same decision from {name:q}.", name=self.name))
        facts = {"share": self._swaps.total() / self._weight, "name": self.name}
        above = [tr("{share:.1%} of the rows get another decision than from {name:q}:", **facts)]
        header = [tr("actual"), tr("other"), tr("this model"), tr("rows")]
        forms = ["label", "label", "label", "rows"]
        return table(header, forms, self.swaps[:_SWAPS_SHOWN], left=(0, 1, 2), above=above)


def _differences(ours: Outcomes, theirs: Outcomes, independence: float) -> dict[str, Difference]:
    """The variance of a difference is the sum of the squares of each row's influence on it."""
    # A class that a model never saw has no probability, and so no ranking.
    is_ranked = np.minimum(ours.probabilities.max(0), theirs.probabilities.max(0)) > 0
    ranked = [k for k in np.unique(ours.labels) if is_ranked[k] and (ours.labels != k).any()]

    def paired(measure: Callable[[Outcomes], tuple[float, Any]]) -> Difference:
        (our_value, our_pull), (their_value, their_pull) = measure(ours), measure(theirs)
        reach = Z_95 * float(np.sqrt(np.sum((our_pull - their_pull) ** 2) / independence))
        gap = our_value - their_value
        return Difference(our_value, their_value, gap, gap - reach, gap + reach)

    return {
        "accuracy": paired(lambda side: _mean(side.chosen == side.labels, side.weights)),
        "log_loss": paired(lambda side: _mean(log_losses(side.of_truth), side.weights)),
        "auc": paired(lambda side: _auc(side, ranked) if ranked else (np.nan, np.nan)),
    }


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """A mean, and each row's influence on it."""
    mean = float(np.average(values, weights=weights))
    return mean, (values - mean) * weights / weights.sum()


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
    decided: Counter[Any]
    rows: int = 0
    # None if no row has a label.
    figures: Figures | None = None

    @property
    def decisions(self) -> dict[Any, float]:
        """The share of the rows that get each decision."""
        total = self.decided.total()
        return {decision: weight / total for decision, weight in self.decided.items()}

    def as_dict(self) -> dict[str, Any]:
        decisions = {str(decision): share for decision, share in self.decisions.items()}
        plain: dict[str, Any] = {"rows": self.rows, "decisions": decisions}
        if not (figures := self.figures):
            return plain
        shares = dict(zip(map(str, figures.classes), figures.label_shares.tolist(), strict=True))
        return plain | figures.main_figures() | {"labels": shares}


class Segments:
    """The rows by their value in a column. `count` all the rows, and then `close` them."""

    def __init__(self, column: Beside, scorer: Scorer) -> None:
        self.name, self._scorer = find_column(column.name, column.names), scorer
        self.read = column.reader([self.name], "category")
        self._decisions = scorer.rule.decisions(scorer.classes)
        self._spellings: dict[str, str] = {}
        # An empty cell is None.
        self.by_value: dict[Any, Segment] = {}

    def count(self, outcomes: Outcomes, column: Batch) -> None:
        """`column` is what `read` gave for the lot. All the rows have a label, or none has."""
        scorer, (codes, values) = self._scorer, column.categories(self.name)
        codes = codes[outcomes.positions]
        order = np.argsort(codes, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        # The largest first, so that a segment goes by its commonest spelling.
        for rows in sorted(runs, key=len, reverse=True):
            own, code = outcomes.take(rows), codes[rows[0]]
            value = values[code] if code >= 0 else None
            if column.column(self.name).fold and isinstance(value, str):
                value = self._spellings.setdefault(folded(value), value)
            segment = self.by_value.setdefault(value, Segment(Counter()))
            segment.rows += len(rows)
            weights = np.bincount(own.chosen, own.weights, len(self._decisions)).tolist()
            segment.decided.update(dict(zip(self._decisions, weights, strict=True)))
            if own.labels[0] >= 0:
                segment.figures = segment.figures or Figures(
                    classes=scorer.classes,
                    positive=scorer.positive,
                    rule=scorer.rule,
                    open_splits=10,
                )
                segment.figures.count(own, scorer.class_counts)
            if len(self.by_value) > _MOST_SEGMENTS:
                raise TallyError(
                    "many-segments",
                    "{name:q} has over {most:,} values.\nGive {option} a column of fewer values.",
                    name=self.name,
                    most=_MOST_SEGMENTS,
                    option=Option("--by", "by"),
                )

    def close(self, independent_share: float) -> None:
        """Put the largest first, and let go of the table."""
        del self.read
        for figures in filter(None, (segment.figures for segment in self.by_value.values())):
            figures.independent_share = independent_share
            figures.close()
        self.by_value = dict(sorted(self.by_value.items(), key=lambda s: (-s[1].rows, str(s[0]))))

    def table(self) -> Table:
        shown = dict(list(self.by_value.items())[:_SEGMENTS_SHOWN])
        # Of many decisions, those that are made most.
        made = sum((segment.decided for segment in shown.values()), Counter())
        commonest = sorted(self._decisions, key=lambda key: -made[key])[:_DECISIONS_SHOWN]
        decisions = [key for key in self._decisions if key in commonest]
        header = [figure(self.name, "label"), tr("rows")]
        header += [tr("gets {decision}", decision=figure(key, "label")) for key in decisions]
        forms = ["label", "rows", *[".1%"] * len(decisions)]
        # By their attributes: the figures that need labels, with their titles.
        titles = {}
        if labelled := next((own.figures for own in shown.values() if own.figures), None):
            if labelled.positive is not None:
                # How common the rarer class is, to set beside how often it is the answer.
                label = figure(labelled.positive_label, "label")
                titles["positive_share"] = tr("is {label}", label=label)
            titles |= figure_names()
        lines = [
            [
                tr("(empty)") if value is None else value,
                segment.rows,
                *map(segment.decisions.get, decisions),
                *(getattr(segment.figures, name, None) for name in titles),
            ]
            for value, segment in shown.items()
        ]
        forms += [FORMATS.get(name, ".1%") for name in titles]
        above, below = [tr("By {name:q}:", name=self.name)], []
        if len(shown) < len(self.by_value) or decisions != self._decisions:
            option = Option("--json", "by")
            below = [tr("These are the largest; {option} has them all.", option=option)]
        return table([*header, *titles.values()], forms, lines, above=above, below=below)
