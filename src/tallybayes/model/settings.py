"""The settings of the two learners, which a model keeps so that it can go on learning."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast, get_args

import msgspec
import numpy as np

from tallybayes.data.spelling import Matcher, trimmed
from tallybayes.data.values import Level, as_level
from tallybayes.errors import Option, TallyError

_NAMED_PRIORS = ("smoothed", "empirical", "uniform")
# Priors written to two decimals, such as 0.33 three times, may miss 1 by this much.
_PRIOR_ROUNDING = 0.011
_STOP_WORDS = Option("--stop-words", "stop_words")

# Pairs of label and probability. A label of None stands for its position among the classes.
GivenPrior = list[tuple[Level | None, float]]
# Rows of one subject are held out together, unless "none". With "auto" the model also recognises
# those subjects when they come back, and with "new" it keeps no memory of them.
Related = Literal["auto", "new", "none"]


class Classic(msgspec.Struct, frozen=True, tag="classic", tag_field="learner"):
    alpha: float = 1.0
    prior: str | GivenPrior = "smoothed"
    unseen: Literal["skip", "count"] = "skip"
    ddof: int = 1
    # None for naive Bayes, "tree" for TAN, or the name or position of SPODE's parent column.
    parents: str | int | None = None
    stop_words: tuple[str, ...] = ()
    # A Bernoulli column is present where its number is above this.
    binarize: float = 0.0

    def prior_of(self, classes: list[Any], counts: np.ndarray) -> np.ndarray:
        if not isinstance(self.prior, str):
            shares = _given_shares(self.prior, classes, counts)
        elif self.prior == "uniform":
            shares = np.ones(len(classes))
        else:
            shares = counts + (self.alpha if self.prior == "smoothed" else 0)
        return _among_classes_with_rows(shares, counts)


class Tuned(msgspec.Struct, frozen=True, tag="tuned", tag_field="learner"):
    # The most interactions to add; None lets the learner decide.
    pairs: int | None = None
    # Maps a column to the label that a higher value never counts against, as the user wrote both.
    monotone: dict[str, Level] = {}
    stop_words: tuple[str, ...] = ()
    related: Related = "auto"

    def prior_of(self, classes: list[Any], counts: np.ndarray) -> np.ndarray:
        return _among_classes_with_rows(counts + 1, counts)


Settings = Classic | Tuned


def classic_settings(
    alpha: object = 1.0,
    prior: object = "smoothed",
    unseen: Any = "skip",
    ddof: object = 1,
    *,
    parents: object = None,
    stop_words: object = None,
    binarize: object = 0.0,
) -> Classic:
    """The user's settings for the classic learner, checked."""
    if not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
        raise TallyError(
            "bad-alpha",
            "{option} must be a number, 0 or more, not {value!r}.\n"
            "Use 0 for maximum likelihood, or 1 for Laplace smoothing.",
            option=Option("--alpha", "alpha"),
            value=alpha,
        )
    if unseen not in ("skip", "count"):
        raise TallyError(
            "bad-unseen",
            '{option} cannot be {value:q}.\nUse "skip" or "count".',
            option=Option("--unseen", "unseen"),
            value=unseen,
        )
    if not (isinstance(ddof, Integral) and int(ddof) >= 0):
        raise TallyError(
            "bad-ddof",
            "{option} cannot be {value!r}.\nUse 1 to divide by n - 1, or 0 to divide by n.",
            option=Option("--ddof", "ddof"),
            value=ddof,
        )
    return Classic(
        float(alpha),
        _checked_prior(prior),
        unseen,
        int(ddof),
        _checked_parents(parents),
        _checked_stop_words(stop_words),
        _checked_threshold(binarize),
    )


def tuned_settings(
    pairs: object = "auto",
    *,
    monotone: object = None,
    stop_words: object = None,
    related: object = "auto",
) -> Tuned:
    """The user's settings for the tuned learner, checked."""
    return Tuned(
        _checked_pairs(pairs),
        _checked_monotone(monotone),
        _checked_stop_words(stop_words),
        checked_related(related),
    )


def checked_related(related: Any) -> Related:
    if isinstance(related, str) and related in get_args(Related):
        return cast(Related, related)
    raise TallyError(
        "bad-related",
        '{option} cannot be {value:q}.\nUse "auto", "new" or "none".',
        option=Option("--related", "related"),
        value=related,
    )


def _checked_pairs(pairs: object) -> int | None:
    if pairs == "auto":
        return None
    if isinstance(pairs, Integral) and int(pairs) >= 0:
        return int(pairs)
    raise TallyError(
        "bad-pairs",
        '{option} cannot be {value!r}.\nUse "auto", or a whole number, 0 or more.',
        option=Option("--pairs", "pairs"),
        value=pairs,
    )


def _checked_monotone(monotone: object) -> dict[str, Level]:
    if monotone is None:
        return {}
    if isinstance(monotone, Mapping):
        return {str(column): as_level(label) for column, label in monotone.items()}
    raise TallyError(
        "bad-monotone",
        "{option} cannot be {value:q}.\n"
        "Map each column to the label that its higher values favour, such as {example}.",
        option=Option("--monotone", "monotone"),
        value=monotone,
        example=Option("income=good", '{"income": "good"}'),
    )


def _checked_parents(parents: object) -> str | int | None:
    if parents is None:
        return None
    if isinstance(parents, str):
        return str(parents)
    if isinstance(parents, Integral) and not isinstance(parents, bool):
        return int(parents)
    raise TallyError(
        "bad-parents",
        '{option} cannot be {value:q}.\nUse "tree" for TAN, or the name of one column for SPODE.',
        option=Option("--parents", "parents"),
        value=parents,
    )


def _checked_threshold(binarize: object) -> float:
    # In scikit-learn, None says that the values are already 0 or 1.
    if binarize is None:
        return 0.0
    if isinstance(binarize, Real) and np.isfinite(float(binarize)):
        return float(binarize)
    raise TallyError(
        "bad-binarize",
        "{option} cannot be {value!r}.\nGive the number above which a value counts as present.",
        option=Option("--binarize", "binarize"),
        value=binarize,
    )


def _checked_stop_words(stop_words: object) -> tuple[str, ...]:
    """The distinct words of a list, or of the file with this name, sorted."""
    if stop_words is None:
        return ()
    if isinstance(stop_words, str | PathLike):
        stop_words = _words_in_file(Path(stop_words))
    words = list(stop_words) if isinstance(stop_words, Iterable) else [stop_words]
    if wrong := [word for word in words if not isinstance(word, str)]:
        raise TallyError(
            "bad-stop-words",
            "{option} holds {value!r}, which is not a word.\n"
            "Pass a list of words, or the name of a file with one on each line.",
            option=_STOP_WORDS,
            value=wrong[0],
        )
    return tuple(sorted(set(map(trimmed, map(str, words))) - {""}))


def _words_in_file(path: Path) -> list[str]:
    from tallybayes.io.storage import read_words

    if not path.exists():
        raise TallyError(
            "no-stop-words-file",
            "{option} names the file {path:q}, which does not exist.\n"
            "Name a file with one word on each line. No list of stop words is built in.",
            option=_STOP_WORDS,
            path=path,
        )
    return read_words(path)


def _checked_prior(prior: Any) -> str | GivenPrior:
    if isinstance(prior, str) and prior in _NAMED_PRIORS:
        return prior
    try:
        pairs = _labels_and_shares(prior)
    except (TypeError, ValueError):
        raise TallyError(
            "bad-prior",
            "the prior cannot be {value:q}.\nUse {names:list}, or give each label its probability.",
            value=prior,
            names=_NAMED_PRIORS,
        ) from None
    for position, (label, share) in enumerate(pairs):
        if not share >= 0:
            raise TallyError(
                "negative-prior",
                "the prior of {label:q} is {share:g}.\nA prior cannot be negative.",
                label=position if label is None else label,
                share=share,
            )
    total = sum(share for _, share in pairs)
    if abs(total - 1) > _PRIOR_ROUNDING:
        raise TallyError(
            "prior-sum", "the priors sum to {total:g}.\nMake them sum to 1.", total=total
        )
    return pairs


def _labels_and_shares(prior: Any) -> GivenPrior:
    if hasattr(prior, "items"):  # a mapping, or a pandas Series
        return [(as_level(label), float(share)) for label, share in prior.items()]
    if isinstance(prior, str):
        raise ValueError(prior)
    return [(None, float(share)) for share in prior]


def _given_shares(
    prior: Sequence[tuple[Level | None, float]], classes: list[Any], counts: np.ndarray
) -> np.ndarray:
    """The user's probability for each class, in the order of `classes`."""
    labels = [label for label, _ in prior]
    shares = np.array([share for _, share in prior])
    if None in labels and len(labels) == len(classes):
        positions = np.arange(len(classes))
    else:
        positions = Matcher(labels, fold=True).find(list(map(as_level, classes)))
    absent = [label for label, position in zip(classes, positions, strict=True) if position < 0]
    if absent or not shares[positions][counts > 0].any():
        raise TallyError(
            "incomplete-prior",
            "the prior gives no probability for {absent:list}.\n"
            "Give one for each label: {labels:list}.",
            absent=absent or [classes[index] for index in np.flatnonzero(counts)],
            labels=classes,
        )
    return shares[positions]


def _among_classes_with_rows(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Shares as probabilities. A class that was declared but has no rows gets none.

    Its smoothed likelihoods are flat, so it would otherwise win every unusual row.
    """
    shares = np.where(counts > 0, shares, 0)
    return shares / shares.sum()
