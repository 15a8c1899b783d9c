# FORWARD
from tallybayes.estimators.base import Estimator as PresentedEstimator  # noqa: F401
