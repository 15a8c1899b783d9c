"""Why each row got its answer: the base score, and what each column and interaction added."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.decisions import DecisionRule, find_classes
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table, shortened
from tallybayes.errors import joined, tr, translatable
from tallybayes.explain.cell_names import part_name, shown_cell
from tallybayes.explain.reasons import Reason, ReasonTable, find_reasons, log_odds, two_sided_bars
from tallybayes.explain.textbook import arithmetic
from tallybayes.model.attribution import Attribution
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.base import Columns, Words

if TYPE_CHECKING:
    import polars as pl

_REASONS_SHOWN = 12
_ROWS_SHOWN = 3
_CLASSES_SHOWN = 4
_DECISIONS_SHOWN = 10
_BAR_WIDTH = 12
_EVERY_REASON = 10**9
_BY_THRESHOLD = translatable("{label:q} is predicted when its probability is at least {least:g}.")
_BY_RISK = translatable("{likeliest:q} is likelier, but {chosen:q} has the least risk.")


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
        The columns of each part. `names` has the same as strings. A model that recognises the
        subjects of training has one more part for that, the last, with no columns.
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
    # The columns that were not given. Their cells are empty, and give no evidence.
    unknown: Set[str] = frozenset()
    # True if each interaction is shared among its columns.
    is_by_column: bool = False

    @cached_property
    def _attribution(self) -> Attribution:
        known = self.model.by_column if self.is_by_column else self.model.by_part
        return replace(known, unknown=self.unknown) if self.unknown else known

    @property
    def classes(self) -> list[Any]:
        return self.model.classes

    @property
    def base(self) -> np.ndarray:
        return self.model.base

    @property
    def parts(self) -> list[Columns]:
        return self._attribution.parts

    @property
    def names(self) -> list[str]:
        return list(map(part_name, self.parts))

    @cached_property
    def contributions(self) -> np.ndarray:
        return self._attribution.contributions(self.batch)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.base + self.contributions.sum(1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.model.posterior(self.contributions.sum(1))

    @cached_property
    def training_rows(self) -> np.ndarray:
        return self._attribution.training_rows(self.batch)

    @cached_property
    def words_by_column(self) -> dict[str, Words]:
        terms = self.model.scoring_terms if self.batch.rows else []
        return {term.columns[0]: words for term in terms if (words := term.words(self.batch))}

    def by_column(self) -> "Explanation":
        """The same explanation with one part for each column, by sharing out each interaction.

        The shares are Shapley values, in which absent columns are averaged over training. They add
        up to the interaction exactly, so the base and the scores stay as they are.

        >>> from tallybayes import NaiveBayes
        >>> rows = {"a": ["u", "u", "v", "v"], "b": ["u", "v", "u", "v"]}
        >>> why = NaiveBayes(parents="a").fit(rows, [1, 0, 0, 1]).explain(rows)
        >>> why.names, why.by_column().names
        (['a', 'a × b'], ['a', 'b'])
        """
        return self._by_column if self.model.by_part.interacting and not self.is_by_column else self

    @cached_property
    def _by_column(self) -> "Explanation":
        return replace(self, is_by_column=True)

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

        A reason is one column with its share of any interactions, or one word of a text. A
        punctuation mark, or a word that all classes use all the time, ranks as half as strong.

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
        found = self.reason_table(count, chosen, against)
        support = self.by_column().training_rows[found.rows, found.places]
        reasons = list(map(Reason, found.texts, found.strengths.tolist(), support.tolist()))
        bounds = np.searchsorted(found.rows, np.arange(self.batch.rows + 1)).tolist()
        return [reasons[start:stop] for start, stop in pairwise(bounds)]

    def reason_table(
        self, count: int, chosen: np.ndarray | None = None, against: bool = False
    ) -> ReasonTable:
        """What `reasons` gives for the same parameters, as flat arrays."""
        own = self.by_column()
        evidence = own.parts, own.contributions, own.words_by_column
        return find_reasons(self.model, self.batch, *evidence, own.rivals(chosen), count, against)

    def to_frame(self) -> "pl.DataFrame":
        """The contributions as a tidy frame: row, part, value, class, contribution, training_rows.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit({"sky": ["sun", "rain"]}, ["out", "home"])
        >>> model.explain({"sky": "rain"}).to_frame().row(0)[:4]
        (0, 'sky', 'rain', 'home')
        """
        import polars as pl

        batch, (rows, parts, classes) = self.batch, self.contributions.shape
        cells = {
            name: [""] * rows
            if batch.column(name).type == "counts"
            else list(map(shown_cell, batch.cells(name)))
            for name in {name for part in self.parts for name in part}
        }
        values = [
            ", ".join(cells[name][row] for name in part)
            for row in range(rows)
            for part in self.parts
        ]
        row, part, label = np.indices((rows, parts, classes)).reshape(3, -1)
        return pl.DataFrame(
            {
                "row": row,
                "part": pl.Series(self.names, dtype=pl.String)[part],
                "value": pl.Series(values, dtype=pl.String)[row * parts + part],
                "class": pl.Series(self.classes, strict=False)[label],
                "contribution": self.contributions.ravel(),
                "training_rows": self.training_rows[row, part],
            }
        )

    def words(self) -> "pl.DataFrame":
        """The words or sparse features that counted: row, column, word, class, contribution.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit(["good food", "slow service"], ["happy", "angry"])
        >>> model.explain(["very slow"]).words()["word"].to_list()
        ['slow', 'slow']
        """
        import polars as pl

        labels, nothing = pl.Series(self.classes, strict=False), np.zeros(0, np.int64)
        found = self.words_by_column or {"": Words(nothing, nothing, np.zeros(0), list)}
        return pl.concat([_word_frame(name, words, labels) for name, words in found.items()])

    def blocks(self) -> list[Block]:
        """What `explain` prints, for each of the first few rows."""
        rows = self.batch.rows
        if rows == 1:
            return Answer(self, DecisionRule()).blocks()
        blocks: list[Block] = []
        for row in range(min(rows, _ROWS_SHOWN)):
            blocks.append(Heading(tr("Row {row:,} of {rows:,}", row=row + 1, rows=rows)))
            blocks += self.of_row(row).blocks()
        if rows > _ROWS_SHOWN or not rows:
            more = tr("to_frame() and reasons() have all {rows:rows}.", rows=rows)
            blocks.append(Paragraph(more))
        return blocks


def explain_in_pieces(model: Model, batch: Batch) -> Iterator[tuple[slice, Explanation]]:
    """Explanations by column of a few rows at a time, so that memory stays bounded."""
    for rows in model.by_column.pieces(batch):
        yield rows, Explanation(model, batch.take(rows), is_by_column=True)


def _word_frame(column: str, words: Words, labels: "pl.Series") -> "pl.DataFrame":
    """A line for each row, word and class."""
    import polars as pl

    # Each distinct word is spelled once.
    ids = words.ids.astype(np.intp)
    is_used = np.bincount(ids) > 0
    spelled = pl.Series(words.names(np.flatnonzero(is_used)), dtype=pl.String)
    places = (is_used.cumsum(dtype=np.uint32) - 1).take(ids)
    tiled = labels[np.tile(np.arange(len(labels), dtype=np.uint32), len(ids))]
    lines = pl.DataFrame(
        {
            "row": words.rows.repeat(len(labels)),
            "word": spelled[places.repeat(len(labels))],
            "class": tiled,
            "contribution": words.evidence.ravel(),
        }
    )
    # polars stores a literal once, however many lines there are.
    return lines.select_seq("row", pl.lit(column).alias("column"), "word", "class", "contribution")


class Answer(Displayable):
    """Why the only row of an explanation gets the decision that a rule gives it."""

    def __init__(self, why: Explanation, rule: DecisionRule) -> None:
        self._why, self._rule, self._decisions = why, rule, rule.decisions(why.classes)
        self._probabilities = why.probabilities[0]
        self._likeliest = np.argsort(-self._probabilities, kind="stable")[:_CLASSES_SHOWN].tolist()
        self._chosen = int(rule.decide(why.probabilities)[0])
        # A decision that is no label, such as "review", has the reasons of the likeliest label.
        self._label = self._chosen if self._chosen < len(why.classes) else self._likeliest[0]

    def blocks(self) -> list[Block]:
        why, blocks = self._why, list[Block]()
        if isinstance(why.model.settings, Classic):
            figures = why.scores[0], self._probabilities
            blocks.append(arithmetic(why.model, why.batch, *figures, sorted(self._likeliest)))
        if self._rule.losses is not None:
            blocks.append(self._risks(self._rule.losses))
        blocks.append(Paragraph(*self._verdict()))
        if len(why.classes) > 1 and np.isfinite(why.scores).any():
            blocks.append(_evidence_bars(why.by_column(), self._label))
        return blocks

    def as_dict(self) -> dict[str, object]:
        why, by_label = self._why, self._why.model.by_label
        parts = zip(why.parts, why.contributions[0], why.training_rows[0], strict=True)
        (reasons,) = why.reasons(_REASONS_SHOWN, np.array([self._label]), against=True)
        result: dict[str, object] = {
            "prediction": str(self._decisions[self._chosen]),
            "probabilities": by_label(self._probabilities),
            "log_joint": by_label(why.scores[0]),
            "base": by_label(why.base),
            "contributions": [
                {"columns": columns, "evidence": by_label(evidence), "training_rows": rows}
                for columns, evidence, rows in parts
            ],
            "reasons": [reason._asdict() for reason in reasons],
        }
        if self._rule.losses is not None:
            risks = (self._probabilities @ self._rule.losses).tolist()
            result["risks"] = dict(zip(map(str, self._decisions), risks, strict=True))
        return result

    def _risks(self, losses: np.ndarray) -> Table:
        """R(decision | row) = sum over classes of loss(class, decision) P(class | row)."""
        risks, figures, sums = self._probabilities @ losses, [], []
        for k in sorted(np.argsort(risks, kind="stable")[:_DECISIONS_SHOWN].tolist()):
            name, mark = shortened(self._decisions[k]), tr("least") if k == self._chosen else ""
            terms = " + ".join(map("{:g} × {:.6f}".format, losses[:, k], self._probabilities))
            figures.append([name, f"{risks[k]:.6f}", mark])
            sums.append([name, f"{terms} = {risks[k]:.6f}", mark])
        short = Table([tr("decision"), tr("conditional risk"), ""], figures, left=(0, 2))
        return short if len(risks) > _CLASSES_SHOWN else replace(short, rows=sums, narrow=short)

    def _verdict(self) -> Iterator[str]:
        names, likeliest = self._decisions, self._likeliest
        shares = [f"P({shortened(names[k])}) = {self._probabilities[k]:.6f}" for k in likeliest]
        yield tr("Prediction: {label}", label=names[self._chosen])
        yield joined([*shares, "..."] if len(self._probabilities) > len(shares) else shares)
        if self._rule.threshold is not None:
            index, least = self._rule.threshold
            yield tr(_BY_THRESHOLD, label=names[index], least=least)
        elif self._chosen != likeliest[0]:
            yield tr(_BY_RISK, likeliest=names[likeliest[0]], chosen=names[self._chosen])


def _evidence_bars(why: Explanation, label: int) -> Table:
    """The log odds between a label and the best other class, as a sum over the columns."""
    labels = np.array([label])
    rival = int(why.rivals(labels)[1][0])
    found = why.reason_table(_EVERY_REASON, labels, against=True)
    # A word has only the rows of its whole column, which would overstate its support.
    support = np.where(found.is_word, 0, why.training_rows[0, found.places])
    reasons = list(map(Reason, found.texts, found.strengths, support))
    entries = [
        Reason(tr("base"), float(log_odds(why.base[label], why.base[rival])), why.model.rows)
    ]
    # A last line sums the rest, unless that would be only one.
    shown = _REASONS_SHOWN if len(reasons) > _REASONS_SHOWN + 1 else len(reasons)
    entries += sorted(reasons[:shown], key=lambda reason: -reason.strength)
    if weaker := reasons[shown:]:
        name = tr("{count:,} weaker reasons", count=len(weaker))
        entries.append(Reason(name, sum(reason.strength for reason in weaker), 0))
    odds, names = np.array([entry.strength for entry in entries]), why.classes
    sides, bars = zip(*two_sided_bars(odds, names[rival], names[label], _BAR_WIDTH), strict=True)
    rows = [
        [shortened(text, 60), *own, f"{strength:+z.2f}", f"{support:,.0f}" if support else ""]
        for (text, strength, support), *own in zip(entries, *bars, strict=True)
    ]
    return Table([tr("evidence"), *sides, tr("log odds"), tr("training rows")], rows, left=(0, 2))
