# FORWARD
# ruff: noqa
from tallybayes.explain.reasons import Reason, log_odds
from tallybayes.explain.cell_names import shown_cell
