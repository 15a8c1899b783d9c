"""The scikit-learn front of both learners, and a model file as a fitted estimator."""

from os import PathLike

from msgspec.structs import asdict

from tallybayes.estimators.classic import NaiveBayes
from tallybayes.estimators.tuned import TunedNaiveBayes
from tallybayes.kernels.compiler import uncompiled_if_small
from tallybayes.learning.classic import Learned
from tallybayes.model.file import load_model
from tallybayes.model.settings import Tuned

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
    settings, first = model.settings, model.schema.columns[0]
    parameters = asdict(settings)
    parameters["stop_words"] = list(settings.stop_words) or None
    # A sparse matrix is one column, and was given one kind.
    kinds = model.schema.kinds
    parameters["kinds"] = kinds.get(first.name) if first.type == "counts" else kinds or None
    if isinstance(settings, Tuned):
        parameters["pairs"] = "auto" if settings.pairs is None else settings.pairs
        parameters["monotone"] = settings.monotone or None
        return TunedNaiveBayes(**parameters)._adopt(Learned(model, []))
    if not isinstance(prior := settings.prior, str):
        is_by_position = prior[0][0] is None
        parameters["prior"] = [share for _, share in prior] if is_by_position else dict(prior)
    return NaiveBayes(**parameters)._adopt(Learned(model, []))
