from tallybayes.evaluation.check import Check  # noqa: F401  # FORWARD
