"""The one model that both learners produce, and all that can be read from it.

The model itself: `model` scores rows, `settings` says how it was trained, and `file` and
`migrations` save and open it.

Notes on new rows: `remarks` and `coverage`.

Why one row gets its answer: `explanation`, with `shapley`, `reasons` and `workings` (the
textbook's arithmetic). It is shown by `explanation_display` and the frames.

What the training rows were like: `training`, `summary`, `sketch` and `histograms`.

What the model learned: `importance`, and `effects` with `marginals` and `simulation`. They are
shown by `description`.
"""
