"""A small builder of ONNX graphs. A value in a graph is known by its name."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Item = TypeVar("Item")
# The name of a value in the graph, or a constant.
Operand = str | np.ndarray | float | Sequence[float]
# Forms are scored this many at a time: few enough to bound the memory that a row takes, and
# enough to keep the graph short.
_GROUP_SIZE = 32


class Graph:
    def __init__(self, reserved: Iterable[str]) -> None:
        """The graph's own names avoid the `reserved` ones, which are its inputs and outputs."""
        taken = set(reserved)
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Operand, named: str = "", **attributes: Any) -> str:
        """Apply an operator, and return the name of its result.

        A Python float becomes a double, and an int a 64-bit integer.
        """
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = named or next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def constant(self, value: Operand) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self._constants[-1].name

    def columns(self, values: Sequence[str]) -> str:
        """Values of shape [rows, n], side by side."""
        return self.add("Concat", *values, axis=1)

    def sum(self, value: str, axis: int) -> str:
        return self.add("ReduceSum", value, [axis], keepdims=0)

    def cast(self, value: str, dtype: type) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def choose(self, choices: Sequence[np.ndarray], indexes: str) -> str:
        """For [rows, n] of indexes and n arrays of whole numbers, each column's from its own."""
        joined = np.concatenate(choices)
        starts = np.cumsum([0, *map(len, choices[:-1])])
        narrow = joined.astype(np.min_scalar_type(joined.max()))
        return self.cast(self.add("Gather", narrow, self.add("Add", indexes, starts)), np.int64)

    def clip(self, value: str, low: Operand, high: Operand) -> str:
        """Unlike the operator Clip, this takes limits for each column, and surely keeps NaN."""
        raised = self.add("Where", self.add("Less", value, low), low, value)
        return self.add("Where", self.add("Greater", raised, high), high, raised)

    def finish(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self._nodes, "tallybayes", inputs, outputs, self._constants)


def groups(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + _GROUP_SIZE] for start in range(0, len(items), _GROUP_SIZE)]
