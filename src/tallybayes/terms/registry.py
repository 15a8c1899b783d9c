"""Every kind of term that a model file may hold."""

from tallybayes.checks.row_numbers import Serials
from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.gaussian import Gaussian
from tallybayes.terms.tuned.blend import Blend
from tallybayes.terms.tuned.text import TunedText

AnyTerm = BagOfWords | Blend | Categorical | Counts | Gaussian | TunedText | Serials
