"""How well a model predicts rows that it has not seen.

Every prediction is judged one way:

    scoring           one pass, in which threads predict a table's rows, a lot at a time
    figures           counts those outcomes, and says what they come to
    result            the figures as an `Evaluation`, with its tables and JSON

`evaluate` trains new models. `cross_validation` runs these steps, and then those above:

    dataset           surveys the table once: its classes, identifiers and related rows
    splits            puts each row in a fold
    training          trains a model for each split

`check` takes a saved model through one pass, and adds these to make a `check_result`:

    drift             how the columns and predictions differ from training
    verdicts          what failed
    comparison        the differences from another model, and between segments

`files` opens files for both.
"""
