# FORWARD
# ruff: noqa
from tallybayes.explain.explanation import Explanation, explain, explain_in_pieces
from tallybayes.explain.cell_names import part_name
