# FORWARD
from tallybayes.data.parsing import *  # noqa: F403
