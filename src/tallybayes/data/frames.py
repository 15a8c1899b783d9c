# FORWARD
from tallybayes.data.containers import *  # noqa: F403
