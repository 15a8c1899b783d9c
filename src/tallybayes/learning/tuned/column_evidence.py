"""The first stage of the fit: histograms and densities, weighted by their out-of-fold log loss."""

from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from tallybayes.errors import Message, Option
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.density_evidence import FoldDensities, fit_densities, joint_features
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.linear_evidence import FoldLines
from tallybayes.learning.tuned.weights import WeightFit, as_evidence, log_losses, score_count
from tallybayes.terms.base import Term


@dataclass
class ColumnEvidence:
    """What the numbers, dates and categories say before any interaction."""

    histograms: FoldHistograms
    # Views by inputs.
    histogram_weights: np.ndarray
    # By class, the score of a row with no evidence; and rows by classes of out-of-fold evidence.
    base: np.ndarray
    out_of_fold: np.ndarray
    # The numbers taken together: as densities, and as straight lines.
    densities: FoldDensities | None = None
    lines: FoldLines | None = None
    # The weights of the pooled density, of the classes' own densities, and of the lines.
    joint_weights: np.ndarray = field(default_factory=lambda: np.zeros(3))
    notes: list[Message] = field(default_factory=list)

    def scaled(self, factor: float) -> "ColumnEvidence":
        return replace(
            self,
            histogram_weights=self.histogram_weights * factor,
            joint_weights=self.joint_weights * factor,
            out_of_fold=self.out_of_fold * factor,
        )

    def terms(self, coded: CodedRows) -> list[Term]:
        """The terms, which hold the tallies of the training rows."""
        pooled, own, of_lines = self.joint_weights.tolist()
        lines = of_lines * self.lines.by_bin(coded) if self.lines and of_lines else None
        terms: list[Term] = [*self.histograms.terms(self.histogram_weights, lines)]
        if self.densities and (pooled or own):
            term = self.densities.term
            terms.append(msgspec.structs.replace(term, pooled_weight=pooled, own_weight=own))
        return terms


def weigh_columns(counted: CodedRows, scored: CodedRows, single_columns: bool) -> ColumnEvidence:
    """Tally the `counted` rows, and weigh the evidence that the `scored` ones among them get.

    `single_columns` keeps each column's evidence a function of that column alone.
    """
    histograms, rows = FoldHistograms(counted), scored.rows
    if rows.classes == 1 or not len(counted.usable):
        no_weights = np.zeros(histograms.significance.shape)
        no_evidence = np.zeros((len(rows.labels), rows.classes))
        prior = np.log(rows.class_observations + 1)
        return ColumnEvidence(histograms, no_weights, prior, no_evidence)

    # Lines serve where a density may not be used, or has no room for all the numbers.
    numbers = joint_features(counted, histograms.significance.max(0))
    densities = None if single_columns else fit_densities(counted, numbers)
    needs_lines = len(numbers) > (0 if single_columns else constants.DENSITY_NUMBERS)
    has_lines = needs_lines and rows.effective_size >= constants.FEW_ROWS
    lines = FoldLines(counted, numbers) if has_lines else None
    joint_views = [own.views(scored) for own in (densities, lines) if own]

    base, weights, of_joint_views = _fit_weights(histograms, joint_views, scored)
    joint_weights = np.zeros(3)
    joint_weights[[bool(densities), bool(densities), bool(lines)]] = of_joint_views
    joint = np.zeros((len(rows.labels), rows.classes))
    if of_joint_views.any():
        joint += as_evidence(np.einsum("v,vkn->nk", of_joint_views, np.concatenate(joint_views)))

    rules = scored.monotone_codes.keys()
    evidence, notes = joint + histograms.out_of_fold(weights, scored, rules), []
    for index in rules:
        without_rule = joint + histograms.out_of_fold(weights, scored, rules - {index})
        notes += _note_on_rule(scored.columns[index], base + evidence, base + without_rule, rows)
    return ColumnEvidence(
        histograms, weights, base, evidence, densities, lines, joint_weights, notes
    )


def _fit_weights(
    histograms: FoldHistograms, joint_views: list[np.ndarray], scored: CodedRows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The base, the histograms' weights as views by inputs, and the joint views' weights."""
    rows, inputs, scores = scored.rows, len(scored.usable), score_count(scored.rows.classes)
    # A few dozen weights do not need every row. With many classes, there is room for fewer views.
    fewest_rows = min(constants.ROWS_PER_CLASS * rows.classes, len(rows.labels))
    affordable_views = constants.MAX_VIEW_ENTRIES // (fewest_rows * scores)
    candidates = histograms.candidates(min(constants.MAX_FREE_VIEWS, affordable_views))
    drawn = rows.draw_by_class(
        max(constants.VIEW_BUDGET // (len(candidates) * scores), fewest_rows)
    )
    views = histograms.views(candidates, scored.take(drawn))
    views = np.concatenate([views, *(own.take(drawn, 2) for own in joint_views)])

    # The last candidate is plain naive Bayes, which is mostly noise if columns outnumber rows.
    classic = 1.0 * (np.arange(len(views)) == len(candidates) - 1)
    fit = WeightFit(rows.labels[drawn], _with_class_shares_restored(rows, drawn), rows.classes)
    fit.add_stage(
        views,
        constants.VIEW_RIDGE,
        chance=constants.CHANCE_NATS + float(np.log(inputs)),
        dropout_views=len(candidates),
        classic=classic if inputs < rows.effective_size else None,
    )
    of_candidates, of_joint_views = np.split(fit.weights[0], [len(candidates)])
    if rows.effective_size < constants.FEW_ROWS:
        least_weight = min(constants.COLUMNS_TRUSTED_UNTUNED / inputs, 1)
        of_candidates[-1] = max(of_candidates[-1], least_weight)
    return fit.base, np.einsum("c,cvi->vi", of_candidates, candidates), of_joint_views


def _note_on_rule(
    name: str, ruled: np.ndarray, free: np.ndarray, rows: TrainingRows
) -> list[Message]:
    """The cost of a rule that the rows run against, from the scores with and without it."""
    losses = [log_losses(scores, rows.labels) @ rows.observations for scores in (ruled, free)]
    if losses[0] - losses[1] < max(constants.CLEAR_NATS, constants.NOTED_COST * losses[1]):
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


def _with_class_shares_restored(rows: TrainingRows, drawn: np.ndarray) -> np.ndarray:
    """The observations of some rows, scaled so that each class has the share that it has of all."""
    labels, observations = rows.labels[drawn], rows.observations[drawn]
    scaled = observations * (rows.class_observations / np.bincount(labels, observations))[labels]
    return scaled * (observations.sum() / scaled.sum())
