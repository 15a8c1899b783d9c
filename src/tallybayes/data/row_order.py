# FORWARD
from tallybayes.data.polars_guards import (  # noqa: F401
    has_fixed_order,
    require_fixed_order,
    unpaired_labels,
)
