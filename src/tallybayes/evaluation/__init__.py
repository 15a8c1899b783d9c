"""How well a model predicts rows that it has not seen.

Every prediction is judged one way:

    scoring           one pass, in which threads predict a table's rows, a lot at a time
    figures           counts those outcomes, and says what they come to
    result            the figures as an `Evaluation`, with its tables and JSON

`evaluate` trains new models:

    dataset           surveys the table once: its classes, identifiers and related rows
    splits            puts each row in a fold
    cross_validation  an `Experiment` trains a model for each split, and tests it

`check` takes a saved model through one pass, and adds these to its figures:

    drift             how the columns and predictions differ from training
    verdicts          what failed
    comparison        the differences from another model, and between segments

`files` opens files for both.
"""
