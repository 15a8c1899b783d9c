from tallybayes.data.hashing import Cells, copy_numbers, value_keys  # noqa: F401  # FORWARD
