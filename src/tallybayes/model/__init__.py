"""The one model that both learners produce. `explain/` shows it to people.

`model` scores rows, `attribution` divides a score among the columns, and `remarks` notes what is
odd about new rows. `settings` says how the model was trained.

`training` holds what is known of the training rows: the profile, which `histograms` reads, and
the `held_out` figures.

`file` saves and opens a model, with `arrays` and `migrations`.
"""
