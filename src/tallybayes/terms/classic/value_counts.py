# FORWARD
from tallybayes.terms.classic.categorical import ValueCounts  # noqa: F401
