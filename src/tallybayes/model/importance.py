# FORWARD
# ruff: noqa
from tallybayes.explain.effects import (
    column_importances,
    column_strengths,
    feature_importances,
    ranked_interactions,
)
