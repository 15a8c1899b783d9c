"""How much each column matters, read from the tallies alone."""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.tallies import log_of
from tallybayes.model.model import Model
from tallybayes.terms.base import Columns, Profile


class Ranked(NamedTuple):
    part: Columns
    profile: Profile
    # On average over the training rows, the share of probability that this evidence alone moves.
    effect: float


def ranked_parts(model: Model) -> list[Ranked]:
    """Every column and pair with its profile, strongest first."""
    parts: dict[Columns, Ranked] = {}
    for term in model.scoring_terms:
        for at, part in enumerate(term.parts()):
            profile = term.profile(at)
            effect = min(float(cell_effects(model, profile).sum()), 1.0)
            if part not in parts or effect > parts[part].effect:
                parts[part] = Ranked(part, profile, effect)
    return sorted(parts.values(), key=lambda ranked: -ranked.effect)


def cell_effects(model: Model, profile: Profile) -> np.ndarray:
    """For each cell, the share of rows in it times how far it moves the class shares."""
    shares = model.class_counts / model.class_counts.sum()
    moved = np.ascontiguousarray(log_of(shares) + profile.evidence)
    model.normalise(moved)
    return profile.counts.sum(1) / model.class_counts.sum() * np.abs(moved - shares).sum(1) / 2


def column_importances(model: Model, parts: list[Ranked] | None = None) -> dict[str, float]:
    """Each column's share of all the effect, in input order. A pair's is split between its two."""
    effects = dict.fromkeys((column.name for column in model.schema.columns), 0.0)
    for part, _, effect in ranked_parts(model) if parts is None else parts:
        for name in part:
            effects[name] += effect / len(part)
    total = sum(effects.values()) or 1.0
    return {name: effect / total for name, effect in effects.items()}


def feature_importances(model: Model) -> np.ndarray:
    """As `column_importances`, but for each feature where the input is a sparse matrix."""
    if model.schema.columns[0].type != "counts":
        return np.array(list(column_importances(model).values()))
    effects = cell_effects(model, ranked_parts(model)[0].profile)
    return effects / (effects.sum() or 1.0)
