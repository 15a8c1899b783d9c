"""The scikit-learn front of both learners, and a model file as a fitted estimator."""

from os import PathLike

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Kinds
from tallybayes.estimators.classic import NaiveBayes
from tallybayes.estimators.tuned import TunedNaiveBayes
from tallybayes.kernels.compiler import uncompiled_if_small
from tallybayes.learning.classic import Learned
from tallybayes.model.file import load_model
from tallybayes.model.settings import Classic, Tuned

__all__ = ["NaiveBayes", "TunedNaiveBayes", "load"]


def load(path: str | PathLike[str]) -> NaiveBayes | TunedNaiveBayes:
    """Open a model that `save` or the command line wrote. The file holds data, and runs no code.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    NaiveBayes or TunedNaiveBayes
        Fitted, with the settings that it was trained with.

    Raises
    ------
    TallyError
        If the file is not a model, is damaged, or is from a later release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"]).save(f"{folder}/plans.json")
    ...     load(f"{folder}/plans.json").predict([["sun"]]).tolist()
    ['out']
    """
    with uncompiled_if_small():
        model = load_model(path)
    settings, kinds = model.settings, _given_kinds(model.schema)
    estimator = (
        _tuned(settings, kinds) if isinstance(settings, Tuned) else _classic(settings, kinds)
    )
    return estimator._adopt(Learned(model, []))


def _given_kinds(schema: InputSchema) -> Kinds:
    first = schema.columns[0]
    # A sparse matrix is one column, and was given one kind.
    return schema.kinds.get(first.name) if first.type == "counts" else schema.kinds or None


def _tuned(settings: Tuned, kinds: Kinds) -> TunedNaiveBayes:
    return TunedNaiveBayes(
        "auto" if settings.pairs is None else settings.pairs,
        kinds,
        monotone=settings.monotone or None,
        stop_words=list(settings.stop_words) or None,
        related=settings.related,
    )


def _classic(settings: Classic, kinds: Kinds) -> NaiveBayes:
    prior = settings.prior
    estimator = NaiveBayes(
        settings.alpha,
        unseen=settings.unseen,
        ddof=settings.ddof,
        kinds=kinds,
        parents=settings.parents,
        stop_words=list(settings.stop_words) or None,
        binarize=settings.binarize,
    )
    if isinstance(prior, str):
        estimator.prior = prior
    else:
        is_by_position = prior[0][0] is None
        estimator.prior = [share for _, share in prior] if is_by_position else dict(prior)
    return estimator
