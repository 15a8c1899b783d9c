# FORWARD
from tallybayes.data.spelling import (  # noqa: F401
    find_column,
    kinds_by_column,
    match_names,
    refuse_repeated_names,
    unused_name,
    unused_names,
)
