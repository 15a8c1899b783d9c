from tallybayes.evaluation.training import comparison  # noqa: F401  # FORWARD
