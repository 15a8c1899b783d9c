# FORWARD
from tallybayes.kernels.tallies import ClassCounts, dense, is_sparse, sparse, summed_rows

__all__ = ["ClassCounts", "dense", "is_sparse", "sparse", "summed_rows"]
