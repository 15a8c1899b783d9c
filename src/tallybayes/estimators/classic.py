"""The textbook classifier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any, Self

from tallybayes.data.schema import Kinds
from tallybayes.errors import TallyError, tr
from tallybayes.estimators.base import ColumnLike, Estimator, TableLike
from tallybayes.learning.classic import Learned, learn_classic
from tallybayes.learning.update import merge, with_classes
from tallybayes.model.settings import Classic


@dataclass(repr=False, eq=False)
class NaiveBayes(Estimator):
    """The textbook classifier, exact, for tables of numbers, categories, dates and text.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count. 0 is maximum likelihood, and 1 is Laplace smoothing.
    prior : {"smoothed", "empirical", "uniform"} or mapping, default="smoothed"
        A mapping gives each label's probability.
    unseen : {"skip", "count"}, default="skip"
        A category that training never saw gives no evidence, or has a count of zero.
    ddof : int, default=1
        Variances divide by n - ddof.
    kinds : str or mapping, optional
        One kind for every column, or a mapping from column to kind: "categorical", "gaussian",
        "poisson", "bernoulli", "multinomial", "complement" or "set-of-words".
    n_jobs : int, optional
        The number of threads. None uses every core.
    parents : "tree" or column, optional
        Lets each category column depend on one other: along a tree (TAN), or on this one (SPODE).
    stop_words : list of str or file name, optional
        Words to leave out of texts.
    binarize : float, default=0.0
        A Bernoulli column is present where its number is above this.

    Examples
    --------
    >>> rows = [["sunny"], ["sunny"], ["rain"], ["rain"]]
    >>> model = NaiveBayes().fit(rows, ["out", "out", "out", "home"])
    >>> model.predict_proba([["rain"]]).round(3)
    array([[0.455, 0.545]])
    """

    alpha: float = 1.0
    prior: str | Mapping[Any, float] | Sequence[float] = "smoothed"
    unseen: str = "skip"
    ddof: int = 1
    kinds: Kinds = None
    n_jobs: int | None = None
    _: KW_ONLY
    parents: str | int | None = None
    stop_words: Iterable[str] | str | PathLike[str] | None = None
    binarize: float = 0.0

    _learner = Classic

    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
    ) -> Self:
        """Learn from one more batch, which may be the first. It is given as to `fit`.

        `classes` are labels to make room for. Any batch may bring new ones, so they are never
        needed. A class has probability zero until it has a row.

        >>> model = NaiveBayes().partial_fit([["sun"]], ["out"]).partial_fit([["rain"]], ["home"])
        >>> model.predict([["rain"]]).tolist()
        ['home']
        """
        with self._lock:
            if self.__sklearn_is_fitted__():
                model, notes = self._updated(X, y, sample_weight)
            else:
                source, runner = self._source(X, y, sample_weight), self._runner(X)
                model, notes = learn_classic(source, self._settings(), runner, is_increment=True)
            if classes is not None:
                model = with_classes(model, list(classes))
            return self._adopt(Learned(model, notes), y)

    def merge(self, *others: "NaiveBayes") -> "NaiveBayes":
        """A new model, equal to one trained on the rows of this one and of the others.

        They must all be fitted, with the same columns and settings.

        >>> north = NaiveBayes().fit([["snow"], ["rain"]], ["ski", "home"])
        >>> south = NaiveBayes().fit([["sun"], ["rain"]], ["swim", "home"])
        >>> north.merge(south).classes_.tolist()
        ['home', 'ski', 'swim']
        """
        if not all(isinstance(other, Estimator) for other in others):
            raise TallyError(
                "not-a-model", "merge takes fitted models.\nPass each one apart: merge(b, c)."
            )
        models = [estimator.model_ for estimator in (self, *others)]
        names = [tr("model {number}", number=number) for number in range(1, len(models) + 1)]
        return type(self)(**self.get_params())._adopt(merge(models, names), self.classes_)
