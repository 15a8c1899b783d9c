"""A model as an ONNX graph, which onnxruntime scores without this library.

Inside the graph the rows are the last axis, along which a runtime's loops are quickest. So each
form's evidence is [classes, rows]. `terms/forms.py` has the formulas.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.spelling import unused_names
from tallybayes.export.exportable import ExportableForms, FlatTable, groups, input_of, typed_labels
from tallybayes.export.onnx.graph import Graph, Tensor, stacked, where
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.model.model import Model
from tallybayes.terms.forms import Curve, Density

if TYPE_CHECKING:
    from onnx import ModelProto

# Numbers whose squares add up to less than this make no score overflow.
_ORDINARY_SQUARES = 1e100
# Forms are scored this many at a time: few enough to bound the memory that a row takes, and
# enough to keep the graph short.
_GROUP_SIZE = 64
# Values and constants that add up to some evidence.
Addends = Iterator[Tensor | np.ndarray]


def to_onnx(model: Model, *, matrix: bool = False) -> "ModelProto":
    """A graph with the outputs `label` and `probabilities`.

    It has an input for each used column or, with `matrix`, one for numbers and one for categories.
    """
    used = [] if matrix else model.schema.used
    # Inputs and outputs share one set of names.
    label, probabilities = unused_names(["label", "probabilities"], used)
    graph = Graph([*used, label, probabilities])
    inputs = GraphInputs(model.schema, ExportableForms(model), graph, matrix)
    chances = _scores(inputs, model.base[:, None]).transpose().apply("Softmax", axis=1)

    labels = np.array(typed_labels(model.classes))
    if labels.dtype.kind not in "bif":
        labels = np.array(list(map(str, typed_labels(model.classes))), object)
    likeliest = graph.add("GatherElements", labels, chances.apply("ArgMax", axis=1, keepdims=0))
    graph.output(label, likeliest, labels.dtype, ["rows"])
    graph.output(probabilities, chances, float, ["rows", len(labels)])
    lists = {"classes": labels.tolist()}
    if matrix:
        lists |= {"numbers": inputs.numeric, "categories": inputs.categorical}
    return graph.finish({key: json.dumps(own, ensure_ascii=False) for key, own in lists.items()})


def _scores(inputs: GraphInputs, base: np.ndarray) -> Tensor:
    graph, forms, from_tables = inputs.graph, inputs.forms, list(_table_evidence(inputs))

    def summed(is_complete: bool = True) -> Tensor:
        pieces = [*from_tables, *_curve_evidence(inputs, is_complete)]
        constant = sum((piece for piece in pieces if isinstance(piece, np.ndarray)), base)
        if varying := [piece for piece in pieces if isinstance(piece, Tensor)]:
            return graph.add("Sum", *varying, constant)
        first = next(iter(inputs.declared.values()), None)
        return graph.add("Expand", constant, first.apply("Shape", end=1) if first else [1])

    def with_every_check() -> Tensor:
        scores = summed(is_complete=False)
        # Where every class is impossible, the prior decides.
        scores = where(scores.apply("ReduceMax", [0]) > -np.inf, scores, base)
        if not inputs.numeric:
            return scores
        # The model refuses infinity, and a negative count.
        x, largest = inputs.given_numbers, np.finfo(float).max
        lowest = [[0.0 if name in forms.count_columns else -largest] for name in inputs.numeric]
        return where(((x < lowest) | (x > largest)).astype(float).sum(0) > 0, np.nan, scores)

    is_finite = all(np.isfinite(table.evidence).all() for table in forms.tables)
    if not inputs.numeric or not is_finite or forms.count_columns:
        return with_every_check()
    # Most of the work of scoring a number is to allow for its being empty, infinite or huge.
    are_complete = inputs.given_numbers.apply("ReduceSumSquare", keepdims=0) < _ORDINARY_SQUARES
    quick, careful = graph.branch(summed), graph.branch(with_every_check)
    return are_complete.apply("If", then_branch=quick, else_branch=careful)


# Look-up tables


def _table_evidence(inputs: GraphInputs) -> Addends:
    """Tables of a kind are laid end to end in one vector, so that one node looks them all up."""
    forms, singles, by_kind = inputs.forms, inputs.forms.single_evidence(), defaultdict(list)
    for keys in groups(list(singles), _GROUP_SIZE):
        yield _looked_up([singles[key] for key in keys], inputs.cells(keys))
    for table in (FlatTable.of(own) for own in forms.tables if len(own.axes) > 1):
        by_kind[len(table.axes), table.shares is None].append(table)
    for group in (group for alike in by_kind.values() for group in groups(alike, _GROUP_SIZE)):
        joined = None if group[0].shares is None else _with_averages(group, inputs.graph)
        yield _looked_up([own.evidence for own in group], _places(group, inputs, np.int32), joined)
    for sparse in forms.sparse_tables:
        # A hash map leads from a row's key to its evidence.
        table = FlatTable.of(sparse)
        distinct, rows = np.unique(table.evidence, axis=0, return_inverse=True)
        row_of_key = dict(zip(map(int, sparse.keys), rows[:-1].tolist(), strict=True))
        places = _places([table], inputs, np.int64).encode("int64s", row_of_key, other=rows[-1])
        yield _looked_up([distinct], places.astype(np.int32))


def _places(tables: Sequence[FlatTable], inputs: GraphInputs, dtype: type) -> Tensor:
    """[tables, rows]: the sum over each table's axes of the offset of the row's cell."""
    pairs = [pair for table in tables for pair in zip(table.axes, table.offsets, strict=True)]
    by_finest_cell = [offsets[inputs.forms.own_cells(axis)] for axis, offsets in pairs]
    joined = np.concatenate(by_finest_cell)
    flat = inputs.graph.tensor(joined.astype(np.min_scalar_type(joined.max()))).astype(dtype)
    indexes = inputs.cells([input_of(axis) for axis, _ in pairs]) + _starts(by_finest_cell)
    return flat.look_up(indexes, len(tables), len(tables[0].axes), -1).sum(1)


def _with_averages(tables: Sequence[FlatTable], graph: Graph) -> Tensor:
    """Of splits, the file holds only the two answers. A runtime adds the averages when it loads."""
    answered = np.array([table.answered for table in tables])
    evidence = graph.tensor(answered)
    for axis, shares in enumerate(np.array([table.shares for table in tables]).T, 1):
        first, second = evidence.take([0], axis), evidence.take([1], axis)
        average = first + (second - first) * shares.reshape(-1, *[1] * (answered.ndim - 1))
        evidence = stacked([evidence, average], axis)
    return evidence.reshape(-1, answered.shape[-1])


def _looked_up(tables: list[np.ndarray], places: Tensor, joined: Tensor | None = None) -> Tensor:
    """The sum of tables of places by classes, at [tables, rows] of places."""
    classes, joined = tables[0].shape[1], joined or places.graph.tensor(np.concatenate(tables))
    starts = _starts(tables * classes).reshape(classes, -1, 1)
    class_after_class = joined.transpose().reshape(-1)
    return class_after_class.look_up(places + starts, classes, len(tables), -1).sum(1)


def _starts(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, arrays[:-1])], dtype=np.int32)[:, None]


# Curves and densities


def _curve_evidence(inputs: GraphInputs, is_complete: bool) -> Addends:
    """Of curves and densities. If the rows are known to be complete, that takes few nodes."""
    curves = inputs.forms.curves
    for group in groups([own for own in curves if own.shape == "gaussian"], _GROUP_SIZE):
        yield from _gaussians(group, inputs.numbers(group), is_complete)
    for group in groups([own for own in curves if own.shape != "gaussian"], _GROUP_SIZE):
        # A scale may be minus infinity, and then zero times it must be zero. A Poisson curve's
        # log(x!) is the same for every class.
        x, (level, scale) = inputs.numbers(group), _fields(group, "level", "scale")
        yield where(np.isnan(x), 0.0, level + where(x > 0, scale * x, 0.0)).sum(1)
    for density in inputs.forms.densities:
        x = inputs.numbers(density.numbers)
        yield from _density(density, x) if is_complete else _density_with_gaps(density, x)


def _gaussians(curves: Sequence[Curve], x: Any, is_complete: bool) -> Addends:
    """level - (scale (x - centre))^2"""
    level, scale, centre, limits = _fields(curves, "level", "scale", "centre", "limits")
    gaps = _clipped(x, *limits) - centre
    if is_complete:
        yield (-(scale.transpose(0, 2, 1) ** 2) @ (gaps * gaps)).apply("Flatten")
        yield level.sum(1)
    else:
        z = scale * gaps
        yield where(np.isnan(x), 0.0, level - z * z).sum(1)


def _density(density: Density, x: Any) -> Addends:
    gaps, spread = _gaps_from_means(density, x, is_empty=None)
    e = density.whiten / spread.T / math.sqrt(density.freedom) @ gaps
    power = (density.freedom + len(spread)) / 2
    yield np.log(e.apply("ReduceSumSquare", [1], keepdims=0) + 1) * (-density.weight * power)
    yield density.weight * np.log(density.whiten.diagonal(0, 1, 2)).sum(1, keepdims=True)


def _density_with_gaps(density: Density, x: Any) -> Addends:
    """Values are [classes, numbers, rows] or part of that. The names are those of `Density`."""
    is_empty = np.isnan(x)
    gaps, spread = _gaps_from_means(density, x, is_empty)
    if density.projection is not None:
        # A component is empty where not one number is known.
        is_empty = where(is_empty, 0.0, 1.0).sum(0) < np.ones_like(spread)
    empty = is_empty.astype(float)
    known = 1 - empty
    known_count, steps = known.sum(0), empty * (density.refinement / np.maximum(empty.sum(0), 1))
    u = where(is_empty, 0.0, gaps / spread)
    g = u + empty * (u.take(density.partners, axis=1) * density.pulls[:, None])
    e = density.whiten @ (g + steps * (density.regression @ g - g))
    distance = ((known + steps) * (e * e)).sum(1)
    fall = (known_count + density.freedom) / 2 * np.log(distance / density.freedom + 1)
    height = np.log(density.whiten.diagonal(0, 1, 2)) @ known
    correction = density.peak_corrections @ (steps * np.minimum(known_count, 1))
    yield (height + correction - fall) * density.weight


def _gaps_from_means(density: Density, x: Any, is_empty: Tensor | None) -> tuple[Any, np.ndarray]:
    """[classes, numbers, rows] of u times a spread, and the spreads."""
    names = "low", "high", "shift", "centre", "spread"
    low, high, shift, centre, spread = _fields(density.numbers, *names)
    x, means = _clipped(x, low, high), density.means[:, :, None]
    if (skewed := np.flatnonzero(shift > 0)).size:
        logs = np.log(x.take(skewed) - low[skewed] + shift[skewed])
        x = x.apply("ScatterND", skewed[:, None], logs)
    if density.projection is None:
        return x - (centre + spread * means), spread
    x = where(is_empty, 0.0, x - centre) if is_empty else x - centre
    return density.projection / spread.T @ x - means, np.ones((len(density.projection), 1))


def _clipped(x: Any, low: np.ndarray, high: np.ndarray) -> Any:
    """What this makes of NaN depends on the runtime."""
    return x if np.isinf([low, high]).all() else np.minimum(np.maximum(x, low), high)


def _fields(forms: Sequence[object], *names: str) -> list[np.ndarray]:
    """Each is [forms, 1], or [classes, forms, 1] if a form has one for each class."""
    return [np.array(list(map(attrgetter(name), forms)), float).T[..., None] for name in names]
