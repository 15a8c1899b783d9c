"""Whether a trained model is still good on new rows. `check` runs these steps:

tally        one pass over the new rows
drift        their columns and predictions against training, by the index in `stability`
impact       how far each drift moves the predictions
result       the figures, which `presentation` shows
"""
