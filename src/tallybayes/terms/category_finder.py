# FORWARD
from tallybayes.terms.lookup import *  # noqa: F403
