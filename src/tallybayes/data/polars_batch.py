# FORWARD
from tallybayes.data.containers.polars import *  # noqa: F403
