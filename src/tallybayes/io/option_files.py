# FORWARD
from tallybayes.io.reader import read_loss_matrix  # noqa: F401
from tallybayes.io.storage import read_words  # noqa: F401
