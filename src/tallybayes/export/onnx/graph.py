"""A small builder of ONNX graphs. A value in a graph is known by its name."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.errors import TallyError

try:
    from onnx import helper, numpy_helper
except ModuleNotFoundError:
    raise TallyError(
        "onnx-not-installed", "writing ONNX needs the package onnx.\nInstall it: pip install onnx"
    ) from None

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

# The name of a value in the graph, or a constant.
Operand = str | np.ndarray | float | Sequence[float]
_ML = "ai.onnx.ml"
# The oldest versions that have what the graph needs, so that older runtimes load it too.
_OPERATOR_SETS = {"": 18, _ML: 5}
_IR_VERSION = 10


class Graph:
    def __init__(self, reserved: Iterable[str]) -> None:
        """The graph's own names avoid the `reserved` ones, which are its inputs and outputs."""
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: type, columns: int, meaning: str) -> str:
        self._inputs.append(_declared(name, dtype, ["rows", columns], meaning))
        return name

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, ["rows", *shape]))

    def finish(self, metadata: dict[str, str]) -> "ModelProto":
        parts = self._inputs, self._outputs, self._constants
        model = helper.make_model(
            helper.make_graph(self._nodes, "tallybayes", *parts),
            producer_name="tallybayes",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()],
        )
        helper.set_model_props(model, metadata)
        return model

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Apply an operator, and return the name of its result.

        A Python float becomes a double, and an int a 64-bit integer.
        """
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def constant(self, value: Operand) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self._constants[-1].name

    def either(
        self, condition: str, if_true: Callable[[], str], if_false: Callable[[], str]
    ) -> str:
        """The doubles that one of two functions builds. Only the chosen one's nodes are run."""
        outer, branches = self._nodes, {}
        for name, build in (("then_branch", if_true), ("else_branch", if_false)):
            self._nodes = []
            result = _declared(self.add("Identity", build()), np.float64, None)
            branches[name] = helper.make_graph(self._nodes, name, [], [result])
        self._nodes = outer
        return self.add("If", condition, **branches)

    def cast(self, value: Operand, dtype: type) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sum(self, value: str, axis: int) -> str:
        return self.add("ReduceSum", value, [axis], keepdims=0)

    def stacked(self, values: Sequence[str]) -> str:
        """Values one after another along their first axis."""
        return self.add("Concat", *values, axis=0) if len(values) > 1 else values[0]

    def picked(self, value: str, indexes: list[int], length: int) -> str:
        """Some of the `length` slices along a value's first axis."""
        return value if indexes == list(range(length)) else self.add("Gather", value, indexes)

    def look_up(self, flat: str, places: str, shape: list[int]) -> str:
        """The elements of a vector at these places. It is ten times as fast as Gather."""
        elements = self.add("GatherElements", flat, self.add("Reshape", places, [-1]))
        return self.add("Reshape", elements, shape)

    def encode(self, value: str, kind: str, codes: dict[Any, int], other: int) -> str:
        """The code of each of some "strings" or "int64s", or `other` for one that has none."""
        listed = {f"keys_{kind}": list(codes), "values_int64s": list(codes.values())}
        return self.add("LabelEncoder", value, domain=_ML, default_int64=int(other), **listed)

    def count_below(self, numbers: str, edges: dict[int, list[float]]) -> str:
        """For some columns of [rows, columns]: the count of their edges that lie below each number.

        NaN is above even infinity. Each binary search is a tree, so that one node does them all.
        """
        roots = np.cumsum([0, *map(len, edges.values())])
        sizes, trees = np.diff(roots), np.arange(len(edges))
        searches = [_search_tree(size) for size in sizes.tolist()]
        children = np.concatenate([own for _, own in searches])
        is_leaf = children < 0
        first_nodes, tree_of_node = roots[:-1].repeat(sizes), trees.repeat(sizes)
        # A tree has one more leaf than it has nodes.
        first_leaves = first_nodes + tree_of_node
        ids = np.where(is_leaf, first_leaves[:, None] + ~children, first_nodes[:, None] + children)
        counts = np.concatenate([np.arange(size + 1.0) for size in sizes])
        return self.add(
            "TreeEnsemble",
            numbers,
            domain=_ML,
            n_targets=len(edges),
            tree_roots=(roots[:-1] + [root for root, _ in searches]).tolist(),
            nodes_featureids=np.repeat(list(edges), sizes).tolist(),
            # Mode 0 asks whether the number is at most the edge.
            nodes_modes=numpy_helper.from_array(np.zeros(roots[-1], np.uint8)),
            nodes_splits=numpy_helper.from_array(np.concatenate(list(edges.values()))),
            nodes_truenodeids=ids[:, 0].tolist(),
            nodes_trueleafs=is_leaf[:, 0].astype(int).tolist(),
            nodes_falsenodeids=ids[:, 1].tolist(),
            nodes_falseleafs=is_leaf[:, 1].astype(int).tolist(),
            leaf_targetids=trees.repeat(sizes + 1).tolist(),
            leaf_weights=numpy_helper.from_array(counts),
        )


@cache
def _search_tree(edges: int) -> tuple[int, np.ndarray]:
    """A balanced tree whose node i tests edge i: its root, and each node's two children.

    The leaf for "n edges are below" is written ~n, which is negative.
    """
    children = np.empty((edges, 2), np.int64)

    def subtree(low: int, high: int) -> int:
        if low == high:
            return ~low
        middle = (low + high) // 2
        children[middle] = subtree(low, middle), subtree(middle + 1, high)
        return middle

    return subtree(0, edges), children


def _declared(name: str, dtype: Any, shape: list | None, meaning: str = "") -> "ValueInfoProto":
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape, meaning)
