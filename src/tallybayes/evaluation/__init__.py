"""How well a model predicts rows that it has not seen.

`evaluate` trains new models. `cross_validation` runs these steps:

    dataset      survey the table once: its classes, identifiers and related rows
    split_plan   put each row in a fold
    training     train a model for each split
    scoring      predict its test rows, and tally them in `metrics` and `ranking`
    result       the figures, which `presentation` and `json_form` show

`monitoring` checks a model that is already trained. It shares the last two steps, and adds the
drift of the columns and predictions.
"""
