# FORWARD
# ruff: noqa
from tallybayes.explain.description import axis_title
