# FORWARD
# ruff: noqa
from tallybayes.explain.textbook import workings, classic_terms, prior_line, number_from_log
