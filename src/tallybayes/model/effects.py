# FORWARD
# ruff: noqa
from tallybayes.explain.effects import Effect, column_effects, effect_sizes, pair_effect
