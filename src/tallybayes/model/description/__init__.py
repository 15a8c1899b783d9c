# FORWARD
# ruff: noqa
from tallybayes.explain.description import Description, describe
