"""The first stage of the fit: histograms and densities, weighted by their out-of-fold log loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from tallybayes.errors import Message, Option
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.density_evidence import FoldDensities, fit_densities, joint_features
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.linear_evidence import FoldSlopes
from tallybayes.learning.tuned.tables import CodedAxis, Table
from tallybayes.learning.tuned.weights import WeightFit, as_evidence, log_losses, score_count
from tallybayes.terms.base import Term


@dataclass
class ColumnEvidence:
    """What the numbers, dates and categories say before any interaction."""

    histograms: FoldHistograms
    # The numbers taken together: as densities, and as straight lines.
    densities: FoldDensities | None
    slopes: FoldSlopes | None
    # Views by inputs; and the pooled density's, the classes' own densities' and the lines' weight.
    histogram_weights: np.ndarray
    joint_weights: np.ndarray
    # By class, the score of a row with no evidence; and rows by classes of out-of-fold evidence.
    base: np.ndarray
    out_of_fold: np.ndarray
    notes: list[Message]

    def scaled(self, factor: float) -> "ColumnEvidence":
        return replace(
            self,
            histogram_weights=self.histogram_weights * factor,
            joint_weights=self.joint_weights * factor,
            out_of_fold=self.out_of_fold * factor,
        )

    def tallied_terms(self) -> Sequence[Term]:
        """The terms that are made of tallies, holding those of the training rows."""
        terms: list[Term] = [*self.histograms.terms(self.histogram_weights)]
        pooled, own, _ = self.joint_weights.tolist()
        if self.densities and (pooled or own):
            term = self.densities.term
            terms.append(msgspec.structs.replace(term, pooled_weight=pooled, own_weight=own))
        return terms

    def linear_tables(self, coded: CodedRows, table_weights: np.ndarray) -> list[Table]:
        """A table for each number that has a straight line."""
        if not (self.slopes and self.joint_weights[2]):
            return []
        return [
            Table.plain(CodedAxis.of_input(coded, index), own, coded.rows.labels, table_weights)
            for index, own in self.slopes.tables(self.joint_weights[2]).items()
        ]


def _saving_by_luck(coded: CodedRows) -> float:
    """The nats that a stage could save by luck, picking the best of so many inputs."""
    return constants.CHANCE_NATS + float(np.log(len(coded.usable)))


def weigh_columns(counted: CodedRows, scored: CodedRows, naive: bool) -> ColumnEvidence:
    """Tally the `counted` rows, and weigh the evidence that the `scored` ones among them get.

    `naive` keeps each column's evidence a function of that column alone.
    """
    histograms, rows = FoldHistograms(counted), scored.rows
    joint_weights = np.zeros(3)
    if rows.classes == 1 or not len(counted.usable):
        weights = np.zeros((len(histograms.widths), len(counted.columns)))
        base, no_evidence = (
            np.log(rows.class_observations + 1),
            np.zeros((len(rows.labels), rows.classes)),
        )
        return ColumnEvidence(histograms, None, None, weights, joint_weights, base, no_evidence, [])

    numbers = joint_features(counted, histograms.significance.max(0))
    densities = None if naive else fit_densities(counted, numbers)
    has_lines = len(numbers) > (0 if naive else constants.DENSITY_NUMBERS)
    has_lines &= bool(rows.class_observations.sum() >= constants.FEW_ROWS)
    slopes = FoldSlopes(counted, numbers) if has_lines else None
    joint_views = [own.views(scored) for own in (densities, slopes) if own]

    # A few dozen weights do not need every row. With many classes, there is room for fewer views.
    scores = score_count(rows.classes)
    fewest_rows = min(constants.ROWS_PER_CLASS * rows.classes, len(rows.labels))
    candidates = histograms.candidates(
        min(constants.MAX_FREE_VIEWS, constants.MAX_VIEW_ENTRIES // (fewest_rows * scores))
    )
    most_rows = max(constants.VIEW_BUDGET // (len(candidates) * scores), fewest_rows)
    some_rows = rows.spread_over_classes(most_rows)

    views = histograms.views(candidates, scored.take(some_rows))
    views = np.concatenate([views, *(own.take(some_rows, 2) for own in joint_views)])
    fit = WeightFit(
        rows.labels[some_rows], _with_class_shares_restored(rows, some_rows), rows.classes
    )
    # The last candidate is plain naive Bayes, which is mostly noise if columns outnumber rows.
    is_safe = len(counted.usable) < rows.class_observations.sum()
    classic = 1.0 * (np.arange(len(views)) == len(candidates) - 1) if is_safe else None
    fit.add_stage(views, constants.VIEW_RIDGE, _saving_by_luck(counted), len(candidates), classic)
    of_candidates, of_joint = np.split(fit.weights[0], [len(candidates)])
    if rows.class_observations.sum() < constants.FEW_ROWS:
        # The more columns, the more of their evidence is noise, so together they weigh as two.
        of_candidates[-1] = max(of_candidates[-1], min(2 / len(counted.usable), 1))
    joint_weights[[bool(densities), bool(densities), has_lines]] = of_joint

    weights = np.einsum("c,cvi->vi", of_candidates, candidates)
    joint = np.zeros((len(rows.labels), rows.classes))
    if of_joint.any():
        joint += as_evidence(np.einsum("v,vkn->nk", of_joint, np.concatenate(joint_views)))
    rules = scored.monotone_codes.keys()
    out_of_fold, notes = joint + histograms.out_of_fold(weights, scored, rules), []
    for index in rules:
        without_rule = joint + histograms.out_of_fold(weights, scored, rules - {index})
        notes += _note_on_rule(
            scored.columns[index], fit.base + out_of_fold, fit.base + without_rule, rows
        )
    return ColumnEvidence(
        histograms, densities, slopes, weights, joint_weights, fit.base, out_of_fold, notes
    )


def _note_on_rule(
    name: str, ruled: np.ndarray, free: np.ndarray, rows: TrainingRows
) -> list[Message]:
    """The cost of a rule that the rows run against, from the scores with and without it."""
    losses = [log_losses(scores, rows.labels) @ rows.observations for scores in (ruled, free)]
    if losses[0] - losses[1] < max(2 * constants.CHANCE_NATS, constants.NOTED_COST * losses[1]):
        return []
    total = rows.observations.sum()
    right = [
        (scores.argmax(1) == rows.labels) @ rows.observations / total for scores in (ruled, free)
    ]
    note = Message(
        "monotone-cost",
        "The rows run against the monotone rule for {name:q}. Before any interaction, held-out "
        "accuracy is {ruled:.1%} with it and {free:.1%} without, and log loss is {ruled_loss:.3f} "
        "against {free_loss:.3f}. Check the label that {option} names.",
        name=name,
        ruled=float(right[0]),
        free=float(right[1]),
        ruled_loss=float(losses[0] / total),
        free_loss=float(losses[1] / total),
        option=Option("--monotone", "monotone"),
    )
    return [note]


def _with_class_shares_restored(rows: TrainingRows, some_rows: np.ndarray) -> np.ndarray:
    """The observations of some rows, scaled so that each class has the share that it has of all."""
    labels, observations = rows.labels[some_rows], rows.observations[some_rows]
    scaled = observations * (rows.class_observations / np.bincount(labels, observations))[labels]
    return scaled * (observations.sum() / scaled.sum())
