# FORWARD
from tallybayes.io.typed_files import *  # noqa: F403
