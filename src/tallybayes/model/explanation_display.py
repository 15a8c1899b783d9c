# FORWARD
# ruff: noqa
from tallybayes.explain.explanation import row_blocks
