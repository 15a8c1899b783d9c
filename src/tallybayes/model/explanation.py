"""Why each row got its answer: the base score, and what each column and interaction added."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.decisions import find_classes
from tallybayes.display import Block, Displayable
from tallybayes.kernels.compiler import kernel
from tallybayes.model.model import Model, once_per_model
from tallybayes.model.reasons import Reason, ReasonTable, find_reasons
from tallybayes.model.settings import Classic
from tallybayes.model.shapley import SharedTable
from tallybayes.terms.base import Columns, Term, Words
from tallybayes.terms.forms import LookupTable
from tallybayes.terms.plain import FormReader

if TYPE_CHECKING:
    import polars as pl

# Large tables are explained this many rows x parts x classes at a time.
_CELLS_AT_A_TIME = 2_000_000
_NOWHERE = -1


def part_name(part: Columns) -> str:
    return " × ".join(part)


@dataclass(repr=False, eq=False)
class Explanation(Displayable):
    """What each part of the model adds to each class's log score, for some rows.

    `base + contributions.sum(axis=1)` is the model's log score. A part is one column, or the
    columns of an interaction. Only differences between classes matter in a contribution.

    Attributes
    ----------
    classes : list
        The labels, in the order of every axis of classes.
    parts : list of tuple of str
        The columns of each part. `names` has the same as strings.
    base : ndarray of shape (classes,)
        The log score before any evidence.
    contributions : ndarray of shape (rows, parts, classes)
        The evidence, in nats.
    scores, probabilities : ndarray of shape (rows, classes)
        The sums, and the same normalised.
    training_rows : ndarray of shape (rows, parts)
        How many training rows stand behind each contribution.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> rows = {"sky": ["sun", "sun", "rain", "rain"], "wind": ["no", "yes", "no", "yes"]}
    >>> model = NaiveBayes().fit(rows, ["out", "out", "home", "home"])
    >>> why = model.explain({"sky": "rain", "wind": "no"})
    >>> why.names, np.exp(why.contributions[0]).tolist()
    (['sky', 'wind'], [[0.75, 0.25], [0.5, 0.5]])
    """

    model: Model
    batch: Batch
    # The columns that were not given. No part that reads one of them gives evidence.
    unknown: Set[str] = frozenset()

    @property
    def classes(self) -> list[Any]:
        return self.model.classes

    @property
    def base(self) -> np.ndarray:
        return self.model.base

    @property
    def parts(self) -> list[Columns]:
        return self.model.parts

    @property
    def names(self) -> list[str]:
        return list(map(part_name, self.parts))

    @cached_property
    def contributions(self) -> np.ndarray:
        terms = list(self._terms_with_places())
        if len(terms) == 1 and terms[0][1].tolist() == list(range(len(self.parts))):
            return terms[0][0].split(self.batch)
        contributions = np.zeros((self.batch.rows, len(self.parts), len(self.classes)))
        for term, places in terms:
            _add_parts(np.ascontiguousarray(term.split(self.batch)), places, contributions)
        return contributions

    @cached_property
    def scores(self) -> np.ndarray:
        return self.base + self.contributions.sum(1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        probabilities = self.scores.copy()
        self.model.normalise(probabilities)
        return probabilities

    @cached_property
    def training_rows(self) -> np.ndarray:
        rows = np.zeros((len(self.parts), self.batch.rows))
        for term, places in self._terms_with_places():
            for place, support in zip(places.tolist(), term.support(self.batch).T, strict=True):
                if place != _NOWHERE:
                    np.maximum(rows[place], support, out=rows[place])
        return rows.T

    @cached_property
    def words_by_column(self) -> dict[str, Words]:
        terms = self.model.scoring_terms if self.batch.rows else []
        found = {term.columns[0]: term.words(self.batch) for term in terms}
        return {name: words for name, words in found.items() if words is not None}

    def _terms_with_places(self) -> Iterator[tuple[Term, np.ndarray]]:
        """The terms that give evidence here, and where each of their parts stands among ours."""
        if not self.batch.rows:
            return
        place = {
            part: index for index, part in enumerate(self.parts) if self.unknown.isdisjoint(part)
        }
        for term, parts in zip(self.model.scoring_terms, self.model.parts_by_term, strict=True):
            places = [place.get(part, _NOWHERE) for part in parts]
            if max(places) != _NOWHERE:
                yield term, np.array(places)

    def by_column(self) -> "Explanation":
        """The same explanation, with each interaction shared among its columns.

        The shares are Shapley values, in which an absent column is drawn from training. They add up
        to the interaction exactly, so the base and the scores stay as they are.

        Returns
        -------
        Explanation
            With one part for each column.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> rows = {"a": ["u", "u", "v", "v"], "b": ["u", "v", "u", "v"]}
        >>> why = NaiveBayes(parents="a").fit(rows, [1, 0, 0, 1]).explain(rows)
        >>> why.names, why.by_column().names
        (['a', 'a × b'], ['a', 'b'])
        """
        has_interactions = any(len(part) > 1 for part in self.parts)
        return _ByColumn(self.model, self.batch, self.unknown) if has_interactions else self

    def of_row(self, row: int) -> "Explanation":
        """The explanation of one of the rows, counted from 0."""
        return replace(self, batch=self.batch.take(np.array([row])))

    def rivals(self, chosen: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the places in `classes` of its answer and of the best other class.

        The answer is the likeliest class, unless `chosen` gives a place for each row.
        """
        chosen = self.probabilities.argmax(1) if chosen is None else chosen
        others = np.maximum(self.scores, np.finfo(float).min)
        others[np.arange(len(others)), chosen] = -np.inf
        return chosen, others.argmax(1)

    def reasons(
        self,
        count: int = 3,
        chosen: np.ndarray | None = None,
        against: bool = False,
        *,
        label: Any = None,
    ) -> list[list[Reason]]:
        """Each row's strongest evidence for a label, over the best of the other labels.

        A reason is one column with its share of any interactions, or one word of a text.

        Parameters
        ----------
        count : int, default=3
            The most reasons for a row.
        chosen : ndarray of int, optional
            For each row, the place in `classes` of the label to give reasons for.
        against : bool, default=False
            Also give evidence against the label, whose strength is negative.
        label : optional
            The label to give reasons for in every row. By default, each row's likeliest.

        Returns
        -------
        list of list of Reason
            For each row, strongest first: `text`, `strength` in log odds, and `training_rows`.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> rows = {"debt": ["low", "low", "high", "high"], "job": ["yes", "yes", "yes", "no"]}
        >>> model = NaiveBayes().fit(rows, ["good", "good", "bad", "bad"])
        >>> (reasons,) = model.explain({"debt": "low", "job": "no"}).reasons(3, label="bad")
        >>> [(reason.text, round(reason.strength, 2)) for reason in reasons]
        [('job = no', 0.69)]
        """
        if chosen is not None and np.ndim(chosen) == 0:
            # One value cannot be a place for each row, so `reasons(3, "bad")` names a label.
            label = chosen
        if label is not None:
            chosen = np.full(self.batch.rows, find_classes(self.classes, [label])[0])
        return self.reason_table(count, chosen, against).by_row(self.batch.rows)

    def reason_table(
        self, count: int, chosen: np.ndarray | None = None, against: bool = False
    ) -> ReasonTable:
        """What `reasons` gives for the same parameters, as flat arrays."""
        by_column = self.by_column()
        return find_reasons(by_column, *by_column.rivals(chosen), count, against)

    def to_frame(self) -> "pl.DataFrame":
        """The contributions as a tidy frame.

        Returns
        -------
        polars.DataFrame
            With the columns row, part, value, class, contribution and training_rows.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> model.explain({"sky": "rain"}).to_frame().row(0)[:4]
        (0, 'sky', 'rain', 'home')
        """
        from tallybayes.model.explanation_frames import contribution_frame

        return contribution_frame(self)

    def words(self) -> "pl.DataFrame":
        """The words that counted in text columns, or the features of a sparse matrix.

        Returns
        -------
        polars.DataFrame
            With the columns row, column, word, class and contribution.

        Examples
        --------
        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit(["good food", "slow service"], ["happy", "angry"])
        >>> model.explain(["very slow"]).words()["word"].to_list()
        ['slow', 'slow']
        """
        from tallybayes.model.words_frame import word_frame

        return word_frame(self)

    def blocks(self) -> list[Block]:
        from tallybayes.model.explanation_display import explanation_blocks

        return explanation_blocks(self)


class _ByColumn(Explanation):
    """An explanation whose interactions are shared among their columns."""

    @cached_property
    def parts(self) -> list[Columns]:
        names = self.model.in_input_order(tuple(name for part in self.model.parts for name in part))
        return [(name,) for name in names]

    def _terms_with_places(self) -> Iterator[tuple[Term, np.ndarray]]:
        """A term with interactions is read from its tables instead, which needs far less memory."""
        shared = _terms_with_interactions(self.model)
        return (pair for pair in super()._terms_with_places() if pair[0] not in shared)

    @cached_property
    def contributions(self) -> np.ndarray:
        # Columns come first here, so that each table adds to whole blocks of memory.
        shared = np.zeros((len(self.parts), self.batch.rows, len(self.classes)))
        of_column = dict(zip((name for (name,) in self.parts), shared, strict=True))
        reader = FormReader(self.batch)
        for table in shared_tables(self.model) if self.batch.rows else ():
            if self.unknown.isdisjoint(table.columns):
                shares = table.shares(list(map(reader.cells, table.table.axes)))
                for name, share in zip(table.columns, shares, strict=True):
                    of_column[name] += share
        return super().contributions + shared.transpose(1, 0, 2)

    @cached_property
    def training_rows(self) -> np.ndarray:
        """A column that is read only from shared tables has the rows of the fullest of them."""
        rows = super().training_rows
        counted = {place for _, places in self._terms_with_places() for place in places.tolist()}
        if lacking := set(range(len(self.parts))) - counted:
            whole = Explanation(self.model, self.batch, self.unknown)
            for index in lacking:
                holds_it = [self.parts[index][0] in part for part in whole.parts]
                rows[:, index] = whole.training_rows[:, holds_it].max(1)
        return rows


@once_per_model
def shared_tables(model: Model) -> list[SharedTable]:
    """The tables of the terms that hold interactions. A few may read only one column."""
    forms = (form for term in _terms_with_interactions(model) for form in model.forms_of(term))
    return [SharedTable(form) for form in forms if isinstance(form, LookupTable)]


@once_per_model
def _terms_with_interactions(model: Model) -> list[Term]:
    pairs = zip(model.scoring_terms, model.parts_by_term, strict=True)
    return [term for term, parts in pairs if max(map(len, parts)) > 1]


def explain(model: Model, batch: Batch, unknown: Set[str] = frozenset()) -> Explanation:
    """Explain the rows of a bound batch. Cells of the `unknown` columns are empty, and say nothing.

    To a classic model an empty cell says nothing already. To a tuned one it may be evidence.
    """
    return Explanation(
        model, batch, frozenset() if isinstance(model.settings, Classic) else unknown
    )


def explain_in_pieces(model: Model, batch: Batch) -> Iterator[tuple[slice, Explanation]]:
    """Explanations by column of a few rows at a time, so that memory stays bounded."""
    texts = (batch.texts(name) for name in model.schema.used if batch.column(name).type == "text")
    # A text has evidence for each word and pair of words: at most one for each character.
    characters = sum(sum(map(len, cells)) for cells in texts) // max(batch.rows, 1)
    cells_per_row = (len(model.schema.used) + characters) * len(model.classes)
    step = max(_CELLS_AT_A_TIME // max(cells_per_row, 1), 1)
    for start in range(0, batch.rows, step):
        rows = slice(start, start + step)
        yield rows, explain(model, batch.take(rows)).by_column()


@kernel
def _add_parts(evidence: np.ndarray, places: np.ndarray, contributions: np.ndarray) -> None:
    """contributions[:, places] += evidence, where places may repeat or be `_NOWHERE`."""
    for row in range(evidence.shape[0]):
        for part in range(evidence.shape[1]):
            if places[part] != _NOWHERE:
                for k in range(evidence.shape[2]):
                    contributions[row, places[part], k] += evidence[row, part, k]
