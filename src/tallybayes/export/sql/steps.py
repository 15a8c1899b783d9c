"""Named values, laid out as a chain of SELECTs in which each is worked out once."""

from collections import Counter

from sqlglot import exp

from tallybayes.export.sql.nodes import Node

# A step that has this many new values takes no more, so that the earlier ones can be used up
# before the SELECT reaches an engine's limit on columns.
_MOST_NEW_VALUES = 400


class Steps:
    """The values that a query has defined. Each goes in the first SELECT that can compute it."""

    def __init__(self) -> None:
        self._values: dict[str, Node] = {}
        # The step that works each value out, and the last one that must pass it on.
        self._first_step: dict[str, int] = {}
        self._last_step: dict[str, int] = {}
        self._new_values: Counter[int] = Counter()
        self._names_used: Counter[str] = Counter()

    def define(self, stem: str, value: Node) -> Node:
        """Name a value that reads the table or earlier values. Returns its column."""
        inputs = {column.name for column in value.find_all(exp.Column) if not column.table}
        step = max((self._first_step[name] + 1 for name in inputs), default=0)
        while self._new_values[step] >= _MOST_NEW_VALUES:
            step += 1
        for name in inputs:
            self._last_step[name] = max(self._last_step[name], step - 1)
        self._new_values[step] += 1
        self._names_used[stem] += 1
        name = f"{stem}_{self._names_used[stem]}"
        self._values[name], self._first_step[name], self._last_step[name] = value, step, step
        return exp.column(name)

    def layers(self, results: list[Node]) -> list[list[Node]]:
        """What each SELECT lists. The last one has all the results."""
        layers: list[list[Node]] = [[] for _ in self._new_values]
        last_step = self._last_step | {result.name: len(layers) - 1 for result in results}
        for name, value in self._values.items():
            step = self._first_step[name]
            layers[step].append(exp.Alias(this=value, alias=exp.to_identifier(name)))
            for layer in layers[step + 1 : last_step[name] + 1]:
                layer.append(exp.column(name))
        return layers
