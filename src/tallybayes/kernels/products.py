# FORWARD
from tallybayes.kernels.tallies import summed_products  # noqa: F401
