"""A small builder of ONNX graphs, whose arithmetic is written as it would be in NumPy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tallybayes.errors import TallyError

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError:
    raise TallyError(
        "onnx-not-installed", "writing ONNX needs the package onnx.\nInstall it: pip install onnx"
    ) from None

_ML = "ai.onnx.ml"
# The oldest versions that have what the graph needs, so that older runtimes load it too.
_OPERATOR_SETS = {"": 18, _ML: 5}
_IR_VERSION = 10
# The NumPy functions whose operator is not just their name with a capital.
_OPERATOR_OF = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "matmul": "MatMul"}
_OPERATOR_OF |= {"maximum": "Max", "minimum": "Min", "isnan": "IsNaN", "bitwise_or": "Or"}


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Python's operators and NumPy's element-wise functions add nodes."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Tensor":
        operands = (float(each) if isinstance(each, int) else each for each in inputs)
        return self.graph.add(_OPERATOR_OF.get(ufunc.__name__, ufunc.__name__.title()), *operands)

    def __floor__(self) -> "Tensor":
        return self.apply("Floor")

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.add(operator, self, *operands, **attributes)

    def astype(self, dtype: type) -> "Tensor":
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", shape)

    def transpose(self) -> "Tensor":
        return self.apply("Transpose", perm=[1, 0])

    def sum(self, axis: int) -> "Tensor":
        return self.apply("ReduceSum", [axis], keepdims=0)

    def take(self, indexes: Any, axis: int = 0) -> "Tensor":
        return self.apply("Gather", indexes, axis=axis)

    def picked(self, indexes: list[int], length: int) -> "Tensor":
        """Some of the `length` slices along the first axis. Taking them all costs nothing."""
        return self if indexes == list(range(length)) else self.take(indexes)

    def look_up(self, places: "Tensor", *shape: int) -> "Tensor":
        """The elements of a vector at these places. It is ten times as fast as `take`."""
        return self.apply("GatherElements", places.reshape(-1)).reshape(*shape)

    def encode(self, kind: str, codes: dict[Any, int], other: int) -> "Tensor":
        """The code of each of some "strings" or "int64s", or `other` for one that has none."""
        listed = {f"keys_{kind}": list(codes), "values_int64s": list(codes.values())}
        return self.apply("LabelEncoder", domain=_ML, default_int64=int(other), **listed)

    def count_below(self, edges: dict[int, list[float]]) -> "Tensor":
        """For some columns of [rows, columns]: the count of their edges that lie below each number.

        NaN is above even infinity. Each binary search is a tree, so that one node does them all.
        """
        parts, nodes = defaultdict[str, list](list), 0
        for tree, (column, own) in enumerate(edges.items()):
            # Laid out as a heap, i has the children 2i and 2i + 1, and the leaves come last.
            size, heap = len(own), np.arange(1, 2 * len(own) + 2)
            # From left to right, leaves and edges take turns.
            rank = ((heap + 0.5) / 2 ** np.floor(np.log2(heap))).argsort().argsort() // 2
            ids = np.append(nodes + np.arange(size), nodes + tree + np.arange(size + 1))
            for first, answer in enumerate(("true", "false"), 1):
                parts[f"nodes_{answer}nodeids"] += ids[first::2].tolist()
                parts[f"nodes_{answer}leafs"] += (heap[first::2] > size).astype(int).tolist()
            parts["tree_roots"].append(nodes)
            parts["nodes_featureids"] += [column] * size
            parts["nodes_splits"] += np.take(own, rank[:size]).tolist()
            parts["leaf_targetids"] += [tree] * (size + 1)
            parts["leaf_weights"] += rank[size:].tolist()
            nodes += size
        # Mode 0 asks whether the number is at most the edge.
        arrays = {name: np.array(parts[name], float) for name in ("nodes_splits", "leaf_weights")}
        arrays["nodes_modes"] = np.zeros(nodes, np.uint8)
        tensors = {name: numpy_helper.from_array(array) for name, array in arrays.items()}
        return self.apply("TreeEnsemble", domain=_ML, n_targets=len(edges), **parts | tensors)


def where(condition: Tensor, if_true: Any, if_false: Any) -> Tensor:
    return condition.apply("Where", if_true, if_false)


def stacked(values: Sequence[Tensor], axis: int = 0) -> Tensor:
    """One after another along an axis."""
    return values[0].apply("Concat", *values[1:], axis=axis) if len(values) > 1 else values[0]


class Graph:
    def __init__(self, reserved: Iterable[str]) -> None:
        """The graph's own names avoid the `reserved` ones, which are its inputs and outputs."""
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._graph = onnx.GraphProto(name="tallybayes")

    def input(self, name: str, dtype: type, columns: int, meaning: str) -> Tensor:
        self._graph.input.append(_declared(name, dtype, ["rows", columns], meaning))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: Any, shape: list | None) -> None:
        self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(_declared(name, dtype, shape))

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        sets = [helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()]
        model = helper.make_model(
            self._graph, producer_name="tallybayes", ir_version=_IR_VERSION, opset_imports=sets
        )
        helper.set_model_props(model, metadata)
        return model

    def add(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        inputs, result = [self.tensor(each).name for each in operands], next(self._names)
        self._graph.node.append(helper.make_node(operator, inputs, [result], **attributes))
        return Tensor(self, result)

    def tensor(self, value: Any) -> Tensor:
        """A Python float becomes a constant double, and an int a 64-bit integer."""
        if isinstance(value, Tensor):
            return value
        name = next(self._names)
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return Tensor(self, name)

    def branch(self, build: Callable[[], Tensor]) -> onnx.GraphProto:
        """For the operator If: the doubles that a function builds, as a graph of their own."""
        outer, self._graph = self._graph, onnx.GraphProto(name=next(self._names))
        self.output(next(self._names), build(), float, None)
        inner, self._graph = self._graph, outer
        return inner


def _declared(name: str, dtype: Any, shape: list | None, meaning: str = "") -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape, meaning)
