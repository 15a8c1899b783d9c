"""Accuracy against the number of training rows."""

from dataclasses import replace
from statistics import fmean

from tallybayes.decisions import DecisionRule
from tallybayes.evaluation.candidates import Candidate
from tallybayes.evaluation.cross_validation import CrossValidation
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.result import Evaluation
from tallybayes.evaluation.splits import Splitting
from tallybayes.learning.runners import Runner

_SHARES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


def learning_curve(
    dataset: Dataset, splitting: Splitting, candidate: Candidate, runner: Runner, rule: DecisionRule
) -> dict[int, Evaluation]:
    """Evaluations by their mean number of training rows, rising.

    All are tested on the same rows. Each learns from a larger share of a split's training rows,
    and the last from all of them. Sizes with fewer rows than there are classes are left out.
    """
    candidates = [replace(candidate, training_share=share) for share in _SHARES]
    results = CrossValidation(dataset, splitting, candidates, runner, rule).run()
    by_size = {round(fmean(result.training_rows)): result for result in results}
    fewest = min(len(dataset.classes), max(by_size))
    return {size: result for size, result in by_size.items() if size >= fewest}
