"""The classifier for the best prediction."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any

from tallybayes.data.schema import Kinds
from tallybayes.estimators.base import Estimator
from tallybayes.model.settings import Tuned


@dataclass(repr=False, eq=False)
class TunedNaiveBayes(Estimator):
    """Naive Bayes with learned weights and interactions: accurate, with nothing to set.

    Parameters
    ----------
    pairs : int or "auto", default="auto"
        The most interactions to add. Each is a small tree of up to six questions about the row.
        With 0 the score is a sum of single columns, whose weights are still learned together.
    kinds : str or mapping, optional
        One kind for every column, or a mapping from column to kind: "categorical", "numeric",
        "date" or "text".
    n_jobs : int, optional
        The number of threads. None uses every core.
    monotone : mapping, optional
        For two classes, `{column: label}` guarantees that a higher value of the column never
        counts against the label.
    stop_words : list of str or file name, optional
        Words to leave out of texts.
    related : {"auto", "new", "none"}, default="auto"
        Rows of one subject, such as a customer's monthly snapshots, are held out together while
        the model tunes itself. "auto" also recognises those subjects when they come back, and
        "new" keeps no memory of them. "none" takes every row as independent.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> TunedNaiveBayes().fit(X, y).predict([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]])
    array([0, 2])
    """

    _learner = Tuned

    pairs: int | str = "auto"
    kinds: Kinds = None
    n_jobs: int | None = None
    _: KW_ONLY
    monotone: Mapping[Any, Any] | None = None
    stop_words: Iterable[str] | str | PathLike[str] | None = None
    related: str = "auto"
