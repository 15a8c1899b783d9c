"""The evidence of a model's terms, divided among parts: columns, or the columns of interactions.

Explanations show it for new rows, and the profile averages it over the training rows.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.compiler import kernel
from tallybayes.terms.base import Columns, Term
from tallybayes.terms.forms import LookupTable
from tallybayes.terms.plain import FormReader
from tallybayes.terms.shapley import shapley_values
from tallybayes.terms.tuned.correction_tables import KnownSubjects, SparseTables
from tallybayes.terms.tuned.interactions import Interactions

# The part of the evidence that comes from recognising a subject. It is no column's.
SUBJECTS: Columns = ()

# Large tables are divided this many rows x parts x classes at a time.
_CELLS_AT_A_TIME = 2_000_000
# Evidence that rules a class out has no mean, so it counts as odds of a million to one.
_RULED_OUT = np.log(1e6)

# Places in a row of what a term gives, each with the part that it belongs to.
_Entries = list[tuple[int, Columns]]
_Reading = tuple[Callable[[Batch], np.ndarray], _Entries]


class _Route(NamedTuple):
    """Entry `sources[i]` of each row of what `read` gives belongs to the part `places[i]`."""

    read: Callable[[Batch], np.ndarray]
    sources: np.ndarray
    places: np.ndarray


@dataclass(eq=False)
class Attribution:
    """Gathers each part's evidence from all the terms that speak of it.

    With `by_column`, each interaction is shared among its columns. Trees shared as if their columns
    were `independent` keep to monotone rules. The `unknown` columns give no evidence: a tree is
    averaged over them, and any other part that reads one is silent.
    """

    terms: Sequence[Term]
    columns: Sequence[str]
    classes: int
    by_column: bool = False
    unknown: Set[str] = frozenset()
    independent: bool = False

    def __post_init__(self) -> None:
        if self.unknown:
            terms = (
                term.without(self.unknown) if isinstance(term, Interactions) else term
                for term in self.terms
            )
            self.terms = [term for term in terms if term.parts()]
        self._positions = {name: index for index, name in enumerate(self.columns)}
        # The terms that hold interactions, and those of them that are shared among columns.
        self.interacting = [own for own in self.terms if max(map(len, self._parts_of(own))) > 1]
        self._shared = self.interacting if self.by_column else []
        self._whole = [term for term in self.terms if term not in self._shared]
        self._whole_parts = {part for term in self._whole for part in self._parts_of(term)}
        # The single columns, then the interactions, and last any known subjects; each once.
        self.parts: list[Columns] = sorted(
            self._whole_parts | {(name,) for term in self._shared for name in term.columns},
            key=lambda part: (not part, len(part), [self._positions[name] for name in part]),
        )
        self.places = {part: index for index, part in enumerate(self.parts)}

    def in_input_order(self, columns: Columns) -> Columns:
        return tuple(sorted(set(columns), key=self._positions.__getitem__))

    def contributions(self, batch: Batch) -> np.ndarray:
        """Rows by parts by classes."""
        contributions = np.zeros((batch.rows, len(self.parts), self.classes))
        for read, sources, places in self._evidence_routes if batch.rows else ():
            _add_parts(np.ascontiguousarray(read(batch)), sources, places, contributions)
        return contributions

    def training_rows(self, batch: Batch) -> np.ndarray:
        """Rows by parts: the training rows behind the best supported piece of its evidence."""
        rows = np.zeros((batch.rows, len(self.parts)))
        starts = np.arange(batch.rows)[:, None] * len(self.parts)
        for read, sources, places in self._support_routes if batch.rows else ():
            np.maximum.at(rows.ravel(), (starts + places).ravel(), read(batch)[:, sources].ravel())
        return rows

    def pieces(self, batch: Batch) -> Iterator[slice]:
        """A few rows at a time, so that their contributions fit in memory."""
        texts = (batch.texts(name) for name in self.columns if batch.column(name).type == "text")
        # A text has evidence for each word and pair of words: at most one for each character.
        characters = sum(sum(map(len, cells)) for cells in texts) // max(batch.rows, 1)
        step = max(_CELLS_AT_A_TIME // max((len(self.parts) + characters) * self.classes, 1), 1)
        return (slice(start, start + step) for start in range(0, batch.rows, step))

    @cached_property
    def _evidence_routes(self) -> list[_Route]:
        whole = [(term.split, self._known_parts(term)) for term in self._whole]
        return self._routes([*whole, *map(self._shares, self._shared)])

    @cached_property
    def _support_routes(self) -> list[_Route]:
        """A column that is read only by shared interactions has the rows of the fullest of them."""
        readings = [(term.support, self._known_parts(term)) for term in self._whole]
        for term in self._shared:
            lacking = [own for own in self._known_columns(term) if own[1] not in self._whole_parts]
            readings.append((term.support, lacking))
        return self._routes(readings)

    def _routes(self, readings: Sequence[_Reading]) -> list[_Route]:
        return [
            _Route(read, *np.array([(at, self.places[part]) for at, part in entries]).T.copy())
            for read, entries in readings
            if entries
        ]

    def _shares(self, term: Term) -> _Reading:
        """Each column's share of a term's interactions."""
        if isinstance(term, Interactions):
            return term.shares(self.independent), _each_alone(term.columns)
        if isinstance(term, SparseTables):
            # Most of such a table's cells are empty, so no column says much without the other.
            sizes = np.array([[len(part)] for part in term.parts()])
            return lambda batch: term.split(batch) / sizes, self._known_columns(term)
        # Each column's share of a full table is itself a table.
        columns, tables = list[str](), list[LookupTable]()
        for form in term.forms():
            if isinstance(form, LookupTable) and self.unknown.isdisjoint(form.columns):
                rows, names = form.counts.sum(-1), [axis.column for axis in form.axes]
                values = shapley_values(form.evidence, rows, names, independent=True)
                columns += form.columns
                tables += [LookupTable(form.axes, own, form.counts) for own in values]

        def looked_up(batch: Batch) -> np.ndarray:
            return np.stack(list(map(FormReader(batch).evidence, tables)), 1)

        return looked_up, _each_alone(columns)

    def _parts_of(self, term: Term) -> list[Columns]:
        if isinstance(term, KnownSubjects):
            return [SUBJECTS]
        return list(map(self.in_input_order, term.parts()))

    def _known_parts(self, term: Term) -> _Entries:
        parts = enumerate(self._parts_of(term))
        return [(at, part) for at, part in parts if self.unknown.isdisjoint(part or term.columns)]

    def _known_columns(self, term: Term) -> _Entries:
        return [(at, (name,)) for at, part in self._known_parts(term) for name in part]


def _each_alone(columns: list[str]) -> _Entries:
    return [(at, (name,)) for at, name in enumerate(columns)]


def without_infinities(evidence: np.ndarray) -> np.ndarray:
    """Evidence that can be averaged: a class that is ruled out is only very unlikely."""
    if (is_finite := np.isfinite(evidence)).all():
        return evidence
    lowest = np.where(is_finite, evidence, np.inf).min(-1, keepdims=True)
    return np.where(is_finite, evidence, np.where(lowest < np.inf, lowest, 0) - _RULED_OUT)


def centred_over_classes(evidence: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """For the classes that have rows, on the last axis: the evidence less its mean over them."""
    finite = without_infinities(evidence if class_counts.all() else evidence[..., class_counts > 0])
    return finite - finite.mean(-1, keepdims=True)


def mean_size(evidence: np.ndarray, weights: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """The mean absolute evidence, centred over the rows on its first axis and over the classes.

    Evidence that is the same for every class, or for every row, tells nothing apart.
    """
    if not weights.any():
        return np.zeros(evidence.shape[1:-1])
    centred = centred_over_classes(evidence, class_counts)
    centred -= np.average(centred, 0, weights)
    return np.average(np.abs(centred).mean(-1), 0, weights)


@kernel
def _add_parts(
    evidence: np.ndarray, sources: np.ndarray, places: np.ndarray, contributions: np.ndarray
) -> None:
    """contributions[:, places] += evidence[:, sources], where places may repeat."""
    for row in range(evidence.shape[0]):
        for index in range(len(places)):
            for k in range(evidence.shape[2]):
                contributions[row, places[index], k] += evidence[row, sources[index], k]
