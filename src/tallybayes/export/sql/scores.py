"""From evidence to each class's score, its probability, and the decision, in SQL."""

import math

import numpy as np

from tallybayes.decisions import DecisionRule
from tallybayes.export.exportable import ExportableForms
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.curves import CurveWriter
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import (
    Node,
    above,
    any_of,
    at_most,
    call,
    case,
    cast,
    divided,
    groups,
    integer,
    minus,
    null,
    times,
    total,
)
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.tables import TableWriter

# Below this log, a probability is written as 0: PostgreSQL raises an error on underflow.
_LOWEST_LOG = -700


def class_scores(
    base: np.ndarray, forms: ExportableForms, cells: CellReader, engine: Engine, steps: Steps
) -> list[Node]:
    """For each class, its base plus the evidence of every form."""
    curves = CurveWriter(cells, engine, steps)
    pieces = list(TableWriter(cells, engine, steps).evidence(forms.tables))
    pieces += map(curves.curve, forms.curves)
    scores = [cast(engine.number(value), "DOUBLE") for value in base]
    # A running sum lets the query drop the values of the forms that it has added.
    for group in groups(pieces):
        scores = [
            steps.define("score", total([score, *(piece for piece in own if piece is not None)]))
            for score, *own in zip(scores, *group, strict=True)
        ]
    densities = map(curves.densities, forms.density_families())
    return [steps.define("score", total(own)) for own in zip(scores, *densities, strict=True)]


def normalised(
    scores: list[Node], base: np.ndarray, faults: list[Node], engine: Engine, steps: Steps
) -> list[Node]:
    """exp(score - best), divided by their sum. They are NULL if any of the faults holds."""
    number = engine.number
    best = steps.define("best", engine.greatest(scores))
    shares = []
    for score, log_prior in zip(scores, base - base.max(), strict=True):
        gap = minus(score, best)
        # Where every class has probability zero, the prior decides.
        by_prior = at_most(best, number(-math.inf)), number(math.exp(log_prior))
        by_score = above(gap, integer(_LOWEST_LOG)), call("EXP", gap)
        shares.append(steps.define("share", case([by_prior, by_score], number(0))))
    unreadable = [(any_of(faults), null())] if faults else []
    scale = steps.define("scale", case(unreadable, divided(number(1), total(shares))))
    return [steps.define("p", cast(times(share, scale), "DOUBLE")) for share in shares]


def decision(probabilities: list[Node], rule: DecisionRule, engine: Engine, steps: Steps) -> Node:
    """The index of the class that `rule.decide` picks: the first of the highest merit."""
    merits = [steps.define("merit", merit) for merit in _merits(probabilities, rule, engine)]
    highest = steps.define("highest", engine.greatest(merits))
    branches = [(at_most(highest, merit), integer(index)) for index, merit in enumerate(merits)]
    return steps.define("decision", case(branches))


def _merits(probabilities: list[Node], rule: DecisionRule, engine: Engine) -> list[Node]:
    number = engine.number
    if rule.losses is not None:
        # A tiny probability times a small loss would underflow, which PostgreSQL does not allow.
        probabilities = [case([(above(number(1e-200), p), number(0))], p) for p in probabilities]
        if rule.miss_costs is not None:
            return list(map(times, probabilities, map(number, rule.miss_costs)))
        risks = (total(list(map(times, probabilities, map(number, row)))) for row in rule.losses.T)
        return [minus(number(0), risk) for risk in risks]
    merits = list(probabilities)
    if rule.threshold is not None:
        index, least = rule.threshold
        reaches = at_most(number(least), probabilities[index]), number(2)
        falls_short = above(number(least), probabilities[index]), number(-1)
        merits[index] = case([reaches, falls_short])
    return merits
