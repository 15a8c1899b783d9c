# FORWARD
from tallybayes.data.containers.arrays import *  # noqa: F403
