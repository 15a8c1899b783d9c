# FORWARD
# ruff: noqa
from tallybayes.explain.textbook import parameter_tables, prior_table
