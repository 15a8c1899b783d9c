"""Every kind of term that a model file may hold."""

from tallybayes.terms.classic.registry import AnyClassicTerm
from tallybayes.terms.tuned.category_histograms import CategoryHistograms
from tallybayes.terms.tuned.interactions import Interactions
from tallybayes.terms.tuned.number_histograms import NumberHistograms
from tallybayes.terms.tuned.student_t import StudentT
from tallybayes.terms.tuned.tables import CorrectionTables
from tallybayes.terms.tuned.text import TunedText

AnyTerm = (
    AnyClassicTerm
    | CategoryHistograms
    | CorrectionTables
    | Interactions
    | NumberHistograms
    | StudentT
    | TunedText
)
