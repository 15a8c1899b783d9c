# FORWARD
# ruff: noqa
from tallybayes.explain.description import columns_by_kind, headline, kind_name, target_line
from tallybayes.explain.effects import ranked_columns
