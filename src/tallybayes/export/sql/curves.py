"""The evidence of curves and of Student-t densities, in SQL. `terms/forms.py` has the formulas."""

import math
import sys

import numpy as np

from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import (
    Node,
    above,
    bracketed,
    call,
    case,
    cast,
    divided,
    equal,
    first_not_null,
    integer,
    is_null,
    minus,
    plus,
    squared,
    times,
    total,
)
from tallybayes.export.sql.steps import Steps
from tallybayes.terms.forms import Curve, Density, Standardised

# PostgreSQL raises an error where a product overflows or underflows, so a distance is held
# between these. Anything smaller adds nothing to a score, and anything larger decides it.
_NEAR, _FAR = 1e-50, 1e150


class CurveWriter:
    """Each method gives one piece of evidence for each class."""

    def __init__(self, cells: CellReader, engine: Engine, steps: Steps) -> None:
        self._cells, self._engine, self._steps = cells, engine, steps
        self._number, self._define = engine.number, steps.define

    def curve(self, curve: Curve) -> list[Node]:
        x = self._cells.number(curve.column, curve.quantity)
        return self._gaussian(curve, x) if curve.shape == "gaussian" else self._linear(curve, x)

    def _gaussian(self, curve: Curve, x: Node) -> list[Node]:
        """level - (scale (x - centre))^2"""
        number = self._number
        near, far = _NEAR / curve.scale.max(), _FAR / curve.scale.max()
        low, high = curve.limits
        held = self._held(x, max(low, -far), min(high, far), near)
        if math.isinf(high):
            # Here the square overflows for every class, and the model lets the prior decide.
            overflow = math.sqrt(sys.float_info.max) / float(curve.scale.min())
            held = case([(above(call("ABS", x), number(overflow)), number(math.inf))], held)
        x, evidence = self._define("held", held), []
        centres = _flushed(curve.centre, near)
        for level, scale, centre in zip(curve.level, curve.scale, centres, strict=True):
            z = times(number(scale), bracketed(minus(x, number(centre))))
            evidence.append(first_not_null(minus(number(level), squared(z)), number(0)))
        return evidence

    def _linear(self, curve: Curve, count: Node) -> list[Node]:
        """level + scale x. A Poisson curve's log(x!) is the same for every class."""
        x = self._define("held", self._held(count, 0, _FAR**2, _NEAR))
        evidence, zero = [], integer(0)
        for level, scale in zip(curve.level, curve.scale, strict=True):
            sloped = plus(self._number(level), times(self._number(scale), x))
            branches = [(above(x, zero), sloped), (equal(x, zero), self._number(level))]
            evidence.append(case(branches, cast(zero, "DOUBLE")))
        return evidence

    def densities(self, densities: list[Density]) -> list[Node]:
        """The summed evidence of densities that read the same numbers and share their means."""
        number, shared = self._number, densities[0]
        z = list(map(self._standardised, shared.numbers))
        known = [
            self._define("known", cast(case([(is_null(each), number(0))], number(1)), "DOUBLE"))
            for each in z
        ]
        known_count = self._define("count", total(known))
        step, distance_weights = None, known
        if shared.refinement:
            empty_count = self._engine.greatest([minus(number(len(z)), known_count), number(1)])
            step = self._define("step", divided(number(shared.refinement), empty_count))
            distance_weights = [
                self._define("weight", case([(is_null(each), step)], number(1))) for each in z
            ]
            # The peak of a row with no known number is not corrected.
            any_known = case([(above(known_count, number(0)), number(1))], number(0))
            correction_weights = [
                self._define(
                    "correction", times(times(bracketed(minus(number(1), each)), step), any_known)
                )
                for each in known
            ]
        evidence = []
        for index, means in enumerate(shared.means):
            u = list(map(minus, z, map(number, _flushed(means))))
            g, addends = self._first_guesses(shared, u), []
            for density in densities:
                v = g if step is None else self._refined(density.regression[index], u, g, step)
                whiten = _flushed(density.whiten[index])
                e = self._engine.product(whiten, v, self._steps)
                distance = total(list(map(times, distance_weights, map(squared, e))))
                height = total(list(map(times, known, map(number, np.log(whiten.diagonal())))))
                if step is not None:
                    corrections = map(number, _flushed(density.peak_corrections[index]))
                    height = total([height, *map(times, correction_weights, corrections)])
                power = times(bracketed(plus(number(density.freedom), known_count)), number(0.5))
                fall = call("LN", plus(integer(1), times(distance, number(1 / density.freedom))))
                log_density = bracketed(minus(height, times(power, fall)))
                addends.append(times(number(density.weight), log_density))
            evidence.append(self._define("density", total(addends)))
        return evidence

    def _standardised(self, scale: Standardised) -> Node:
        number = self._number
        near = _NEAR * min(scale.spread, scale.shift or math.inf)
        x = self._cells.number(scale.column, scale.quantity)
        x = self._held(x, max(scale.low, -_FAR), min(scale.high, _FAR), near)
        if scale.shift > 0:
            x = call("LN", plus(minus(x, number(scale.low)), number(scale.shift)))
        z = times(bracketed(minus(x, number(scale.centre))), number(1 / scale.spread))
        return self._define("z", z)

    def _first_guesses(self, density: Density, u: list[Node]) -> list[Node]:
        """g: each number's distance u from a class's mean, or a guess from its partner's."""
        number = self._number
        g = []
        for own, partner, pull in zip(u, density.partners, _flushed(density.pulls), strict=True):
            from_partner = times(number(pull), bracketed(u[partner]))
            g.append(self._define("g", first_not_null(own, from_partner, number(0))))
        return g

    def _refined(
        self, regression: np.ndarray, u: list[Node], g: list[Node], step: Node
    ) -> list[Node]:
        """v: with each guess moved toward what all the other numbers predict."""
        regressed = self._engine.product(_flushed(regression), g, self._steps)
        v = []
        for own, guess, better in zip(u, g, regressed, strict=True):
            refined = plus(guess, times(step, bracketed(minus(better, guess))))
            v.append(self._define("v", first_not_null(own, refined)))
        return v

    def _held(self, x: Node, low: float, high: float, near: float) -> Node:
        """x within a range, and no nearer to zero than `near` unless it is zero."""
        bottom, top, least = map(self._number, (low, high, near))
        branches = [(above(bottom, x), bottom), (above(x, top), top), (equal(x, integer(0)), x)]
        return case([*branches, (above(least, call("ABS", x)), least)], x)


def _flushed(values: np.ndarray, near: float = _NEAR) -> np.ndarray:
    return np.where(np.abs(values) < near, 0, values)
