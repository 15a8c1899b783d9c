"""The first stage of the fit: histograms and densities, weighted by their out-of-fold log loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.candidates import choose_candidates
from tallybayes.learning.tuned.density_evidence import FoldDensities, fit_densities
from tallybayes.learning.tuned.folds import TrainingRows, spread_over_classes
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.linear_evidence import FoldSlopes
from tallybayes.learning.tuned.weights import WeightFit, as_evidence, score_count
from tallybayes.terms.base import Term


@dataclass
class ColumnEvidence:
    """What the numbers, dates and categories say before any interaction."""

    histograms: FoldHistograms
    # The numbers taken together: as densities, or as straight lines if pairs are not allowed.
    joint: FoldDensities | FoldSlopes | None
    # Views by inputs, and one for each of the joint views.
    histogram_weights: np.ndarray
    joint_weights: np.ndarray
    # By class, the score of a row with no evidence; and rows by classes of out-of-fold evidence.
    base: np.ndarray
    out_of_fold: np.ndarray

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
        if isinstance(self.joint, FoldDensities) and self.joint_weights.any():
            pooled, own = self.joint_weights.tolist()
            terms.append(
                msgspec.structs.replace(self.joint.term, pooled_weight=pooled, own_weight=own)
            )
        return terms

    def linear_tables(self) -> dict[int, np.ndarray]:
        """For each feature that has a straight line, codes by classes of evidence."""
        if isinstance(self.joint, FoldSlopes) and self.joint_weights.any():
            return self.joint.tables(self.joint_weights[0])
        return {}


def saving_by_luck(coded: CodedRows) -> float:
    """The nats that a stage could save by luck, picking the best of so many inputs."""
    return constants.CHANCE_NATS + float(np.log(len(coded.usable)))


def weigh_columns(counted: CodedRows, scored: CodedRows, naive: bool) -> ColumnEvidence:
    """Tally the `counted` rows, and weigh the evidence that the `scored` ones among them get.

    `naive` keeps each column's evidence a function of that column alone.
    """
    histograms, rows = FoldHistograms(counted), scored.rows
    if rows.classes == 1 or not len(counted.usable):
        no_weights = np.zeros((len(histograms.widths), len(counted.columns)))
        base = np.log(rows.class_observations + 1)
        out_of_fold = np.zeros((len(rows.labels), rows.classes))
        return ColumnEvidence(histograms, None, no_weights, np.zeros(0), base, out_of_fold)

    densities = fit_densities(counted)
    joint = FoldSlopes(counted, densities) if densities and naive else densities

    # A few dozen weights do not need every row. With many classes, there is room for fewer views.
    scores = score_count(rows.classes)
    fewest_rows = min(constants.ROWS_PER_CLASS * rows.classes, len(rows.labels))
    most_singles = min(
        constants.MAX_FREE_VIEWS, constants.MAX_VIEW_ENTRIES // (fewest_rows * scores)
    )
    candidates = choose_candidates(counted, histograms.significance, most_singles)
    most_rows = max(constants.VIEW_BUDGET // (len(candidates) * scores), fewest_rows)
    some_rows = spread_over_classes(rows.labels, most_rows)

    views = histograms.views(candidates, scored.take(some_rows))
    if joint:
        joint_views = joint.views(scored)
        views = np.concatenate([views, joint_views.take(some_rows, 2)])
    observations = _with_class_shares_restored(rows, some_rows)
    fit = WeightFit(rows.labels[some_rows], observations, rows.classes)
    fit.add_stage(views, constants.VIEW_RIDGE, saving_by_luck(counted), spread=len(candidates))
    of_candidates, joint_weights = np.split(fit.weights[0], [len(candidates)])
    if rows.class_observations.sum() < constants.FEW_ROWS:
        # The last candidate is plain naive Bayes. The more columns, the more of it is noise, so
        # together they get the weight of two.
        of_candidates[-1] = max(of_candidates[-1], min(2 / len(counted.usable), 1))

    weights = candidates.weights_by_view(of_candidates)
    out_of_fold = histograms.out_of_fold(weights, scored)
    if joint and joint_weights.any():
        out_of_fold += as_evidence(np.einsum("v,vkn->nk", joint_weights, joint_views))
    return ColumnEvidence(histograms, joint, weights, joint_weights, fit.base, out_of_fold)


def _with_class_shares_restored(rows: TrainingRows, some_rows: np.ndarray) -> np.ndarray:
    """The observations of some rows, scaled so that each class has the share that it has of all."""
    labels, observations = rows.labels[some_rows], rows.observations[some_rows]
    scaled = observations * (rows.class_observations / np.bincount(labels, observations))[labels]
    return scaled * (observations.sum() / scaled.sum())
