# FORWARD
from tallybayes.terms.tuned.histograms import *  # noqa: F403
