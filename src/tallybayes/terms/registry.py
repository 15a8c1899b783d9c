"""Every kind of term that a model file may hold."""

from typing import get_args

from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.base import ClassicTerm
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.dependent import DependentCategories
from tallybayes.terms.classic.gaussian import Gaussian
from tallybayes.terms.tuned.correction_tables import CorrectionTables, KnownSubjects, SparseTables
from tallybayes.terms.tuned.histograms import CategoryHistograms, NumberHistograms
from tallybayes.terms.tuned.interactions import Interactions
from tallybayes.terms.tuned.student_t import StudentT
from tallybayes.terms.tuned.text import TunedText

# In the order in which they stand in a model.
AnyClassicTerm = DependentCategories | Categorical | Counts | Gaussian | BagOfWords
AnyTunedTerm = (
    NumberHistograms
    | CategoryHistograms
    | StudentT
    | Interactions
    | CorrectionTables
    | SparseTables
    | KnownSubjects
    | TunedText
)
AnyTerm = AnyClassicTerm | AnyTunedTerm
CLASSIC_TERMS: tuple[type[ClassicTerm], ...] = get_args(AnyClassicTerm)
