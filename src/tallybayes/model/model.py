"""The model: a base score for each class, plus the evidence of its terms."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from tallybayes.checks.identifiers import Numbering
from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import marker_set
from tallybayes.data.source import Rows
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import log_of
from tallybayes.model.attribution import Attribution
from tallybayes.model.held_out import HeldOut
from tallybayes.model.remarks import Coverage, Remarks
from tallybayes.model.settings import Settings, Tuned
from tallybayes.model.training import Profile, Training, measure, outline
from tallybayes.terms.forms import Form
from tallybayes.terms.registry import AnyTerm
from tallybayes.terms.tuned.correction_tables import KnownSubjects
from tallybayes.version import __version__

Derived = TypeVar("Derived")
# In a tuned model, a column has the usual kind of its type.
_KIND_OF_TYPE = {"number": "numeric", "category": "categorical"}


class Model(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """What both learners produce, and all that a model file holds.

        score(class | row) = base(class) + the sum over terms of evidence(row, class)

    A model is never changed: an update makes a new one. So what is derived from it can be cached.
    """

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
    # The columns that more rows may yet show to be row numbers.
    numberings: dict[str, Numbering] = {}
    training: Training = msgspec.field(default_factory=Training)
    # The release of tallybayes that trained it, or "" if that is not known.
    release: str = __version__

    def __reduce__(self) -> tuple[type["Model"], tuple[Any, ...]]:
        return Model, astuple(self.without_rows())

    def without_rows(self) -> "Model":
        """The model as it may leave this process: with a profile in place of its sample of rows."""
        if not (self.training.sample or self.training.withheld):
            return self
        training = self.training.anonymised(self.profile, self.schema.left_out, self.rows)
        return replace(self, training=training)

    @cached_property
    def prior(self) -> np.ndarray:
        return self.settings.prior_of(self.classes, self.class_counts)

    @cached_property
    def base(self) -> np.ndarray:
        """Minus infinity for a class with no rows, which is thus never the answer."""
        return log_of(self.prior) + self.intercept

    def with_settled_schema(self) -> "Model":
        """The model with what its terms have learned about the input written into its schema.

        A frame may have had a marker such as "?" as a category, and then it stays one in files.
        """
        columns = dict(self.schema.binding.columns)
        for term in self.terms:
            for name, levels in term.categories().items():
                if not columns[name].written:
                    markers = marker_set(columns[name])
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
    def by_part(self) -> Attribution:
        """The evidence divided among the parts as they are."""
        is_monotone = isinstance(self.settings, Tuned) and bool(self.settings.monotone)
        columns, classes = self.schema.used, len(self.classes)
        return Attribution(self.scoring_terms, columns, classes, independent=is_monotone)

    @cached_property
    def by_column(self) -> Attribution:
        """The evidence divided among single columns."""
        return dataclasses.replace(self.by_part, by_column=True)

    @cached_property
    def profile(self) -> Profile:
        """What the training rows were like. It is measured on first need, to keep fits quick."""
        return self.training.profiled(self._measure, self.classes)

    def _measure(self, sample: list[Rows]) -> Profile:
        return measure(sample, self.schema, self.class_counts, self.by_column, self.posterior)

    @cached_property
    def known_subjects(self) -> KnownSubjects | None:
        return next((term for term in self.scoring_terms if isinstance(term, KnownSubjects)), None)

    @cached_property
    def coverage(self) -> Coverage:
        """This runs before a prediction, so it does without the slower parts of the profile."""
        profile = self.training.profiled(partial(outline, schema=self.schema), self.classes)
        return Coverage(profile, self.schema)

    @property
    def held_out(self) -> HeldOut | None:
        return self.training.held_out

    @cached_property
    def forms(self) -> list[Form]:
        """All the evidence, in plain forms."""
        return self.column_forms + (self.known_subjects.forms() if self.known_subjects else [])

    @cached_property
    def column_forms(self) -> list[Form]:
        """The forms of the columns' evidence. That of known subjects is no column's."""
        terms = (term for term in self.scoring_terms if term is not self.known_subjects)
        return [form for term in terms for form in term.forms()]

    @cached_property
    def forms_by_column(self) -> dict[str, list[Form]]:
        """For each used column, the forms that read it."""
        by_column: dict[str, list[Form]] = {name: [] for name in self.schema.used}
        for form in self.column_forms:
            for name in form.columns:
                by_column[name].append(form)
        return by_column

    @cached_property
    def column_kinds(self) -> dict[str, str]:
        """How each used column is treated."""
        kinds = {name: term.kind(name) for term in self.scoring_terms for name in term.columns}
        columns = self.schema.binding.columns
        types = {name: columns[name].type for name in self.schema.used}
        return {name: kinds.get(name) or _KIND_OF_TYPE.get(own, own) for name, own in types.items()}

    def by_label(self, values: np.ndarray) -> dict[str, float]:
        """One value for each class, keyed as JSON needs."""
        return dict(zip(map(str, self.classes), values.tolist(), strict=True))

    def score(self, batch: Batch, out: np.ndarray) -> Remarks:
        """Fill rows by classes with the log score before normalising."""
        _fill(out, self.base)
        remarks = Remarks()
        for term in self.scoring_terms if batch.rows else ():
            for name, cells in term.add(batch, out).items():
                counts = remarks.uncut if batch.column(name).type == "text" else remarks.unseen
                # Several terms may read one column, and each meets the same cells.
                counts[name] = max(counts.get(name, 0), cells)
        return remarks

    def normalise(self, scores: np.ndarray) -> int:
        """Turn scores into probabilities, in place. Returns how many rows the prior decided."""
        undecided = _subtract_best(scores, self.base)
        np.exp(scores, out=scores)
        _divide_by_sums(scores)
        return undecided

    def posterior(self, evidence: np.ndarray) -> np.ndarray:
        """The probabilities that follow from rows by classes of summed evidence."""
        scores = self.base + evidence
        self.normalise(scores)
        return scores

    def as_strangers(self, batch: Batch, probabilities: np.ndarray) -> np.ndarray:
        """Some rows' probabilities as they would be if the model knew none of their subjects."""
        if not (self.known_subjects and batch.rows):
            return probabilities
        scores = log_of(probabilities) - self.known_subjects.split(batch)[:, 0]
        self.normalise(scores)
        return scores

    def probabilities(self, batch: Batch, out: np.ndarray) -> Remarks:
        """Fill rows by classes with probabilities."""
        remarks = self.score(batch, out)
        remarks.undecided = self.normalise(out)
        return remarks

    def log_probabilities(self, batch: Batch, out: np.ndarray) -> Remarks:
        """Fill rows by classes with the logs of the probabilities."""
        remarks = self.score(batch, out)
        remarks.undecided = _subtract_best(out, self.base)
        out -= np.log(np.exp(out).sum(1, keepdims=True))
        return remarks


def once_per_model(derive: Callable[[Model], Derived]) -> Callable[[Model], Derived]:
    """Keep a function's result on the model, as `cached_property` does for a method."""

    @wraps(derive)
    def cached(model: Model) -> Derived:
        if derive.__name__ not in model.__dict__:
            model.__dict__[derive.__name__] = derive(model)
        return model.__dict__[derive.__name__]

    return cached


# NumPy is slow along rows as short as a few classes, so these three steps are kernels.
@kernel
def _fill(scores: np.ndarray, base: np.ndarray) -> None:
    for row in range(scores.shape[0]):
        for k in range(scores.shape[1]):
            scores[row, k] = base[k]


@kernel
def _subtract_best(scores: np.ndarray, base: np.ndarray) -> int:
    """Shift each row so that its best score is 0. A row with no finite best takes the base."""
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
            # The comparison fails only for NaN, which is infinite evidence both ways.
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
