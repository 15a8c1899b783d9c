from tallybayes.assessment import check_model  # noqa: F401  # FORWARD
from tallybayes.evaluation.check_result import Check  # noqa: F401  # FORWARD
