# FORWARD
from tallybayes.kernels.tallies import require, require_array  # noqa: F401
