"""A model as an ONNX graph, which onnxruntime scores without this library.

Inside the graph the rows are the last axis, along which a runtime's loops are quickest.
"""

import json
from typing import TYPE_CHECKING

import numpy as np

from tallybayes.data.names import unused_names
from tallybayes.export.exportable import exportable_forms, typed_labels
from tallybayes.export.onnx.evidence import CurveWriter, table_evidence
from tallybayes.export.onnx.graph import Graph, Operand
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.model.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Model, *, matrix: bool = False) -> "ModelProto":
    """A graph with the outputs `label` and `probabilities`.

    It has an input for each used column or, with `matrix`, one for numbers and one for categories.
    """
    forms, used = exportable_forms(model), [] if matrix else model.schema.used
    # Inputs and outputs share one set of names.
    label, probabilities = unused_names(["label", "probabilities"], used)
    graph = Graph([*used, label, probabilities])
    inputs, add = GraphInputs(model.schema, forms, graph, matrix), graph.add
    base, from_tables = model.base[:, None], list(table_evidence(forms, inputs, graph))

    def summed(is_complete: bool) -> str:
        pieces: list[Operand] = [*from_tables, *CurveWriter(inputs, graph, is_complete).all(forms)]
        constant = sum((piece for piece in pieces if isinstance(piece, np.ndarray)), base)
        if varying := [piece for piece in pieces if isinstance(piece, str)]:
            return add("Sum", *varying, constant)
        return add("Expand", constant, inputs.row_shape())

    def with_every_check() -> str:
        scores = summed(is_complete=False)
        # Where every class is impossible, the prior decides.
        is_decided = add("Greater", add("ReduceMax", scores, [0]), -np.inf)
        return inputs.unless_refused(add("Where", is_decided, scores, base))

    # Most of the work of scoring a number is to allow for its being empty, infinite or refused.
    is_finite = all(np.isfinite(table.evidence).all() for table in forms.tables)
    if inputs.numeric and is_finite and not forms.count_columns():
        scores = graph.either(inputs.are_complete(), lambda: summed(True), with_every_check)
    else:
        scores = with_every_check()
    chances = add("Softmax", add("Transpose", scores, perm=[1, 0]), axis=1)

    labels = np.array(typed_labels(model.classes))
    if labels.dtype.kind not in "bif":
        labels = np.array(list(map(str, typed_labels(model.classes))), object)
    likeliest = add("GatherElements", labels, add("ArgMax", chances, axis=1, keepdims=0))
    graph.output(label, likeliest, labels.dtype)
    graph.output(probabilities, chances, np.float64, len(labels))
    lists = {"classes": labels.tolist()}
    if matrix:
        lists |= {"numbers": inputs.numeric, "categories": inputs.categorical}
    return graph.finish({key: json.dumps(own, ensure_ascii=False) for key, own in lists.items()})
