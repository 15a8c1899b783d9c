"""Named values, laid out as a chain of SELECTs in which each is worked out once."""

from collections import Counter

from sqlglot import exp

from tallybayes.export.sql.trees import Node

# A step that has this many new values takes no more, so that the earlier ones can be used up.
_CROWD = 500


class Steps:
    def __init__(self) -> None:
        self._values: dict[str, Node] = {}
        # The step that works each value out, and the last one that must pass it on.
        self._first: dict[str, int] = {}
        self._last: dict[str, int] = {}
        self._sizes: Counter[int] = Counter()
        self._stems: Counter[str] = Counter()

    def define(self, stem: str, value: Node) -> Node:
        """Name a value that reads either the table or earlier values. Returns its column."""
        needs = {column.name for column in value.find_all(exp.Column) if not column.table}
        step = max((self._first[need] + 1 for need in needs), default=0)
        while step and self._sizes[step] >= _CROWD:
            step += 1
        for need in needs:
            self._last[need] = max(self._last[need], step - 1)
        self._sizes[step] += 1
        self._stems[stem] += 1
        name = f"{stem}_{self._stems[stem]}"
        self._values[name], self._first[name], self._last[name] = value, step, step
        return exp.column(name)

    def layers(self, results: list[Node]) -> list[list[Node]]:
        """What each SELECT lists. The last one has all the results."""
        layers: list[list[Node]] = [[] for _ in self._sizes]
        last = self._last | {result.name: len(layers) - 1 for result in results}
        for name, value in self._values.items():
            layers[self._first[name]].append(exp.Alias(this=value, alias=exp.to_identifier(name)))
            for layer in layers[self._first[name] + 1 : last[name] + 1]:
                layer.append(exp.column(name))
        return layers
