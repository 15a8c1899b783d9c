"""Every kind of term that a model file may hold."""

from tallybayes.terms.bag import Bag
from tallybayes.terms.blend import Blend
from tallybayes.terms.categorical import Categorical
from tallybayes.terms.counts import Counts
from tallybayes.terms.gaussian import Gaussian
from tallybayes.terms.phrases import Phrases
from tallybayes.terms.serials import Serials

AnyTerm = Bag | Blend | Categorical | Counts | Gaussian | Phrases | Serials
