# FORWARD
from tallybayes.terms.classic.counts import (  # noqa: F401
    PRESENCE_KINDS,
    CountKind,
    Frequencies,
    log_factorials,
)
