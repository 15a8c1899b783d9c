# FORWARD
from tallybayes.terms.tuned.student_t import *  # noqa: F403
