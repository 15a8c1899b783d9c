# FORWARD
from tallybayes.kernels.tallies import add_cells, count_cells, padded  # noqa: F401
