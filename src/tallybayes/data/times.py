# FORWARD
from tallybayes.data.values import *  # noqa: F403
