"""The whole graph: from the inputs to scores, probabilities and a label."""

import json

import numpy as np
from onnx import ModelProto, TensorProto, helper

from tallybayes.data.names import unused_names
from tallybayes.errors import TallyError
from tallybayes.export.exportable import exportable_forms, typed_labels
from tallybayes.export.onnx.evidence import EvidenceWriter
from tallybayes.export.onnx.graph import Graph
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.model.model import Model

# The oldest versions that have what the graph needs, so that older runtimes load it too.
_OPERATOR_SETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8


def classifier(model: Model) -> ModelProto:
    forms, used = exportable_forms(model), model.schema.used
    if "" in used:
        raise TallyError(
            "onnx-input-name",
            "an ONNX input needs a name, and one column has none.\nName it, and train again.",
        )
    # Inputs and outputs share one set of names.
    label, probabilities = unused_names(["label", "probabilities"], used)
    graph = Graph([*used, label, probabilities])
    inputs, add = GraphInputs(model.schema, forms, graph), graph.add

    base = graph.constant(model.base[None])
    scores = add("Expand", base, add("Shape", used[0])) if used else base
    for evidence in EvidenceWriter(inputs, graph).evidence(forms):
        scores = add("Add", scores, evidence)
    chances = _normalised(scores, base, graph)
    if is_refused := inputs.is_refused():
        chances = add("Where", is_refused, np.nan, chances)
    add("Identity", chances, named=probabilities)
    labels = _label_array(model)
    add("Gather", labels, add("ArgMax", chances, axis=1, keepdims=0), named=label)

    label_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs = [
        helper.make_tensor_value_info(label, label_type, ["rows"]),
        helper.make_tensor_value_info(probabilities, TensorProto.DOUBLE, ["rows", len(labels)]),
    ]
    result = helper.make_model(
        graph.finish(inputs.declarations(), outputs),
        producer_name="tallybayes",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()],
    )
    helper.set_model_props(result, {"classes": json.dumps(labels.tolist(), ensure_ascii=False)})
    return result


def _normalised(scores: str, base: str, graph: Graph) -> str:
    """exp(score - best), divided by their sum. Where every class is impossible, the prior's."""
    add = graph.add
    is_possible = graph.cast(add("Greater", scores, -np.inf), np.int64)
    is_decided = add("Greater", add("ReduceSum", is_possible, [1]), 0)
    scores = add("Where", is_decided, scores, base)
    shares = add("Exp", add("Sub", scores, add("ReduceMax", scores, [1])))
    return add("Div", shares, add("ReduceSum", shares, [1]))


def _label_array(model: Model) -> np.ndarray:
    labels = typed_labels(model.classes)
    array = np.array(labels)
    return array if array.dtype.kind in "bif" else np.array(list(map(str, labels)), object)
