"""How well a model predicts rows that it has not seen.

Every prediction is judged one way:

    scoring           predicts labelled rows, and tallies the outcomes
    figures           what a tally comes to
    result            the figures as an `Evaluation`, with its tables and JSON

`evaluate` trains new models. `cross_validation` runs these steps, and then those above:

    dataset           surveys the table once: its classes, identifiers and related rows
    splits            puts each row in a fold
    training          trains a model for each split

`check` takes a saved model through one pass, and adds these to make a `check_result`:

    drift             how the columns and predictions differ from training
    verdicts          what failed
    comparison        the differences from another model

`files` opens files for both.
"""
