# FORWARD
from tallybayes.data.polars_guards import refuse_forked_polars  # noqa: F401
