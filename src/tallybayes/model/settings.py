"""The settings of the two learners, which a model keeps so that it can go on learning.

The fields' types say what is allowed, both for what a user gives and for what a model file holds.
"""

import reprlib
import sys
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
import numpy as np

from tallybayes.data.spelling import Matcher, trimmed
from tallybayes.data.values import Level, as_level, as_python
from tallybayes.errors import Message, Option, TallyError, quoted, translatable
from tallybayes.kernels.tallies import Index, NonNegative

# Priors written to two decimals, such as 0.33 three times, may miss 1 by this much.
_PRIOR_ROUNDING = 0.011
_LARGEST = sys.float_info.max
_REMEDIES = {
    "alpha": translatable("Use a number from 0 up: 0 for maximum likelihood, 1 for Laplace."),
    "prior": translatable(
        'Use "smoothed", "empirical" or "uniform", or give each label its probability.'
    ),
    "unseen": translatable('Use "skip" or "count".'),
    "ddof": translatable("Use 1 to divide by n - 1, or 0 to divide by n."),
    "parents": translatable('Use "tree" for TAN, or the name of one column for SPODE.'),
    "binarize": translatable("Give the number above which a value counts as present."),
    "stop_words": translatable(
        "Give a list of words, or an existing file with one on each line. No list is built in."
    ),
    "pairs": translatable('Use "auto", or a whole number, 0 or more.'),
    "monotone": translatable(
        'Map each column to the label that its higher values favour, such as {{"income": "good"}}.'
    ),
    "related": translatable('Use "auto", "new" or "none".'),
}

# Pairs of label and probability. A label of None stands for its position among the classes.
GivenPrior = list[tuple[Level | None, NonNegative]]
# Rows of one subject are held out together, unless "none". With "auto" the model also recognises
# those subjects when they come back, and with "new" it keeps no memory of them.
Related = Literal["auto", "new", "none"]


class Classic(msgspec.Struct, frozen=True, tag="classic", tag_field="learner"):
    alpha: Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)] = 1.0
    prior: Literal["smoothed", "empirical", "uniform"] | GivenPrior = "smoothed"
    unseen: Literal["skip", "count"] = "skip"
    ddof: Index = 1
    # None for naive Bayes, "tree" for TAN, or the name or position of SPODE's parent column.
    parents: str | int | None = None
    stop_words: tuple[str, ...] = ()
    # A Bernoulli column is present where its number is above this.
    binarize: Annotated[float, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)] = 0.0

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
    pairs: Index | None = None
    # Maps a column to the label that a higher value never counts against, as the user wrote both.
    monotone: dict[str, Level] = {}
    stop_words: tuple[str, ...] = ()
    related: Related = "auto"

    def prior_of(self, classes: list[Any], counts: np.ndarray) -> np.ndarray:
        return _among_classes_with_rows(counts + 1, counts)


Settings = Classic | Tuned
Learner = TypeVar("Learner", bound=Settings)


def checked_settings(learner: type[Learner], **given: object) -> Learner:
    """A learner's settings, from the parameters or flags that the user gave."""
    fields = {}
    for name, value in given.items():
        try:
            fields[name] = getattr(msgspec.convert({name: _stored(name, value)}, learner), name)
        except TallyError:
            raise
        except (TypeError, ValueError, msgspec.ValidationError):
            raise TallyError(
                f"bad-{name.replace('_', '-')}",
                "{option} cannot be {value}.\n{remedy}",
                option=Option(f"--{name.replace('_', '-')}", name),
                value=quoted(value) if isinstance(value, str | PathLike) else reprlib.repr(value),
                remedy=Message("remedy", _REMEDIES[name]),
            ) from None
    return cast(Learner, learner(**fields))


def _stored(name: str, value: Any) -> object:
    """A user's value in the form that its field has. Any other form is then refused."""
    match name, value:
        case "pairs", str() if value == "auto":
            return None
        case "binarize" | "monotone" | "stop_words", None:
            # In scikit-learn, binarize=None says that the values are already 0 or 1.
            return {"binarize": 0, "monotone": {}, "stop_words": ()}[name]
        case "alpha" | "binarize", Real():
            return float(value)
        case "ddof" | "pairs", Integral():
            return int(value)
        case "monotone", Mapping():
            return {str(column): as_level(label) for column, label in value.items()}
        case "stop_words", str() | PathLike():
            from tallybayes.io.storage import read_words

            return _stored(name, read_words(value)) if Path(value).exists() else None
        case "stop_words", Iterable():
            words = msgspec.convert(list(map(as_python, value)), list[str])
            return sorted(set(map(trimmed, words)) - {""})
        case "prior", Iterable() if not isinstance(value, str):
            return _given_prior(value)
    return as_python(value)


def as_parameters(settings: Settings) -> dict[str, Any]:
    """The reverse of `checked_settings`: what a user would give."""
    given = msgspec.structs.asdict(settings) | {"stop_words": list(settings.stop_words) or None}
    if isinstance(settings, Tuned):
        given["pairs"] = "auto" if settings.pairs is None else settings.pairs
        given["monotone"] = settings.monotone or None
    elif not isinstance(prior := settings.prior, str):
        given["prior"] = [share for _, share in prior] if prior[0][0] is None else dict(prior)
    return given


def _given_prior(prior: Any) -> GivenPrior:
    """From a mapping or a pandas Series, or from probabilities in the order of the classes."""
    has_labels = hasattr(prior, "items")
    pairs = prior.items() if has_labels else enumerate(prior)
    shares = [(as_level(label), float(share)) for label, share in pairs]
    for label, share in shares:
        if not share >= 0:
            raise TallyError(
                "negative-prior",
                "the prior of {label:q} is {share:g}.\nA prior cannot be negative.",
                label=label,
                share=share,
            )
    if abs((total := sum(share for _, share in shares)) - 1) > _PRIOR_ROUNDING:
        raise TallyError(
            "prior-sum", "the priors sum to {total:g}.\nMake them sum to 1.", total=total
        )
    return [(label if has_labels else None, share) for label, share in shares]


def _given_shares(prior: GivenPrior, classes: list[Any], counts: np.ndarray) -> np.ndarray:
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
