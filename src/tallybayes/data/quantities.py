# FORWARD
from tallybayes.data.values import (  # noqa: F401
    MILLISECONDS_A_DAY,
    MILLISECONDS_AN_HOUR,
    QUANTITIES,
    Quantity,
    read_quantity,
)
