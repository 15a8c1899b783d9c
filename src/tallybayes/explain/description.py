"""What a fitted model has learned, for `show` and `describe()`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from tallybayes.data.spelling import find_column
from tallybayes.decisions import positive_class
from tallybayes.display import Bar, Block, Displayable, Paragraph, Table, shortened
from tallybayes.errors import Option, Plural, TallyError, joined, tr, translatable
from tallybayes.explain import textbook
from tallybayes.explain.cell_names import part_name
from tallybayes.explain.effects import (
    Effect,
    column_effects,
    column_importances,
    column_strengths,
    effect_sizes,
    pair_effect,
    ranked_columns,
    ranked_interactions,
)
from tallybayes.explain.reasons import gaps_of, two_sided_bars
from tallybayes.explain.textbook import LABEL_WIDTH, parameter_tables
from tallybayes.locale import ENGLISH
from tallybayes.locale.choice import using_language
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, as_parameters
from tallybayes.terms.forms import Bins, Gap
from tallybayes.terms.tuned.correction_tables import SparseTables
from tallybayes.terms.tuned.student_t import StudentT

if TYPE_CHECKING:
    import polars as pl

_NAMES_SHOWN = 8
_INTERACTIONS_SHOWN = 10
_TABLES_SHOWN = 20
_LINES_PER_TABLE = 12
_LEFT_OUT = translatable("left out")
# In English a kind is shown as `--kind` spells it.
_KIND_NAMES = (
    translatable("categorical"),
    translatable("numeric"),
    translatable("date"),
    translatable("time"),
    translatable("text"),
    translatable("gaussian"),
    translatable("poisson"),
    translatable("bernoulli"),
    translatable("multinomial"),
    translatable("complement"),
    translatable("set-of-words"),
)
_JOINT_PARTS = (
    translatable("- A joint density of {count:columns}: how each class's numbers vary together."),
    translatable(
        "- Interactions ({count:,}): trees of up to six yes-or-no questions, each of which "
        "corrects what the rest gets wrong. {option} limits their number."
    ),
    translatable("- Pairs of many-valued columns ({count:,}): counts for each pair of values."),
    translatable(
        "- Known subjects: counts of the training rows that a row is like in {names:list}. "
        "A stranger gets nothing from them. On the training rows they are {share:.0%} of "
        "the evidence, and the importances divide the rest."
    ),
)
_LINES_SHOWN = 200
_CLASSES_SIDE_BY_SIDE = 4
_LEADING_CLASSES = 2
_SIGNED = "+z.2f"
_PARTS_OF_DATE = {
    "month": translatable("{column}: month"),
    "weekday": translatable("{column}: day of the week"),
    "hour": translatable("{column}: time of day"),
}


@dataclass(repr=False, eq=False)
class Description(Displayable):
    """What a model has learned. It prints, and appears in a notebook, as `show` prints it.

    Attributes
    ----------
    priors : polars.DataFrame
        `class`, `rows` and `prior`.
    importances : polars.DataFrame
        `column`, `kind` and `importance`, the most important first.
    counts, probabilities : polars.DataFrame
        For a classic model's categories and words: `column` and `value`, then a column for each
        class with the training count, or with P(value | class). Under TAN or SPODE they also
        have `parent` and `parent_value`.
    means, variances : polars.DataFrame
        For a classic model's Gaussian columns: `column`, then a column for each class.

    A frame that does not apply to the model has no rows.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> days = {"sky": ["sun", "sun", "rain", "sun"], "play": ["yes", "yes", "no", "no"]}
    >>> model = NaiveBayes(alpha=0).fit(days, "play")
    >>> model.describe("sky")
    sky          no      yes
    rain  1/2 = 0.5  0/2 = 0
    sun   1/2 = 0.5  2/2 = 1
    >>> model.describe().probabilities.rows()
    [('sky', 'rain', 0.5, 0.0), ('sky', 'sun', 0.5, 1.0)]
    """

    model: Model
    # The one or two columns that are described, or none for the whole model.
    columns: tuple[str, ...] = ()
    # What two columns say together.
    pair: Effect | None = None

    @property
    def priors(self) -> "pl.DataFrame":
        import polars as pl

        model, labels = self.model, pl.Series(self.model.classes, strict=False)
        return pl.DataFrame({"class": labels, "rows": model.class_counts, "prior": model.prior})

    @property
    def importances(self) -> "pl.DataFrame":
        import polars as pl

        kinds, ranked = self.model.column_kinds, ranked_columns(self.model)
        rows = [(name, kinds.get(name), share) for name, share in ranked.items()]
        schema = {"column": pl.String, "kind": pl.String, "importance": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def counts(self) -> "pl.DataFrame":
        return textbook.frequency_frame(self.model, self._names, counted=True)

    @property
    def probabilities(self) -> "pl.DataFrame":
        return textbook.frequency_frame(self.model, self._names, counted=False)

    @property
    def means(self) -> "pl.DataFrame":
        return textbook.gaussian_frame(self.model, self._names, lambda curve: curve.centre)

    @property
    def variances(self) -> "pl.DataFrame":
        return textbook.gaussian_frame(self.model, self._names, textbook.variances)

    @property
    def _names(self) -> list[str]:
        return list(self.columns) or self.model.schema.used

    def blocks(self) -> list[Block]:
        if self.pair:
            return [_pair_effect_table(self.model, self.pair)]
        if self.columns:
            return _column_blocks(self.model, *self.columns)
        return _overview_blocks(self.model)

    def as_dict(self) -> dict[str, Any]:
        """The description as plain values, which are the same in every language.

        Returns
        -------
        dict
            What `show --json` prints, with minus infinity where that has null.
        """
        with using_language(ENGLISH):
            if len(self.columns) == 2:
                return _pair_dict(self.model, *self.columns)
            if self.columns:
                return _column_dict(self.model, *self.columns)
            return _model_dict(self.model)


def describe(model: Model, *columns: object) -> Description:
    """Describe the whole model, one column, or what two columns say together."""
    known = [column.name for column in model.schema.columns]
    names = tuple(dict.fromkeys(find_column(str(column), known) for column in columns))
    if len(names) > 2:
        raise TallyError(
            "too-many-columns",
            "{count:columns} cannot be described together.\nName one column, or two.",
            count=len(names),
        )
    return Description(model, names, pair_effect(model, *names) if len(names) == 2 else None)


def _column_blocks(model: Model, name: str) -> list[Block]:
    if name in model.schema.left_out:
        return [Paragraph(_why_left_out(model, name))]
    blocks: list[Block] = [*parameter_tables(model, [name], _LINES_SHOWN)]
    effects = column_effects(model, name)
    # A table of fractions says all that there is to say, but a curve needs its effect drawn.
    if effects and (not blocks or effects[0].positions is not None):
        blocks += [*(_column_table(model, own) for own in effects), _legend(model, effects[0])]
    if not blocks and (share := column_importances(model)[name]):
        line = tr(
            "{name:q} has an importance of {share:.1%}, but no ranges or values to show.",
            name=name,
            share=share,
        )
        return [Paragraph(line)]
    return blocks or [Paragraph(tr("{name:q} gives no evidence by itself.", name=name))]


def _model_dict(model: Model) -> dict[str, Any]:
    return {
        "target": model.schema.target.name,
        "settings": msgspec.to_builtins(model.settings),
        "version": model.release or None,
        "held_out": msgspec.to_builtins(model.held_out),
        "rows": model.rows,
        "class_counts": model.by_label(model.class_counts),
        "prior": model.by_label(model.prior),
        "columns": [
            _treatment(model, name) | {"importance": share}
            for name, share in ranked_columns(model).items()
        ],
        "pairs": [{"columns": part, "effect": size} for part, size in _interactions(model)],
        "known_subjects": model.known_subjects
        and {"columns": model.known_subjects.columns, "share": _subjects_share(model)},
    }


def _treatment(model: Model, name: str) -> dict[str, Any]:
    kind, why = model.column_kinds.get(name), model.schema.left_out.get(name)
    return {"name": name, "kind": kind, "left_out": why}


def _column_dict(model: Model, name: str) -> dict[str, Any]:
    result = _treatment(model, name)
    if term := textbook.classic_terms(model).get(name):
        result["table"] = {line.name: model.by_label(line.values) for line in term.parameters(name)}
    result["values"] = [
        {
            "value": value,
            "rows": model.by_label(counts),
            "observed_rates": model.by_label(rates),
            "evidence": model.by_label(evidence),
        }
        for effect in column_effects(model, name)
        for value, counts, rates, evidence in zip(
            effect.names[0], effect.counts, effect.observed_rates, effect.evidence, strict=True
        )
    ]
    return result


def _pair_dict(model: Model, first: str, second: str) -> dict[str, Any]:
    effect = pair_effect(model, first, second)
    down, across = effect.names
    return {
        "columns": [first, second],
        "values": [
            {"value": [down[i], across[j]], "evidence": model.by_label(effect.evidence[i, j])}
            for i, j in np.ndindex(len(down), len(across))
        ],
    }


# The model as a whole


def kind_name(kind: str) -> str:
    """How a column is treated, in the current language."""
    return tr(kind) if kind in (*_KIND_NAMES, _LEFT_OUT) else kind


def target_line(name: str, chosen_by_name: bool) -> str:
    if chosen_by_name:
        return tr("Target: {name:q}, chosen by its name (--target names another)", name=name)
    return tr("Target: {name:q}", name=name)


def headline(model: Model, chosen_by_name: bool = False) -> list[str]:
    """What the model predicts, from how many rows, and by which method."""
    counts = Counter(dict(zip(model.classes, model.class_counts.tolist(), strict=True)))
    classes = [f"{shortened(label)} ({rows:,.10g})" for label, rows in counts.most_common()]
    size = tr(
        "{rows:rows}, {count:classes}: {classes:join}",
        rows=model.rows,
        count=len(classes),
        classes=classes,
    )
    return [target_line(model.schema.target.name, chosen_by_name), size, _method(model)]


def _method(model: Model) -> str:
    settings = model.settings
    details: list[object] = [tr("{count:columns}", count=len(model.schema.used))]
    if isinstance(settings, Classic):
        name = tr("Classic model, alpha {alpha:g}", alpha=settings.alpha)
        if settings.parents == "tree":
            details.append(tr("with a tree of parents (TAN)"))
        elif settings.parents is not None:
            details.append(tr("with {name:q} as the parent (SPODE)", name=settings.parents))
    else:
        name, (numbers, trees, _) = tr("Tuned model"), _joint_counts(model)
        if trees:
            details.append(Plural("{count} interaction", "{count} interactions", trees))
        if numbers:
            details.append(tr("a joint density of {count:columns}", count=numbers))
        if model.known_subjects:
            details.append(tr("known subjects"))
    return tr("{model}, {details:join}", model=name, details=details)


def _joint_counts(model: Model) -> tuple[int, int, int]:
    """The columns in a joint density, the trees, and the pairs of many-valued columns."""
    numbers = len({name for own in model.terms if type(own) is StudentT for name in own.columns})
    pairs = sum(len(own.tables) for own in model.terms if type(own) is SparseTables)
    trees = sum(len(term.parts()) for term in model.by_part.interacting) - pairs
    # The density of a single number is only a smooth curve.
    return numbers if numbers > 1 else 0, trees, pairs


def _subjects_share(model: Model) -> float:
    """The share of the evidence on the training rows that comes from recognising them."""
    strength = model.profile.subjects_strength
    return strength and strength / (strength + sum(column_strengths(model).values()))


def settings_lines(model: Model) -> list[str]:
    """How the model was trained: its settings, its monotone rules, and by which version."""
    settings = as_parameters(model.settings)
    rules = settings.pop("monotone", None) or {}
    if not isinstance(settings.get("prior", ""), str):
        settings["prior"] = " ".join(f"{share:.4g}" for share in model.prior)
    if stop_words := settings.pop("stop_words"):
        settings["stop_words"] = tr("{count:words}", count=len(stop_words))
    given = [f"{name}={value}" for name, value in settings.items() if value is not None]
    lines = [tr("Settings: {settings}", settings=joined(given))]
    lines += [
        tr("Monotone: a higher {name:q} never counts against {label:q}.", name=name, label=label)
        for name, label in rules.items()
    ]
    if model.release:
        return [*lines, tr("Trained by tallybayes {version}.", version=model.release)]
    return [*lines, tr("Trained by an older version of tallybayes.")]


def parts_lines(model: Model) -> list[str]:
    """What a tuned model's score is made of."""
    subjects = model.known_subjects.columns if model.known_subjects else []
    counts, option = (*_joint_counts(model), len(subjects)), Option("--pairs", "pairs")
    fields = {"option": option, "names": subjects, "share": _subjects_share(model)}
    joint = [tr(line, count=n, **fields) for line, n in zip(_JOINT_PARTS, counts, strict=True) if n]
    if gaps := [tr("{first} to {last}", first=first, last=last) for first, last in gaps_of(model)]:
        line = translatable("- Gaps, each of which counts for its first column: {gaps:join}.")
        joint.insert(0, tr(line, gaps=gaps))
    lines = [
        tr("The score is a sum of:"),
        tr(
            "- Single columns: naive Bayes counts, each with a weight. The weights were learned "
            "together, so that columns which say the same do not count twice."
        ),
    ]
    if "text" in model.column_kinds.values():
        lines.append(tr("- Texts: weighted counts of their words and short phrases."))
    return lines + (joint or [tr("No columns act together: a value adds the same in every row.")])


def columns_by_kind(model: Model) -> list[str]:
    """A line for each kind of column, with the first few names."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, kind in model.column_kinds.items():
        names[kind_name(kind)].append(shortened(name, 60))
    for name in model.schema.left_out:
        names[tr(_LEFT_OUT)].append(shortened(name, 60))
    return [
        tr("  {kind} ({count:,}): {names:join}", kind=kind, count=len(own), names=own)
        for kind, own in names.items()
    ]


def _overview_blocks(model: Model) -> list[Block]:
    lines = [*headline(model), *settings_lines(model)]
    if model.held_out:
        figures = translatable(
            "Out of fold in training: accuracy {accuracy:.1%}, log loss {log_loss:.3f}, "
            "AUC {auc:.3f}"
        )
        lines.append(tr(figures, **asdict(model.held_out)))
    blocks: list[Block] = [Paragraph(*lines), importance_table(model)]
    if not isinstance(model.settings, Classic):
        return [*blocks, Paragraph(*parts_lines(model)), *_interaction_table(model)]
    ranked = [name for name in ranked_columns(model) if name not in model.schema.left_out]
    leading = set(ranked[:_TABLES_SHOWN])
    names = [name for name in model.schema.used if name in leading]
    blocks += [textbook.prior_table(model), *parameter_tables(model, names, _LINES_PER_TABLE)]
    if hidden := len(ranked) - len(leading):
        more = Plural(
            "... and {count} more column; name it to see it.",
            "... and {count} more columns; name one to see it.",
            hidden,
        )
        blocks.append(Paragraph(more))
    return blocks


def importance_table(model: Model) -> Table:
    importances, left_out = ranked_columns(model), model.schema.left_out
    greatest = max(importances.values()) or 1
    rows: list[list[object]] = []
    for name, share in importances.items():
        figures = ["", ""] if name in left_out else [f"{share:.1%}", Bar(share / greatest)]
        rows.append([shortened(name), kind_name(model.column_kinds.get(name, _LEFT_OUT)), *figures])
    below = [_why_left_out(model, name) for name in list(left_out)[:_NAMES_SHOWN]]
    if model.scoring_terms and not model.profile.strengths:
        below.append(
            tr("This model has no profile of its training rows, so importances are rough.")
        )
    return Table(
        [tr("column"), tr("kind"), tr("importance"), ""], rows, left=(0, 1, 3), below=below
    )


def _why_left_out(model: Model, name: str) -> str:
    return tr(
        "{name:q} was left out, as {reason}.", name=name, reason=tr(model.schema.left_out[name])
    )


def _interactions(model: Model) -> list[tuple[tuple[str, ...], float]]:
    """A strength is measured from the middle of two classes, and log odds from one to the other."""
    scale = 2 if len(model.classes) == 2 else 1
    return [(part, scale * strength) for part, strength in ranked_interactions(model)]


def _interaction_table(model: Model) -> list[Block]:
    leading = _interactions(model)[:_INTERACTIONS_SHOWN]
    rows = [[shortened(part_name(columns), 100), f"{size:.3f}"] for columns, size in leading]
    return [Table([tr("leading interactions"), tr("mean size, in log odds")], rows)] if rows else []


# One column or two. An observed rate is a plain count, in which every other column plays a part.
# An effect is what the model adds for this column, given that it also has the others.


def _column_table(model: Model, effect: Effect) -> Table:
    """A line for each value: its rows, rate and effect, as suits the number of classes."""
    cells, rarer = _cells_to_show(effect), positive_class(model.class_counts)
    rates, sizes = effect.observed_rates[cells], effect_sizes(model, effect.evidence[cells])
    columns: list[tuple[str, Sequence[object]]] = [
        (axis_title(effect, 0), [shortened(effect.names[0][cell]) for cell in cells]),
        (tr("uses") if effect.is_words else tr("rows"), _written(effect.rows[cells], ",.0f")),
    ]
    if rarer is not None:
        rate = tr("estimated rate") if effect.expected else tr("observed rate")
        columns.append((rate, _written(rates[:, rarer], ".1%")))
        columns.append((tr("effect"), _written(sizes[:, 0], _SIGNED)))
        columns += two_sided_bars(sizes[:, 0], model.classes[1 - rarer], model.classes[rarer], 10)
        left = [0, 5]
    elif len(model.classes) <= _CLASSES_SIDE_BY_SIDE:
        labels, left = [shortened(label, LABEL_WIDTH) for label in model.classes], [0]
        for label, own in zip(labels, rates.T, strict=True):
            columns.append((tr("rate of {label}", label=label), _written(own, ".1%")))
        for label, own in zip(labels, sizes.T, strict=True):
            columns.append((tr("effect on {label}", label=label), _written(own, _SIGNED)))
    else:
        columns.append((tr("highest rates"), [_leaders(model, own, ".0%") for own in rates]))
        columns.append((tr("greatest effects"), [_leaders(model, own, _SIGNED) for own in sizes]))
        left = [0, 2, 3]
    header, figures = zip(*columns, strict=True)
    below = textbook.more_lines(len(effect.rows) - len(cells))
    return Table(header, list(zip(*figures, strict=True)), left=left, below=below)


def _written(figures: np.ndarray, style: str) -> list[str]:
    return [format(figure, style) for figure in figures]


def _cells_to_show(effect: Effect) -> np.ndarray:
    """Ranges in their order, words from the most telling, and categories from the commonest."""
    if not effect.is_words and isinstance(effect.axes[0], Bins):
        return np.arange(len(effect.rows))
    strongest = np.argsort(-effect.strengths, kind="stable")[:_LINES_SHOWN]
    if effect.is_words:
        return strongest
    return strongest[np.argsort(-effect.rows[strongest], kind="stable")]


def axis_title(effect: Effect, position: int) -> str:
    """The column of one axis of an effect, with the gap or the part of a date that it reads."""
    column = shortened(effect.columns[position])
    axis = effect.axes[position] if effect.axes else None
    if isinstance(axis, Bins) and isinstance(axis.quantity, Gap):
        return tr("{column}: gap to {other}", column=column, other=shortened(axis.quantity.to))
    if isinstance(axis, Bins) and axis.quantity in _PARTS_OF_DATE:
        return tr(_PARTS_OF_DATE[axis.quantity], column=column)
    return column


def _leaders(model: Model, figures: np.ndarray, style: str, count: int = _LEADING_CLASSES) -> str:
    best = np.argsort(-figures, kind="stable")[:count]
    return joined(f"{shortened(model.classes[k], LABEL_WIDTH)} {figures[k]:{style}}" for k in best)


def _legend(model: Model, effect: Effect) -> Paragraph:
    lines = [tr("Rate: the share of those training rows that were observed in a class.")]
    if (rarer := positive_class(model.class_counts)) is not None:
        lines[0] = tr(
            "Rate: the share of {label:q} in those training rows. Overall it is {share:.1%}.",
            label=model.classes[rarer],
            share=model.class_counts[rarer] / model.class_counts.sum(),
        )
    if effect.expected:
        lines.append(
            tr("The model keeps no count of these ranges, so rows and rates are estimates.")
        )
    lines.append(_meaning_of_effect(model))
    if not isinstance(model.settings, Classic):
        lines.append(
            tr("An effect allows for the other columns, so it may disagree with the rate.")
        )
    forms = model.forms_by_column[effect.columns[0]]
    if effect.is_partial:
        lines.append(partial_effect_line())
    elif any(len(form.columns) > 1 for form in forms):
        lines.append(tr("This column also acts together with others, so its effect is an average."))
    return Paragraph(*lines)


def _meaning_of_effect(model: Model) -> str:
    if (rarer := positive_class(model.class_counts)) is not None:
        label = model.classes[rarer]
        return tr("Effect: what the model adds to the log odds of {label:q}.", label=label)
    return tr("Effect: what the model adds to a class's log score. At 0 it keeps its prior.")


def partial_effect_line() -> str:
    return tr("This leaves out the column's share of the joint density. Train again to see it.")


def _pair_effect_table(model: Model, effect: Effect) -> Table:
    """A grid of the effect, with the first column's values down the side."""
    sizes = effect_sizes(model, effect.evidence)
    if len(model.classes) == 2:
        grid = [_written(line, _SIGNED) for line in sizes[..., 0]]
        legend = [_meaning_of_effect(model)]
    else:
        grid = [[_leaders(model, cell, _SIGNED, 1) for cell in line] for line in sizes]
        legend = [tr("Each cell names the class that it favours most."), _meaning_of_effect(model)]
    for axis, names in zip(effect.axes, effect.names, strict=True):
        # The cells of any other value and of an empty one may have no rows.
        if not isinstance(axis, Bins) and len(names) < axis.size - 2:
            legend.append(tr("Only the commonest values of {name:q} are shown.", name=axis.column))
    down, across = ([shortened(name, LABEL_WIDTH) for name in names] for names in effect.names)
    title = tr(
        "The effect of {first} (down) and {second} (across) together:",
        first=axis_title(effect, 0),
        second=axis_title(effect, 1),
    )
    rows = [[name, *line] for name, line in zip(down, grid, strict=True)]
    return Table(["", *across], rows, above=[title], below=legend)
