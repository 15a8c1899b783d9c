"""The model: a base score for each class, plus the evidence of its terms."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.errors import counted, quoted
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import log_of
from tallybayes.model.settings import Settings
from tallybayes.terms.base import Columns
from tallybayes.terms.registry import AnyTerm


@dataclass
class Remarks:
    """What scoring met that the user should hear of. Adds across batches."""

    unseen: Counter[str] = field(default_factory=Counter)
    # Rows in which every class had probability zero.
    undecided: int = 0

    def __add__(self, other: "Remarks") -> "Remarks":
        return Remarks(self.unseen + other.unseen, self.undecided + other.undecided)

    def notes(self) -> list[str]:
        notes = []
        if self.unseen:
            columns = [f"{quoted(name)} ({cells:,})" for name, cells in self.unseen.most_common(8)]
            more = f" and {len(self.unseen) - 8:,} more" if len(self.unseen) > 8 else ""
            notes.append(
                f"Met {counted(self.unseen.total(), 'value')} that training never saw, in "
                f"{', '.join(columns)}{more}."
            )
        if self.undecided:
            notes.append(
                f"In {counted(self.undecided, 'row')} every class has probability zero, so the "
                "prior decided. Smooth the counts to avoid this: alpha 1 is Laplace smoothing."
            )
        return notes


class Model(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """What both learners produce, and all that a model file holds."""

    settings: Settings
    schema: InputSchema
    # Sorted. Every axis of classes follows this order.
    classes: list[Any]
    class_counts: np.ndarray
    # Added to the log prior; zero in a classic model.
    intercept: np.ndarray
    # The rows learned from, whatever their weights.
    rows: int
    terms: list[AnyTerm]

    @cached_property
    def prior(self) -> np.ndarray:
        return self.settings.prior_of(self.classes, self.class_counts)

    @cached_property
    def base(self) -> np.ndarray:
        return log_of(self.prior) + self.intercept

    def with_settled_schema(self) -> "Model":
        """The model with what its terms have learned about the input written into its schema.

        A frame may have had a marker such as "?" as a category, and then it stays one in files.
        """
        columns = dict(self.schema.binding.columns)
        for term in self.terms:
            for name, levels in term.categories().items():
                if not columns[name].written:
                    markers = set(columns[name].missing_markers())
                    if known := markers.intersection(map(str.strip, map(str, levels))):
                        kept = tuple(sorted({*known, *columns[name].not_missing}))
                        columns[name] = replace(columns[name], not_missing=kept)
        given = self.schema.kinds
        unfilled = [name for term in self.terms for name in term.unfilled() if name not in given]
        schema = replace(self.schema, columns=list(columns.values()), unfilled=unfilled)
        return replace(self, schema=schema)

    @property
    def width(self) -> int:
        """The number of columns in the input, a sparse matrix's included."""
        is_matrix = self.schema.columns[0].type == "counts" and self.terms
        return self.terms[0].width() if is_matrix else len(self.schema.columns)

    @cached_property
    def scoring_terms(self) -> list[AnyTerm]:
        return [term for term in self.terms if term.parts()]

    @cached_property
    def parts(self) -> tuple[list[Columns], list[list[int]]]:
        """The columns and then the pairs, and where each scoring term's stand among them."""
        order = {name: at for at, name in enumerate(self.schema.used)}
        by_term = [term.parts() for term in self.scoring_terms]
        parts = sorted(
            set().union(*by_term), key=lambda part: (len(part), [order[name] for name in part])
        )
        place = {part: at for at, part in enumerate(parts)}
        return parts, [[place[part] for part in own] for own in by_term]

    @cached_property
    def column_kinds(self) -> dict[str, str]:
        """How each used column is treated."""
        kinds = {
            part[0]: term.kind(part[0])
            for term in reversed(self.terms)
            for part in term.parts()
            if len(part) == 1
        }
        return {
            name: kinds.get(name, self.schema.binding.columns[name].type)
            for name in self.schema.used
        }

    def by_label(self, values: np.ndarray) -> dict[str, float]:
        """One value for each class, keyed as JSON needs."""
        return dict(zip(map(str, self.classes), values.tolist(), strict=True))

    def score(self, batch: Batch, out: np.ndarray) -> Remarks:
        """Fill rows by classes with the log score before normalising."""
        _fill(out, self.base)
        remarks = Remarks()
        for term in self.scoring_terms if batch.rows else ():
            if unseen := term.add(batch, out):
                remarks.unseen |= Counter(unseen)
        return remarks

    def normalise(self, scores: np.ndarray) -> int:
        """Turn scores into probabilities, in place. Returns how many rows the prior decided."""
        undecided = _subtract_best(scores, self.base)
        np.exp(scores, out=scores)
        _divide_by_sums(scores)
        return undecided

    def probabilities(self, batch: Batch, out: np.ndarray) -> Remarks:
        remarks = self.score(batch, out)
        remarks.undecided = self.normalise(out)
        return remarks

    def log_probabilities(self, batch: Batch, out: np.ndarray) -> Remarks:
        remarks = self.score(batch, out)
        remarks.undecided = _subtract_best(out, self.base)
        out -= np.log(np.exp(out).sum(1, keepdims=True))
        return remarks


@kernel
def _fill(scores: np.ndarray, base: np.ndarray) -> None:
    for row in range(scores.shape[0]):
        for k in range(scores.shape[1]):
            scores[row, k] = base[k]


@kernel
def _subtract_best(scores: np.ndarray, base: np.ndarray) -> int:
    undecided = 0
    for row in range(scores.shape[0]):
        best = -np.inf
        for k in range(scores.shape[1]):
            best = scores[row, k] if scores[row, k] > best else best
        if not -np.inf < best < np.inf:
            undecided += 1
            best = -np.inf
            for k in range(scores.shape[1]):
                scores[row, k] = base[k]
                best = base[k] if base[k] > best else best
        for k in range(scores.shape[1]):
            scores[row, k] = scores[row, k] - best if scores[row, k] <= best else -np.inf
    return undecided


@kernel
def _divide_by_sums(scores: np.ndarray) -> None:
    for row in range(scores.shape[0]):
        total = 0.0
        for k in range(scores.shape[1]):
            total += scores[row, k]
        scale = 1 / total
        for k in range(scores.shape[1]):
            scores[row, k] *= scale
