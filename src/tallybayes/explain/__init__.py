"""A model and its answers, shown to people.

Why a row gets its answer: `explanation`, with its `reasons`. `query` reads a row that a user typed.

What a model has learned: `description`, from the `effects` of its columns and their `cell_names`.

For both, `textbook` lays out a classic model's arithmetic.
"""
