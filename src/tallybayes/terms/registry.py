"""Every kind of term that a model file may hold."""

from tallybayes.terms.classic.registry import AnyClassicTerm
from tallybayes.terms.tuned.blend import Blend
from tallybayes.terms.tuned.text import TunedText

AnyTerm = AnyClassicTerm | Blend | TunedText
