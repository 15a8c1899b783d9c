# FORWARD
from tallybayes.data.names import kinds_by_column  # noqa: F401
from tallybayes.data.schema import COUNT_KINDS, OTHERS, TYPE_OF_KIND, Kinds  # noqa: F401
