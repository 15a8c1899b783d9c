# FORWARD
from tallybayes.data.batch import bad_number, marked_values, refuse_bad_numbers  # noqa: F401
