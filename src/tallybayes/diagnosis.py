"""Finds the slip in a student's naive Bayes program, from its answers alone.

A slip is a change to the classic model: to a setting, a column's kind, or a formula. The slips are
tried alone and then in pairs, and the fewest that reproduce every answer are the diagnosis.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from tallybayes.data.batch import Batch
from tallybayes.data.spelling import match_names
from tallybayes.decisions import find_classes
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table
from tallybayes.errors import Message, TallyError, tr, translatable
from tallybayes.explain.explanation import Explanation
from tallybayes.io.file_inputs import Roles, files_like, with_file_source
from tallybayes.io.reader import TableFiles
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.learning.update import with_settings
from tallybayes.model.model import Model
from tallybayes.model.settings import Settings
from tallybayes.terms.forms import Curve, LookupTable
from tallybayes.terms.plain import FormReader

_PREDICTION_COLUMNS = ("prediction", "predicted", "pred", "预测", "预测结果", "预测类别")
# Logs are equal within this slack and this share of their size. That allows for single precision,
# and for a speck added to each variance.
_SLACK, _RELATIVE_SLACK = 1e-5, 1e-6
# Below about this, a float loses digits and then becomes 0.
_UNDERFLOW = 1e-290
# A slip is tried on this many of the wrong rows, before it is tried on all the rows.
_SCREENED_ROWS = 20
# Swaps are tried among this many classes: those whose answers are furthest from right.
_SUSPECTED_CLASSES = 8
# Below this, a log share is mostly rounding.
_LEAST_LOG_SHARE = -5.0
_EXPLANATIONS_SHOWN = 5
_RIGHT_DENOMINATOR = "n + S a"
# Each kind of slip, under its name in JSON.
_WORDING = {
    "no-smoothing": translatable("Nothing is added to the counts, as with --alpha 0."),
    "laplace-smoothing": translatable("1 is added to every count, as with --alpha 1."),
    "wrong-denominator": translatable(
        "The conditional probabilities divide by {what}, not by n + S a. Here n counts the class's "
        "rows, N all training rows, T the test rows, S the column's values, K the classes and d "
        "the columns, and a is alpha."
    ),
    "unsmoothed-prior": translatable("The prior is not smoothed, as with --prior empirical."),
    "smoothed-prior": translatable("The prior is smoothed too, as with --prior smoothed."),
    "forgotten-prior": translatable("The prior is left out, or is the same for every class."),
    "variance-divisor": translatable("Variances divide by {what}."),
    "variance-for-sd": translatable("The variance stands in place of the standard deviation."),
    "sd-for-variance": translatable("The standard deviation stands in place of the variance."),
    "numbers-as-categories": translatable("The numbers in {what:list} are counted as categories."),
    "categories-as-numbers": translatable("The codes in {what:list} get a normal density."),
    "id-column": translatable("Column {what:q} is used as evidence, but should stay out."),
    "missed-column": translatable("Column {what:q} is left out."),
    "swapped-labels": translatable("The labels {what:list} have each other's results."),
    "unseen-values": translatable("Unseen values are treated as with --unseen {what}."),
}

# Pairs of a column and its kind.
ColumnKinds = tuple[tuple[str, str], ...]


class Program(NamedTuple):
    """A way to compute the scores. With no field given, it is the right one."""

    alpha: float | None = None
    prior: Any = None
    ddof: int | None = None
    unseen: str | None = None
    has_prior: bool = True
    # Other kinds for the model's columns, and a kind for a column that should stay out.
    kinds: ColumnKinds = ()
    extra: ColumnKinds = ()
    omitted: str | None = None
    # A key of `Examiner._denominators`.
    denominator: str | None = None
    # The power of the standard deviation that stands in its place: before exp(), and within it.
    powers: tuple[float, float] | None = None
    # For each label, the place of the class whose score it gets.
    order: tuple[int, ...] | None = None


class Slip:
    """A mistake, as its description and the fields of `Program` that it sets."""

    def __init__(self, kind: str, what: object = None, **changes: Any) -> None:
        self.message, self.changes = Message(kind, _WORDING[kind], what=what), changes


class Answers:
    """A student's numbers, each as the range of logs that would have been rounded to it."""

    def __init__(self, numbers: np.ndarray, is_given: np.ndarray) -> None:
        self.shown, self._is_given = numbers, is_given
        error = _rounding_errors(numbers)
        low, high = numbers - error, numbers + error
        # Only logs can be negative.
        if not (numbers < 0).any():
            low, high = np.log(np.maximum(low, 0)), np.log(high)
        self._low = low * (1 - _RELATIVE_SLACK * np.sign(low)) - _SLACK
        self._high = high * (1 + _RELATIVE_SLACK * np.sign(high)) + _SLACK

    def agree(self, scores: np.ndarray, prior: np.ndarray, rows: Any, exact: bool) -> np.ndarray:
        """Marks the rows that hold the products, the posteriors or those as percentages.

        Unless `exact`, any multiple will do, as when a constant is dropped from every class.
        """
        low, high = self._low[rows], self._high[rows]
        is_zero, is_empty = np.isneginf(low).all(1), np.isnan(self.shown[rows]).all(1)

        def fits(logs: np.ndarray) -> np.ndarray:
            logs = logs[:, self._is_given]
            return ((low <= logs) & (logs <= high)).all(1)

        def fits_shares(total: float) -> np.ndarray:
            # Where every product is 0, programs give 0/0, zeros, the prior or equal shares.
            stand_ins = (fits(np.log([total * p / p.sum()])) for p in (prior, np.ones_like(prior)))
            shares = np.log(total) + scores - np.logaddexp.reduce(scores, 1, keepdims=True)
            is_undecided = np.isneginf(scores).all(1)
            return np.where(is_undecided, np.any([is_zero, is_empty, *stand_ins], 0), fits(shares))

        readings = [fits(scores), fits_shares(1), fits_shares(100)]
        if not exact and self._is_given.all():
            # The least multiple that reaches every lower bound. A row of zeros sets no scale.
            least_shift = np.fmax.reduce(low - scores, 1, keepdims=True) + _SLACK
            readings.append(fits(scores + np.where(is_zero[:, None], 0, least_shift)))
        return max(readings, key=np.sum)

    def misplaced(self, scores: np.ndarray) -> np.ndarray:
        """By class, how far the answers' log shares are from those of the scores."""
        theirs, ours = (
            np.fmax(logs - np.fmax.reduce(logs, 1, keepdims=True), _LEAST_LOG_SHARE)
            for logs in (self._high, scores[:, self._is_given])
        )
        gaps = np.zeros(len(self._is_given))
        gaps[self._is_given] = np.square(theirs - ours).sum(0)
        return gaps


class Predictions:
    """A student's labels, as places among the classes."""

    def __init__(self, places: np.ndarray, classes: list[Any]) -> None:
        self.shown, self._places = np.array(classes, dtype=object)[places, None], places

    def agree(self, scores: np.ndarray, prior: np.ndarray, rows: Any, exact: bool) -> np.ndarray:
        places, best = self._places[rows], scores.max(1)
        agrees = scores[np.arange(len(places)), places] >= best - _SLACK
        # Where every product is 0, any label will do, but a program gives the same one each time.
        if len(undecided := np.flatnonzero(np.isneginf(best))):
            agrees[undecided] = places[undecided] == places[undecided[0]]
        return agrees

    def misplaced(self, scores: np.ndarray) -> np.ndarray:
        """By class, the differing rows in which it is either the answer or the right one."""
        both = np.array([self._places, scores.argmax(1)])
        return np.bincount(both[:, both[0] != both[1]].ravel(), minlength=scores.shape[1])


def _rounding_errors(numbers: np.ndarray) -> np.ndarray:
    """Half of each number's last digit, whether all were rounded to decimals or to figures."""
    written = [Decimal(f"{x:.15g}").normalize() for x in numbers[np.isfinite(numbers)] if x]
    if set(written) <= {1}:
        # Zeros and ones show no digits. Shares have at least two decimals; zeros alone say nothing.
        return np.full_like(numbers, 0.005 if written else 0)
    figures = max(len(x.as_tuple().digits) for x in written)
    last_decimal = min(0, *(int(x.as_tuple().exponent) for x in written))
    last_figure = np.floor(np.log10(np.abs(np.where(np.isinf(numbers), 0, numbers)))) + 1 - figures
    return np.maximum(0.5 * 10 ** np.maximum(last_decimal, last_figure), _UNDERFLOW)


@dataclass(repr=False)
class Diagnosis(Displayable):
    right: Explanation
    answers: Answers | Predictions
    # The names of the columns that hold the answers, and the rows that differ, counted from 0.
    columns: list[str]
    wrong_rows: np.ndarray
    # Each holds slips that together reproduce every answer.
    explanations: list[list[Message]]

    def as_dict(self) -> dict[str, Any]:
        kinds = [[slip.kind for slip in slips] for slips in self.explanations]
        return {
            "matches": not len(self.wrong_rows),
            "causes": list(dict.fromkeys(kind for together in kinds for kind in together)),
            "explanations": kinds,
            "rows": self.right.batch.rows,
            "differing_rows": self.wrong_rows + 1,
        }

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Paragraph(*self._verdict())]
        for number, slips in enumerate(self.explanations[:_EXPLANATIONS_SHOWN]):
            title = tr("So does this:") if number else tr("This reproduces all of your answers:")
            blocks.append(Paragraph(title, *(f"  {slip}" for slip in slips)))
        if len(self.wrong_rows) and not self.explanations:
            row = int(self.wrong_rows[0])
            blocks.append(Heading(tr("Row {row:,}, the first that differs", row=row + 1)))
            cells = (f"{x:.6g}" if isinstance(x, float) else x for x in self.answers.shown[row])
            blocks.append(Table(["", tr("yours")], list(zip(self.columns, cells, strict=True))))
            blocks += self.right.of_row(row).blocks()
        return blocks

    def _verdict(self) -> Iterator[str]:
        rows, wrong = self.right.batch.rows, len(self.wrong_rows)
        if not wrong:
            yield tr("Your answers match the stated settings on {rows:rows}.", rows=rows)
        else:
            yield tr("Your answers differ on {wrong:,} of {rows:rows}.", wrong=wrong, rows=rows)
        if wrong and not self.explanations:
            yield tr("No usual slip reproduces them, alone or with another.")
        if isinstance(self.answers, Predictions):
            yield tr("Labels alone can hide a slip, or suggest a wrong one. Numbers tell more.")
        elif wrong and not self.answers.shown.any():
            yield tr(
                "All your numbers are 0. If they were rounded or underflowed, give their logs."
            )


class Examiner:
    """Holds a training table and a student's answers, and runs programs on them."""

    def __init__(
        self, table: TableFiles, answers: TableFiles, roles: Roles, stated: Settings, runner: Runner
    ) -> None:
        self._table, self._answers, self._roles = table, answers, roles
        self._stated: Any = stated
        self._runner, self._trained, self._worked = runner, cache(self._train), cache(self._work)
        self._model, self._batch, self.notes = self._trained(())

    def diagnose(self) -> Diagnosis:
        """Of the numbers and the labels, the first that is wrong, or else the first."""
        right = Explanation(self._model, self._batch)
        # A probability of 0 is an ordinary answer here.
        with np.errstate(all="ignore"):
            found = []
            for columns, answers in self._read_answers():
                found.append(Diagnosis(right, answers, columns, *self._search(answers)))
                if len(found[-1].wrong_rows):
                    return found[-1]
        return found[0]

    def _read_answers(self) -> Iterator[tuple[list[str], Answers | Predictions]]:
        files, classes, schema = self._answers, self._model.classes, self._model.schema
        place = files.sources[0].label
        free = [name for name in files.names if name not in schema.used]
        wanted = [f"p_{label}" for label in classes]
        pairs = match_names(wanted, free)
        if len(pairs) < len(wanted):
            # Refuses p_0, p_1 and p_2 for the labels 1, 2 and 3.
            find_classes(classes, [name[2:] for name in free if name.startswith("p_")], place)
        if columns := [pairs[name] for name in wanted if name in pairs]:
            frame = files.typed(dict.fromkeys(columns, "number"), only=[]).collect()
            numbers = np.column_stack([frame[name].cast(pl.Float64) for name in columns])
            yield columns, Answers(numbers, np.isin(wanted, list(pairs)))
        # Beside any other answer, a column with the target's name holds the true labels.
        names = _PREDICTION_COLUMNS if pairs else (*_PREDICTION_COLUMNS, schema.target.name)
        if name := next(filter(None, map(match_names(names, free).get, names)), None):
            if name not in _PREDICTION_COLUMNS:
                self.notes.append(
                    Message("taken", "Took {name:q} for your predictions.", name=name)
                )
            labels = files.typed({name: "category"}, only=[]).collect()[name].cast(pl.String)
            places = find_classes(classes, labels.fill_null("").to_list(), place)
            yield [name], Predictions(np.array(places), classes)
        elif not pairs:
            raise TallyError(
                "no-answers",
                "this file holds no answers.\n"
                'Put your numbers in the columns {wanted:list}, or your labels in "prediction".',
                wanted=wanted,
            ).at(place)

    def _search(self, answers: Answers | Predictions) -> tuple[np.ndarray, list[list[Message]]]:
        """The rows that differ, and the smallest sets of slips that reproduce every row."""
        # Only the screened rows' scores are small enough to keep.
        screened_scores = cache(self._scores)

        def agree(program: Program, exact: bool, rows: tuple[int, ...] = ()) -> np.ndarray:
            scores_of = screened_scores if rows else self._scores
            scores, prior = scores_of(program._replace(order=None), rows)
            order = list(program.order or range(len(prior)))
            return answers.agree(scores[:, order], prior[order], list(rows) or slice(None), exact)

        wrong_rows = np.flatnonzero(~agree(Program(), exact=True))
        if not len(wrong_rows):
            return wrong_rows, []
        worst_first = np.argsort(-answers.misplaced(self._scores(Program())[0]), kind="stable")
        slips = list(self._slips(sorted(worst_first[:_SUSPECTED_CLASSES].tolist())))
        screened = tuple(wrong_rows[:_SCREENED_ROWS].tolist())
        # Programs differ on unseen values as a matter of course, so both ways go with any slips.
        # It is named only if it would matter once the others were mended.
        other = "count" if self._stated.unseen == "skip" else "skip"
        unseen = Slip("unseen-values", other, unseen=other)
        matters = (self._scores(Program())[0] != self._scores(Program(unseen=other))[0]).any()
        for exact, size, extra in product((True, False), range(3), ([], [unseen])):
            found: dict[tuple[str, ...], list[Message]] = {}
            for chosen in combinations(slips, size):
                changes = [pair for slip in (*chosen, *extra) for pair in slip.changes.items()]
                program = Program(**dict(changes))
                if len(dict(changes)) < len(changes) or self._has_idle_alpha(program):
                    continue
                if agree(program, exact, screened).all() and agree(program, exact).all():
                    messages = [slip.message for slip in [*chosen, *(extra if matters else [])]]
                    found.setdefault(tuple(message.kind for message in messages), messages)
            if () in found:  # with no slip at all: a multiple of the right answers
                return wrong_rows[:0], []
            if found:
                return wrong_rows, list(found.values())
        return np.flatnonzero(~agree(Program(), exact=False)), []

    def _has_idle_alpha(self, program: Program) -> bool:
        """With only densities, another alpha changes only the prior, which has its own slips."""
        kinds = self._trained(program.kinds + program.extra)[0].column_kinds
        return program.alpha is not None and set(kinds.values()) == {"gaussian"}

    def _train(self, kinds: ColumnKinds) -> tuple[Model, Batch, list[Message]]:
        """The model in which these columns have these kinds, and the answered rows as it reads."""
        roles = self._roles
        if kinds:
            stated = self._model.schema
            all_kinds = stated.kinds | dict(kinds)
            unused = [name for name in self._unused_columns() if name not in all_kinds]
            roles = replace(roles, kinds=all_kinds, ignore=unused)
        model, notes = with_file_source(
            self._table, roles, lambda source: learn(source, self._stated, self._runner)
        )
        rows = pl.concat(part.read() for part in files_like(self._answers, model.schema).parts)
        return model, model.schema.read(rows), notes

    def _unused_columns(self) -> list[str]:
        schema = self._model.schema
        roles = [*schema.used, schema.target.name, schema.weight]
        return [name for name in self._table.names if name not in roles]

    def _work(
        self, kinds: ColumnKinds, changes: tuple[tuple[str, Any], ...], rows: tuple[int, ...]
    ) -> tuple[Explanation, FormReader]:
        model, batch, _ = self._trained(kinds)
        batch = batch.take(np.array(rows)) if rows else batch
        settings = msgspec.structs.replace(self._stated, **dict(changes))
        return Explanation(with_settings(model, settings), batch), FormReader(batch)

    def _scores(self, program: Program, rows: tuple[int, ...] = ()) -> tuple[Any, np.ndarray]:
        """A program's log scores for these rows, or for all, and its prior."""
        given = {name: getattr(program, name) for name in ("alpha", "prior", "ddof", "unseen")}
        changes = tuple((name, value) for name, value in given.items() if value is not None)
        work = self._worked if rows else self._work
        steps, reader = work(program.kinds + program.extra, changes, rows)
        model: Any = steps.model
        evidence = dict(zip(steps.parts, steps.contributions.swapaxes(0, 1), strict=True))
        for form in model.forms if program.powers or program.denominator else ():
            if isinstance(form, Curve) and form.shape == "gaussian" and form.scale.all():
                before, within = program.powers or (1, 1)
                sd = np.sqrt(0.5) / form.scale
                level, scale = form.level + (1 - before) * np.log(sd), np.sqrt(0.5) / sd**within
                evidence[form.columns] = reader.evidence(replace(form, level=level, scale=scale))
            elif isinstance(form, LookupTable) and len(form.axes) == 1 and program.denominator:
                divisor = self._denominators(form.counts)[program.denominator]
                logs = np.log((form.counts + model.settings.alpha) / np.maximum(divisor, 1e-300))
                # The last two cells are for a value that was never seen, and for none.
                logs[-2 if model.settings.unseen == "skip" else -1 :] = 0
                evidence[form.columns] = reader.evidence(replace(form, evidence=logs))
        base = np.tile(model.base if program.has_prior else 0 * model.prior, (steps.batch.rows, 1))
        kept = (logs for part, logs in evidence.items() if part != (program.omitted,))
        return sum(kept, base), model.prior

    def _denominators(self, counts: np.ndarray) -> dict[str, Any]:
        """The right denominator and what students write for it, from one column's counts."""
        n, values, a = counts.sum(0) - counts[-1], len(counts) - 2, self._stated.alpha
        # One class's count may serve for all: a loop leaves the first or the last behind.
        classes = list(enumerate(self._model.classes))
        classes = classes if len(classes) <= _SUSPECTED_CLASSES else [classes[0], classes[-1]]
        return {
            _RIGHT_DENOMINATOR: n + values * a,
            "n": n,
            "n + a": n + a,
            "n + K a": n + len(n) * a,
            "n + 2 a": n + 2 * a,
            "n + d a": n + len(self._model.schema.used) * a,
            "n + T a": n + self._batch.rows * a,
            "n + N a": n + n.sum() * a,
            "n + S(class) a": n + (counts[:-2] > 0).sum(0) * a,
            "N + S a": n.sum() + values * a,
            "N(value) + S a": counts.sum(1, keepdims=True) + values * a,
        } | {f"n({label}) + S a": n[k] + values * a for k, label in classes}

    def _slips(self, suspects: list[int]) -> Iterator[Slip]:
        model, stated = self._model, self._stated
        right_prior = tuple(zip(model.classes, model.prior, strict=True))
        yield Slip("unsmoothed-prior", prior="empirical")
        yield Slip("smoothed-prior", prior="smoothed")
        yield Slip("forgotten-prior", prior="uniform")
        yield Slip("forgotten-prior", prior="uniform", has_prior=False)
        yield Slip("laplace-smoothing", alpha=1.0)
        yield Slip("no-smoothing", alpha=0.0)
        yield Slip("no-smoothing", alpha=0.0, prior=right_prior)
        yield Slip("no-smoothing", alpha=0.0, prior=right_prior, denominator=_RIGHT_DENOMINATOR)
        for formula in self._denominators(np.ones((2, len(model.classes)))):
            if formula != _RIGHT_DENOMINATOR:
                yield Slip("wrong-denominator", formula, denominator=formula)
        yield Slip("variance-divisor", "n" if stated.ddof else "n - 1", ddof=int(not stated.ddof))
        for kind, power in ("variance-for-sd", 2), ("sd-for-variance", 0.5):
            yield from (Slip(kind, powers=at) for at in [(power, power), (power, 1), (1, power)])

        used = model.schema.used
        for slip, kind, wrong in (
            ("numbers-as-categories", "gaussian", "categorical"),
            ("categories-as-numbers", "categorical", "gaussian"),
        ):
            names = [name for name in used if model.column_kinds[name] == kind]
            if names := [name for name in names if kind == "gaussian" or self._reads(name, wrong)]:
                yield Slip(slip, names, kinds=tuple((name, wrong) for name in names))
        for name, kind in product(self._unused_columns(), ("gaussian", "categorical")):
            if self._reads(name, kind):
                yield Slip("id-column", name, extra=((name, kind),))
        # A loop that starts late, or stops early, misses one of these.
        yield from (Slip("missed-column", name, omitted=name) for name in used[:1] + used[-1:])
        for order in _mixed_orders(len(model.classes), suspects):
            moved = [label for k, label in enumerate(model.classes) if order[k] != k]
            yield Slip("swapped-labels", moved, order=order)

    def _reads(self, name: str, kind: str) -> bool:
        """Whether both files have this column, with cells that suit this kind."""
        try:
            self._trained(((name, kind),))
        except TallyError:
            return False
        return True


def _mixed_orders(classes: int, suspects: list[int]) -> list[tuple[int, ...]]:
    """Every wrong order of a few classes. Of more: two suspects swapped, shifted or reversed."""
    right = tuple(range(classes))
    if classes <= 4:
        return list(permutations(right))[1:]
    swaps = [tuple({j: k, k: j}.get(i, i) for i in right) for j, k in combinations(suspects, 2)]
    return [*swaps, right[1:] + right[:1], right[-1:] + right[:-1], right[::-1]]
