"""Every kind of classic term."""

from tallybayes.checks.row_numbers import Serials
from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.gaussian import Gaussian

AnyClassicTerm = BagOfWords | Categorical | Counts | Gaussian | Serials
