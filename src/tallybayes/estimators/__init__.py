"""The scikit-learn front of both learners, and a model file as a fitted estimator."""

from os import PathLike

from tallybayes.estimators.classic import NaiveBayes
from tallybayes.estimators.tuned import TunedNaiveBayes
from tallybayes.kernels.compiler import uncompiled_if_small
from tallybayes.learning.classic import Learned
from tallybayes.model.file import load_model
from tallybayes.model.settings import Tuned, as_parameters

__all__ = ["NaiveBayes", "TunedNaiveBayes", "load"]


def load(path: str | PathLike[str]) -> NaiveBayes | TunedNaiveBayes:
    """Open a model that `save` or the command line wrote. The file holds data, and runs no code.

    The estimator is fitted, and has the settings that it was trained with. A file that is not a
    model, is damaged, or is from a later release raises `TallyError`.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     NaiveBayes().fit([["sun"], ["rain"]], ["out", "home"]).save(f"{folder}/plans.json")
    ...     load(f"{folder}/plans.json").predict([["sun"]]).tolist()
    ['out']
    """
    with uncompiled_if_small():
        model = load_model(path)
    first, given = model.schema.columns[0], model.schema.kinds
    # A sparse matrix is one column, and was given one kind.
    kinds = given.get(first.name) if first.type == "counts" else given or None
    estimator = TunedNaiveBayes if isinstance(model.settings, Tuned) else NaiveBayes
    return estimator(**as_parameters(model.settings), kinds=kinds)._adopt(Learned(model, []))
