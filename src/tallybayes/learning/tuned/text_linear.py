"""Two linear models of a text's features, which correct what naive Bayes gets wrong.

Naive Bayes counts each feature alone, so it counts twice what two features both say. These models
weigh the features together. One is a support vector machine, which helps most on short texts. The
other is a single Newton step from naive Bayes's errors, which helps most where errors are few.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.text.keyed_table import KeyedRows, KeyedTable, best_left_out
from tallybayes.text.sparse_rows import SparseRows, accumulate


class Targets(NamedTuple):
    """What each row is to teach: its true class, and then its likeliest rivals."""

    classes: np.ndarray
    # For each of those classes, the truth as 0 or 1, less naive Bayes's probability.
    errors: np.ndarray
    # What each row counts for.
    observations: np.ndarray

    @classmethod
    def of(cls, errors: np.ndarray, labels: np.ndarray, observations: np.ndarray) -> "Targets":
        """From the errors of rows by scores. Only the true class's is positive."""
        errors = errors * [-1, 1] if errors.shape[1] == 1 else np.ascontiguousarray(errors)
        rivals = min(constants.RIVALS, errors.shape[1] - 1)
        ranks = errors.copy()
        ranks[np.arange(len(labels)), labels] = np.inf
        likeliest = np.argpartition(ranks, rivals - 1, axis=1)[:, :rivals]
        classes = np.column_stack([labels, np.sort(likeliest)]).astype(np.uint32)
        chosen = np.take_along_axis(errors, classes, 1).astype(float)
        chosen[np.abs(chosen) <= constants.LEAST_ERROR] = 0
        return cls(classes, chosen, observations.astype(float))

    def without(self, fold: slice) -> "Targets":
        observations = self.observations.copy()
        observations[fold] = 0
        return self._replace(observations=observations)


class LinearModels(NamedTuple):
    """Both models of one column."""

    # For each family, the keys of the features that have weights.
    keys: list[np.ndarray]
    # For each model, the features of all families by the classes.
    weights: list[np.ndarray]
    # Models by rows by classes, from the other folds.
    evidence: np.ndarray

    @classmethod
    def fit(
        cls,
        families: list[KeyedRows],
        targets: Targets,
        rows: TrainingRows,
        typical_value: float,
        threads: Runner,
    ) -> "LinearModels":
        """Fit both without each fold in turn, to score that fold, and then on all the rows."""
        # They take the commonest features that there is room for, and none of a single row.
        uses, room = [own.uses() for own in families], constants.LINEAR_WEIGHTS // rows.classes
        too_rare = max(best_left_out(np.concatenate(uses), room), 1)
        kept = [own.with_features(use > too_rare) for own, use in zip(families, uses, strict=True)]
        widths = [len(keys) for _, keys in kept]
        matrix = side_by_side([entries for entries, _ in kept], widths)
        shape, evidence = (sum(widths), rows.classes), np.zeros((2, len(rows.labels), rows.classes))

        def fit_without(fold: slice) -> list[np.ndarray]:
            others = targets.without(fold)
            models = [
                newton_step(matrix, others, shape, typical_value),
                support_vector_weights(matrix, others, shape),
            ]
            for weights, scores in zip(models, evidence, strict=True):
                matrix.of_rows(fold).add(weights, scores[fold])
            return models

        # Only the last fit, which leaves out no rows, is kept.
        (weights,) = deque(threads.map(fit_without, [*rows.folds, slice(0, 0)]), maxlen=1)
        return cls([keys for _, keys in kept], weights, evidence)

    def corrections(self, model_weights: np.ndarray) -> list[KeyedTable]:
        """The weighted sum of the models, as a table for each family."""
        of_first, of_second = model_weights.astype(np.float32)
        weights = of_first * self.weights[0] + of_second * self.weights[1]
        if weights.shape[1] == 2:
            # Only the difference matters, and it takes half the cells.
            weights = weights - weights[:, :1]
        by_family = np.split(weights, np.cumsum(list(map(len, self.keys)))[:-1])
        tables = map(KeyedTable.of_array, self.keys, by_family)
        return [table.bounded(constants.TEXT_CELLS)[0] for table in tables]


def side_by_side(parts: list[SparseRows], widths: list[int]) -> SparseRows:
    """The same rows with the features of all the parts, numbered one part after another."""
    order = np.concatenate([part.rows() for part in parts]).argsort(kind="stable")
    ids = np.concatenate([part.ids + sum(widths[:place]) for place, part in enumerate(parts)])
    values = np.concatenate([part.values for part in parts])
    return SparseRows(np.sum([part.bounds for part in parts], axis=0), ids[order], values[order])


def newton_step(
    rows: SparseRows, targets: Targets, shape: tuple[int, int], typical_value: float
) -> np.ndarray:
    """Features by classes: sum(value x error) / (sum((value x error)^2) + shrinkage).

    It is multiplied by the typical value, so that its scale does not depend on the texts' length.
    """
    slopes = np.zeros(shape, np.float32)
    curvatures = np.full(shape, constants.STEP_SHRINKAGE * typical_value, np.float32)
    squares = rows._replace(values=rows.values**2 / typical_value)
    for classes, errors in zip(
        targets.classes.T.astype(np.int32, "C"), targets.errors.T, strict=True
    ):
        accumulate(rows, classes, targets.observations * errors, slopes)
        accumulate(squares, classes, targets.observations * errors**2, curvatures)
    return np.divide(slopes, curvatures, out=slopes)


def support_vector_weights(
    rows: SparseRows, targets: Targets, shape: tuple[int, int]
) -> np.ndarray:
    """Features by classes: the weights w that minimise, over each row and each of its rivals,

    |w|^2 / 2 + C sum of observations x max(0, 1 - (score of the true class - score of the rival))^2
    """
    weights = np.zeros(shape, np.float32)
    costs = constants.MARGIN_COST * targets.observations
    duals = np.zeros(targets.classes.shape)
    for _ in range(constants.MARGIN_PASSES):
        _descend(rows, targets.classes, costs, duals, weights)
    return weights


@kernel
def _descend(
    rows: SparseRows, classes: np.ndarray, costs: np.ndarray, duals: np.ndarray, weights: np.ndarray
) -> None:
    """One pass of dual coordinate descent (Hsieh and others, 2008).

    Each row x and rival has a dual variable a. It adds a x to the true class's weights, and takes
    as much from the rival's. With the others fixed, its best value is

        max(0, a + (1 - margin - a / 2C) / (2 |x|^2 + 1 / 2C))
    """
    bounds, ids, values = rows
    for row in range(len(classes)):
        if costs[row] == 0:
            continue
        start, stop = np.uint64(bounds[row]), np.uint64(bounds[row + 1])
        own, slack = classes[row, 0], 1 / (2 * costs[row])
        for place in range(1, classes.shape[1]):
            rival, dual = classes[row, place], duals[row, place]
            margin = squared_length = 0.0
            for entry in range(start, stop):
                feature, value = np.uint32(ids[entry]), values[entry]
                margin += value * (weights[feature, own] - weights[feature, rival])
                squared_length += value * value
            step = max((1 - margin - dual * slack) / (2 * squared_length + slack), -dual)
            if step == 0:
                continue
            duals[row, place] += step
            for entry in range(start, stop):
                feature, change = np.uint32(ids[entry]), np.float32(step * values[entry])
                weights[feature, own] += change
                weights[feature, rival] -= change
