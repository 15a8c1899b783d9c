# FORWARD
# ruff: noqa
from tallybayes.explain.cell_names import cell_names, quantity_name, range_names
