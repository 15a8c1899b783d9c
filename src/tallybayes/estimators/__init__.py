"""The scikit-learn front of both learners."""

from tallybayes.estimators.classic import NaiveBayes
from tallybayes.estimators.loading import load
from tallybayes.estimators.tuned import TunedNaiveBayes

__all__ = ["NaiveBayes", "TunedNaiveBayes", "load"]
