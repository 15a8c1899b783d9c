"""The tuned learner: several views of each column, weighted by their leave-one-out evidence."""

import numpy as np

from tallybayes.checks.leaks import leak_notes
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.source import Source
from tallybayes.learning.classic import Learned, model_of
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tuned.blending import FEW_ROWS, count_blend
from tallybayes.learning.tuned.copies import Observations
from tallybayes.learning.tuned.text import add_texts, affordable_rows
from tallybayes.learning.tuned.weights import Fit, as_evidence
from tallybayes.model.settings import Tuned

# Weights are learned on a sample of about this many cells, within these numbers of rows,
_SAMPLE_CELLS = 3_000_000
_SAMPLE_ROWS = (3_000, 100_000)
# and on no more rows x classes than this.
_FIT_ENTRIES = 1_000_000


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    size = int(np.clip(_SAMPLE_CELLS // len(source.columns), *_SAMPLE_ROWS))
    table = survey(source, runner, affordable_rows(source, runner, size))
    draft, distinct = count_blend(table, source, runner, naive=settings.pairs == 0)
    seen = _within_budget(distinct, table)

    # The fit weighs each class by its observations, and the intercept restores the true shares.
    labels, class_counts = table.sample.labels[seen.rows], table.tally.class_counts
    weights = seen.counts * seen.held
    drawn, observed = (np.bincount(labels, it, len(class_counts)) for it in (weights, seen.counts))
    fit = Fit(labels, seen.counts, seen.held * (observed / drawn)[labels], len(class_counts))

    draft.add_views(seen, fit)
    copies = draft.blend.grid.unit if draft.least_held.any() else 0.0
    texts = add_texts(table, seen, fit, source, runner, copies)
    blend = draft.finished(fit, weights * (class_counts / drawn)[labels], settings.pairs)
    table.tally.terms = [blend, *texts.weighted(fit)]

    shares = fit.prior * class_counts / observed
    intercept = np.log(shares / shares.sum() / settings.prior_of([], class_counts))
    if fit.classes > 1:
        intercept += as_evidence(fit.intercept)
    model = model_of(table.tally, source, settings, table.left_out, intercept)
    return Learned(model, table.notes + texts.notes() + leak_notes(blend.grid) + _fit_notes(fit))


def _within_budget(seen: Observations, table: Survey) -> Observations:
    """Thin the largest classes, if rows x classes would be too many."""
    labels, classes = table.sample.labels[seen.rows], table.sample.classes
    most = max(_FIT_ENTRIES // classes, classes)
    if len(labels) <= most:
        return seen
    sizes = np.bincount(labels, minlength=classes)
    order = np.lexsort((shuffled_ranks(seen.rows), labels))
    places = np.arange(len(order)) - (sizes.cumsum() - sizes)[labels[order]]
    kept = np.sort(order[np.argsort(places, kind="stable")[:most]])
    return Observations(*(values[kept] for values in seen))


def _fit_notes(fit: Fit) -> list[str]:
    if fit.classes == 1:
        return []
    if fit.counts.sum() < FEW_ROWS:
        return [
            f"With under {FEW_ROWS} distinct rows there is little to tune on, so every column has "
            "some weight. The classic model gives the textbook answer."
        ]
    if not any(weights.any() for weights in fit.fitted):
        return ["No column predicts the target better than chance, so every row gets the prior."]
    return []
