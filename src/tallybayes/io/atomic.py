# FORWARD
from tallybayes.io.destinations import *  # noqa: F403
