# FORWARD
from tallybayes.data.lazy import unpaired_labels  # noqa: F401
from tallybayes.data.parsing import refuse_forked_polars  # noqa: F401
