"""A model as an ONNX graph, which onnxruntime scores without this library.

Inside the graph the rows are the last axis, along which a runtime's loops are quickest.
"""

import json
from typing import TYPE_CHECKING

import numpy as np

from tallybayes.data.names import unused_names
from tallybayes.export.exportable import ExportableForms, typed_labels
from tallybayes.export.onnx.evidence import curve_evidence, table_evidence
from tallybayes.export.onnx.graph import Graph, Tensor, where
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.model.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto

# Numbers whose squares add up to less than this make no score overflow.
_ORDINARY_SQUARES = 1e100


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
    graph, forms, from_tables = inputs.graph, inputs.forms, list(table_evidence(inputs))

    def summed(is_complete: bool = True) -> Tensor:
        pieces = [*from_tables, *curve_evidence(inputs, is_complete)]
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
