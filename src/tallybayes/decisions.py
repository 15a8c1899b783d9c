"""From probabilities to decisions: the likeliest label, the least risky one, or a cut-off."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.spelling import Matcher
from tallybayes.errors import Option, TallyError, not_found

# {label: the cost of missing it}, or a loss matrix {true label: {decision: loss}}.
Costs = Mapping[Any, float] | Mapping[Any, Mapping[Any, float]]

_COSTS = Option("--cost", "costs")
_LOSSES = Option("--loss", "costs")
_THRESHOLD = Option("--threshold", "threshold")


class Threshold(NamedTuple):
    """Class number `index` is chosen when its probability is at least `probability`."""

    index: int  # type: ignore[assignment]
    probability: float


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """How to answer, given each class's probability. The default picks the likeliest class.

    A decision is known by its place in `decisions(classes)`, and a tie goes to the first.
    At most one of `miss_costs`, `loss_matrix` and `threshold` is set.
    """

    # By class: the loss of any wrong answer when that class is the truth.
    miss_costs: np.ndarray | None = None
    # True classes by decisions.
    loss_matrix: np.ndarray | None = None
    # Below the threshold, the likeliest of the other classes is chosen.
    threshold: Threshold | None = None
    # No answer is given where the chosen class has a lower probability than this.
    abstain: float = 0.0
    # How many of the likeliest classes to list; 0 asks for no list.
    top: int = 0
    # The decisions of the loss matrix that are no label, such as "review". They follow the classes.
    other_decisions: tuple[Any, ...] = ()

    def decisions(self, classes: Sequence[Any]) -> list[Any]:
        """What the numbers from `decide` stand for."""
        return [*classes, *self.other_decisions]

    @property
    def has_cut_off(self) -> bool:
        """True if the answer may be another than the likeliest class."""
        return self.threshold is not None or self.losses is not None

    @property
    def losses(self) -> np.ndarray | None:
        """True classes by decisions, however the costs were given; None if there are none."""
        if self.miss_costs is None:
            return self.loss_matrix
        return self.miss_costs[:, None] * (1 - np.eye(len(self.miss_costs)))

    def without_empty_classes(self, class_counts: np.ndarray) -> "DecisionRule":
        """The rule for a model that trained on so many rows of each class.

        A class with no rows has no probability, yet a loss matrix could make it the safest answer.
        """
        if self.loss_matrix is None:
            return self
        return replace(self, loss_matrix=_ruled_out(self.loss_matrix, class_counts == 0))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's decision. See `answers` for the rows in which to withhold it.

        With losses it has the least conditional risk, R(d | x) = sum over k of P(k | x) L[k, d].
        """
        if self.miss_costs is not None:
            # R(d | x) is a constant less P(d | x) cost[d], which needs no matrix.
            return (probabilities * self.miss_costs).argmax(1)
        if self.loss_matrix is not None:
            return (probabilities @ self.loss_matrix).argmin(1)
        if self.threshold is not None:
            index, least = self.threshold
            ranks = probabilities.copy()
            ranks[:, index] = np.where(probabilities[:, index] >= least, np.inf, -np.inf)
            return ranks.argmax(1)
        return probabilities.argmax(1)

    def answers(self, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """For each row, whether its decision is likely enough to be given."""
        return ~(chosen_probabilities(probabilities, chosen) < self.abstain)

    def likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        """Rows by `top` of the likeliest classes, best first."""
        remaining, rows = probabilities.copy(), np.arange(len(probabilities))
        best = np.empty((len(rows), self.top), np.int64)
        for rank in range(self.top):
            best[:, rank] = remaining.argmax(1)
            remaining[rows, best[:, rank]] = -np.inf
        return best


def decision_rule(
    classes: Sequence[Any],
    costs: Costs | None = None,
    *,
    threshold: Mapping[Any, float] | None = None,
    abstain: float | None = None,
    top: int | None = None,
) -> DecisionRule:
    """The user's options, checked against the model's classes.

    A loss that is not given is 1 for a wrong answer and 0 for a right one.

    >>> rule = decision_rule(["fine", "fraud"], {"fraud": 10})
    >>> rule.losses.tolist(), rule.decide(np.array([[0.8, 0.2]]))
    ([[0.0, 1.0], [10.0, 0.0]], array([1]))
    """
    given_costs, given_threshold = _as_dict(costs, _COSTS), _as_dict(threshold, _THRESHOLD)
    if given_costs and given_threshold:
        raise TallyError(
            "costs-and-threshold",
            "costs and a threshold are two ways to set one cut-off.\n"
            "Keep the costs, or keep {option}.",
            option=_THRESHOLD,
        )
    is_matrix = any(hasattr(value, "items") for value in given_costs.values())
    matrix, other_decisions = _loss_matrix(classes, given_costs) if is_matrix else (None, ())
    return DecisionRule(
        _miss_costs(classes, given_costs) if given_costs and not is_matrix else None,
        matrix,
        _threshold(classes, given_threshold) if given_threshold else None,
        0.0 if abstain is None else _probability(abstain, Option("--abstain", "abstain")),
        0 if top is None else min(whole_number(top, Option("--top", "top"), 1), len(classes)),
        other_decisions,
    )


def chosen_probabilities(probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The probability of each row's decision, or NaN where the decision is no label."""
    is_label = chosen < probabilities.shape[1]
    return np.where(is_label, probabilities[np.arange(len(chosen)), chosen * is_label], np.nan)


def positive_class(class_counts: np.ndarray) -> int | None:
    """Of two classes, the rarer, which is usually the one looked for. A tie goes to the second.

    With any other number of classes there is none.
    """
    return int(class_counts[1] <= class_counts[0]) if len(class_counts) == 2 else None


def find_classes(classes: Sequence[Any], labels: Sequence[Any], place: object = "") -> list[int]:
    """Where each label stands among the classes, however the user spelled it."""
    indexes = Matcher(classes, fold=True).find(labels).tolist()
    if -1 in indexes:
        raise not_found("label", labels[indexes.index(-1)], classes, place)
    return indexes


def _as_dict(mapping: Any, option: Option) -> dict[Any, Any]:
    if mapping is None:
        return {}
    if hasattr(mapping, "columns") and hasattr(mapping, "iterrows"):
        # A pandas frame is read as it is printed: a row for each true label.
        return dict(mapping.iterrows())
    if not hasattr(mapping, "items"):
        raise TallyError(
            "labels-not-named",
            "{option} must say which label each number is for.\n"
            "Pass a mapping from each label to its number.",
            option=option,
        )
    return dict(mapping.items())


def _miss_costs(classes: Sequence[Any], costs: dict[Any, Any]) -> np.ndarray:
    by_class = np.ones(len(classes))
    indexes = find_classes(classes, list(costs), _COSTS)
    for index, (label, cost) in zip(indexes, costs.items(), strict=True):
        if not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
            raise TallyError(
                "bad-cost",
                "the cost of missing {label:q} cannot be {cost}.\nUse a number, 0 or more.",
                label=label,
                cost=cost,
            )
        by_class[index] = cost
    return by_class


def _loss_matrix(
    classes: Sequence[Any], losses: dict[Any, Any]
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """True classes by decisions, and the decisions that are no label."""
    rows = dict(zip(find_classes(classes, list(losses), _LOSSES), losses.values(), strict=True))
    by_decision = {truth: dict(row.items()) for truth, row in rows.items() if hasattr(row, "items")}
    named = list(dict.fromkeys(name for row in by_decision.values() for name in row))
    places = dict(zip(named, Matcher(classes, fold=True).find(named).tolist(), strict=True))
    others = [name for name in named if places[name] < 0]
    unnamed = [str(label) for index, label in enumerate(classes) if index not in places.values()]
    fewest = min(len(classes), 2)
    for place, name in enumerate(others, len(classes)):
        # A misspelt label is no new decision: it lacks some losses, or is like a missing label.
        is_whole = sum(name in row for row in by_decision.values()) >= max(len(rows), fewest)
        if not is_whole or difflib.get_close_matches(str(name), unnamed, cutoff=0.7):
            raise TallyError(
                "no-such-label",
                "{fault}\nA decision that is no label needs a name unlike theirs, and a loss for "
                "every true label.",
                fault=not_found("label", name, classes, _LOSSES).message,
            )
        if lacking := [label for index, label in enumerate(classes) if index not in by_decision]:
            raise TallyError(
                "no-losses",
                "{option} has no losses for the true label {labels:list}.\n"
                "Add them, or correct the label where the rows have it.",
                option=_LOSSES,
                labels=lacking,
            )
        places[name] = place
    matrix = 1 - np.eye(len(classes), len(classes) + len(others))
    for truth, row in rows.items():
        if truth not in by_decision:
            matrix[truth] *= _miss_costs(classes, {classes[truth]: row})[truth]
        for decision, loss in by_decision.get(truth, {}).items():
            if not (isinstance(loss, Real) and np.isfinite(float(loss))):
                raise TallyError(
                    "bad-loss",
                    "the loss of deciding {decision:q} when the truth is {label:q} cannot be "
                    "{loss}.\nUse a finite number.",
                    decision=decision,
                    label=classes[truth],
                    loss=loss,
                )
            matrix[truth, places[decision]] = loss
    if len(others) == len(named) > 1:
        # Such as approve, review and decline: the choice is among these alone.
        matrix = _ruled_out(matrix, np.ones(len(classes), bool))
    return matrix, tuple(others)


def _ruled_out(loss_matrix: np.ndarray, is_class_out: np.ndarray) -> np.ndarray:
    """The matrix in which deciding one of these classes is worse than any other decision."""
    matrix = loss_matrix.copy()
    matrix[:, np.flatnonzero(is_class_out)] = 2 * np.abs(loss_matrix).max() + 1
    return matrix


def _threshold(classes: Sequence[Any], threshold: dict[Any, Any]) -> Threshold:
    if len(threshold) > 1:
        raise TallyError(
            "several-thresholds",
            "{option} names {labels:list}, but it takes one label.\n"
            "Keep one, or use costs to weigh several labels.",
            option=_THRESHOLD,
            labels=list(threshold),
        )
    ((label, probability),) = threshold.items()
    (index,) = find_classes(classes, [label], _THRESHOLD)
    return Threshold(index, _probability(probability, _THRESHOLD))


def _probability(value: Any, option: Option) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise TallyError(
            "bad-probability",
            "{option} cannot be {value}.\nUse a probability from 0 to 1, such as 0.3.",
            option=option,
            value=value,
        )
    return float(value)


def whole_number(value: Any, option: Option, least: int) -> int:
    if not (isinstance(value, Integral) and least <= int(value) < 2**32):
        raise TallyError(
            "not-a-whole-number",
            "{option} cannot be {value}.\nUse a whole number, {least} or more.",
            option=option,
            value=value,
            least=least,
        )
    return int(value)
