"""The parts of `related_rows.find_related_rows`, in the order in which to read them.

repeats             whether equal rows are copies or real repeats, and weights are frequencies
signatures          texts and sparse rows as a few cells that can be compared
metric              how far apart two rows are, learned from likely pairs
neighbours          the kernels that search for close rows and join them
mates               whether some rows' near neighbours give their labels away
near_copies         the search that puts those three together
linking             a shared key, and a share of an observation, for copies and near copies
subject_columns     the same from a column such as a customer's id
interpolated_rows   rows that SMOTE made up
"""
