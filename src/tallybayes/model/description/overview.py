"""A model as a whole: what it predicts, which columns matter, and a classic model's tables."""

from collections import Counter, defaultdict

from tallybayes.display import Bar, Block, Paragraph, Table, shortened
from tallybayes.errors import Plural, tr
from tallybayes.locale.wording import joined, translatable
from tallybayes.model.description.parameters import parameter_tables, prior_table
from tallybayes.model.explanation import part_name
from tallybayes.model.importance import column_importances, ranked_interactions
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Density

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


def kind_name(kind: str) -> str:
    """How a column is treated, in the current language."""
    return tr(kind) if kind in _KIND_NAMES else kind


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
    return [target_line(model.schema.target.name, chosen_by_name), size, joined(_method(model))]


def _method(model: Model) -> list[object]:
    columns = tr("{count:columns}", count=len(model.schema.used))
    settings = model.settings
    if isinstance(settings, Classic):
        phrases: list[object] = [
            tr("Classic model, alpha {alpha:g}", alpha=settings.alpha),
            columns,
        ]
        if settings.parents == "tree":
            phrases.append(tr("with a tree of parents (TAN)"))
        elif settings.parents is not None:
            phrases.append(tr("with {name:q} as the parent (SPODE)", name=settings.parents))
        return phrases
    phrases = [tr("Tuned model"), columns]
    if interactions := sum(len(part) > 1 for part in model.parts):
        phrases.append(Plural("{count} interaction", "{count} interactions", interactions))
    densities = [form for form in model.forms if isinstance(form, Density)]
    numbers = {name for density in densities for name in density.columns}
    if len(numbers) > 1:
        phrases.append(tr("a joint density of {count:columns}", count=len(numbers)))
    return phrases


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


def ranked_columns(model: Model) -> dict[str, float]:
    """Each column's importance, the greatest first."""
    return dict(sorted(column_importances(model).items(), key=lambda item: -item[1]))


def overview_blocks(model: Model) -> list[Block]:
    importances = ranked_columns(model)
    blocks: list[Block] = [Paragraph(*headline(model)), _importance_table(model, importances)]
    if not isinstance(model.settings, Classic):
        return blocks + _interaction_table(model)
    ranked = [name for name in importances if name not in model.schema.left_out]
    leading = set(ranked[:_TABLES_SHOWN])
    names = [name for name in model.schema.used if name in leading]
    blocks += [prior_table(model), *parameter_tables(model, names, _LINES_PER_TABLE)]
    if hidden := len(ranked) - len(leading):
        more = Plural(
            "... and {count} more column; name it to see it.",
            "... and {count} more columns; name one to see it.",
            hidden,
        )
        blocks.append(Paragraph(more))
    return blocks


def _importance_table(model: Model, importances: dict[str, float]) -> Table:
    left_out = model.schema.left_out
    greatest = max(importances.values()) or 1
    rows = [
        [shortened(name), tr(_LEFT_OUT), "", ""]
        if name in left_out
        else [
            shortened(name),
            kind_name(model.column_kinds[name]),
            f"{share:.1%}",
            Bar(share / greatest),
        ]
        for name, share in importances.items()
    ]
    return Table(
        [tr("column"), tr("kind"), tr("importance"), ""],
        rows,
        left=(0, 1, 3),
        below=[why_left_out(model, name) for name in list(left_out)[:_NAMES_SHOWN]],
    )


def why_left_out(model: Model, name: str) -> str:
    return tr(
        "{name:q} was left out, as {reason}.", name=name, reason=tr(model.schema.left_out[name])
    )


def _interaction_table(model: Model) -> list[Block]:
    leading = ranked_interactions(model)[:_INTERACTIONS_SHOWN]
    rows = [[shortened(part_name(columns), 100), f"{size:.2f}"] for columns, size in leading]
    return [Table([tr("leading interactions"), tr("mean size, in log odds")], rows)] if rows else []
