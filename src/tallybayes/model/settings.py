"""The settings of the two learners, which a model keeps so that it can go on learning."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal

import msgspec
import numpy as np

from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level, as_level
from tallybayes.errors import TallyError, listed, quoted

_NAMED_PRIORS = ("smoothed", "empirical", "uniform")


class Classic(msgspec.Struct, frozen=True, tag="classic", tag_field="learner"):
    alpha: float = 1.0
    # A name, or pairs of label and probability; a label of None stands for its position.
    prior: str | list[tuple[Level | None, float]] = "smoothed"
    unseen: Literal["skip", "count"] = "skip"
    ddof: int = 1

    def prior_of(self, classes: list[Any], counts: np.ndarray) -> np.ndarray:
        if not isinstance(self.prior, str):
            shares = _given_prior(self.prior, classes)
        elif self.prior == "uniform":
            shares = np.ones(len(classes))
        else:
            shares = counts + (self.alpha if self.prior == "smoothed" else 0)
        return shares / shares.sum()


class Tuned(msgspec.Struct, frozen=True, tag="tuned", tag_field="learner"):
    # The most pairs to add; None lets the learner decide.
    pairs: int | None = None

    def prior_of(self, classes: list[Any], counts: np.ndarray) -> np.ndarray:
        return (counts + 1) / (counts + 1).sum()


Settings = Classic | Tuned


def classic_settings(
    alpha: Any = 1.0, prior: Any = "smoothed", unseen: Any = "skip", ddof: Any = 1
) -> Classic:
    """The user's settings, checked."""
    if not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
        raise TallyError(
            f"alpha must be a number, 0 or more, not {alpha!r}.\n"
            "Use 0 for maximum likelihood, or 1 for Laplace smoothing."
        )
    if unseen not in ("skip", "count"):
        raise TallyError(f'unseen cannot be {quoted(unseen)}.\nUse "skip" or "count".')
    if not (isinstance(ddof, Integral) and int(ddof) >= 0):
        raise TallyError(
            f"ddof cannot be {ddof!r}.\nUse 1 to divide by n - 1, or 0 to divide by n."
        )
    return Classic(float(alpha), _checked_prior(prior), unseen, int(ddof))


def tuned_settings(pairs: Any = "auto") -> Tuned:
    if pairs == "auto":
        return Tuned()
    if not (isinstance(pairs, Integral) and int(pairs) >= 0):
        raise TallyError(f'pairs cannot be {pairs!r}.\nUse "auto", or a whole number, 0 or more.')
    return Tuned(int(pairs))


def _checked_prior(prior: Any) -> str | list[tuple[Level | None, float]]:
    if isinstance(prior, str) and prior in _NAMED_PRIORS:
        return prior
    try:
        if hasattr(prior, "items"):  # a mapping, or a pandas Series
            pairs = [(as_level(label), float(share)) for label, share in prior.items()]
        elif isinstance(prior, str):
            raise ValueError(prior)
        else:
            pairs = [(None, float(share)) for share in prior]  # type: ignore[misc]
    except (TypeError, ValueError):
        raise TallyError(
            f"the prior cannot be {quoted(prior)}.\n"
            f"Use {listed(_NAMED_PRIORS)}, or give each label its probability."
        ) from None
    for position, (label, share) in enumerate(pairs):
        if not share >= 0:
            name = f"class {position}" if label is None else quoted(label)
            raise TallyError(f"the prior of {name} is {share:g}.\nA prior cannot be negative.")
    if abs((total := sum(share for _, share in pairs)) - 1) > 0.011:
        raise TallyError(f"the priors sum to {total:g}.\nMake them sum to 1.")
    return list(pairs)


def _given_prior(pairs: Sequence[tuple[Level | None, float]], classes: list[Any]) -> np.ndarray:
    labels, shares = [label for label, _ in pairs], np.array([share for _, share in pairs])
    if None in labels and len(labels) == len(classes):
        return shares
    found = Matcher(labels, fold=True).find(list(map(as_level, classes)))
    absent = [label for label, at in zip(classes, found, strict=True) if at < 0]
    if absent or not shares[found].any():
        raise TallyError(
            f"the prior gives no probability for {listed(absent or classes)}.\n"
            f"Give one for each label: {listed(classes)}."
        )
    return shares[found]
