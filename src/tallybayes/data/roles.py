# FORWARD
from tallybayes.data.containers import RowValues, is_name  # noqa: F401
