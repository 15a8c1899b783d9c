# FORWARD
from tallybayes.data.floats import *  # noqa: F403
