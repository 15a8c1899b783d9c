"""Every kind of classic term. A column goes to the first that serves it."""

from typing import get_args

from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.base import ClassicTerm
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.dependent import DependentCategories
from tallybayes.terms.classic.gaussian import Gaussian

AnyClassicTerm = DependentCategories | Categorical | Counts | Gaussian | BagOfWords
CLASSIC_TERMS: tuple[type[ClassicTerm], ...] = get_args(AnyClassicTerm)
