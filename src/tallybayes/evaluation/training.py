from tallybayes.evaluation.cross_validation import Candidate, comparison  # noqa: F401  # FORWARD
