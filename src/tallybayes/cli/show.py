"""The show command: which columns matter, and what each one says."""

from itertools import product
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from tallybayes.cli.console import bar, print_json, print_table, say, shortened
from tallybayes.cli.options import Json, ModelFile
from tallybayes.cli.reading import open_model
from tallybayes.cli.train import describe
from tallybayes.errors import counted

if TYPE_CHECKING:
    from tallybayes.model.importance import Ranked
    from tallybayes.model.model import Model
    from tallybayes.terms.base import Line

# The overview is cut to these sizes; one column's page and JSON hold more.
_TABLES_SHOWN = 20
_LINES_IN_OVERVIEW = 12
_LINES_OF_COLUMN = 200
_PAIRS_SHOWN = 10
_CLASSES_SIDE_BY_SIDE = 6


def show(
    model: ModelFile,
    column: Annotated[str | None, Parameter(help="Show this column's table or curve.")] = None,
    /,
    *,
    as_json: Json = False,
) -> None:
    """Rank a model's columns, or show one column's table or curve.

    For example:

        tallybayes show wine.json
        tallybayes show wine.json alcohol
    """
    fitted = open_model(model)
    from tallybayes.data.inputs import find_column
    from tallybayes.model.importance import ranked_parts

    parts = ranked_parts(fitted)
    if column is None:
        overview = _overview(fitted, parts)
        print_json(overview) if as_json else _print_overview(fitted, overview)
        return
    name = find_column(column, [it.name for it in fitted.schema.columns], str(model))
    own = next((ranked for ranked in parts if ranked.part == (name,)), None)
    print_json(_column(fitted, name, own)) if as_json else _print_column(fitted, name, own)


def _overview(model: "Model", parts: list["Ranked"]) -> dict[str, Any]:
    from tallybayes.model.importance import column_importances

    ranking = sorted(column_importances(model, parts).items(), key=lambda item: -item[1])
    return {
        "target": model.schema.target.name,
        "settings": model.settings,
        "rows": model.rows,
        "class_counts": model.by_label(model.class_counts),
        "prior": model.by_label(model.prior),
        "columns": [
            {
                "name": name,
                "kind": model.column_kinds.get(name),
                "importance": share,
                "left_out": model.schema.left_out.get(name),
            }
            for name, share in ranking
        ],
        "pairs": [{"columns": part, "effect": size} for part, _, size in parts if len(part) > 1],
    }


def _print_overview(model: "Model", overview: dict[str, Any]) -> None:
    from tallybayes.model.explanation import part_name
    from tallybayes.model.workings import classic_terms, prior_line

    describe(model)
    say()
    top = overview["columns"][0]["importance"] or 1
    rows = (
        [shortened(it["name"]), "left out", "", it["left_out"]]
        if it["left_out"]
        else [
            shortened(it["name"]),
            it["kind"],
            f"{it['importance']:.1%}",
            bar(it["importance"] / top, 20),
        ]
        for it in overview["columns"]
    )
    print_table(["column", "kind", "importance", ""], rows, left=(0, 1, 3))
    if pairs := overview["pairs"][:_PAIRS_SHOWN]:
        say()
        rows = ([part_name(it["columns"]), f"{it['effect']:.1%}"] for it in pairs)
        print_table(["leading pairs", "probability moved"], rows)
    if terms := classic_terms(model):
        say()
        _print_lines(model, "", [prior_line(model)], 1)
        leading = {it["name"] for it in overview["columns"][:_TABLES_SHOWN]}
        for name, term in terms.items():
            if name in leading:
                say()
                _print_lines(model, name, term.parameters(name), _LINES_IN_OVERVIEW)
        if len(terms) > _TABLES_SHOWN:
            say(
                f"... and {counted(len(terms) - _TABLES_SHOWN, 'more column')}; name one to see it."
            )


def _column(model: "Model", name: str, own: "Ranked | None") -> dict[str, Any]:
    from tallybayes.model.workings import classic_terms

    found: dict[str, Any] = {
        "name": name,
        "kind": model.column_kinds.get(name),
        "left_out": model.schema.left_out.get(name),
    }
    if term := classic_terms(model).get(name):
        found["table"] = {line.name: model.by_label(line.values) for line in term.parameters(name)}
    if own:
        cells = zip(own.profile.axes[0], own.profile.counts, own.profile.evidence, strict=True)
        found["values"] = [
            {"value": value, "rows": model.by_label(rows), "evidence": model.by_label(logs)}
            for value, rows, logs in cells
        ]
    return found


def _print_column(model: "Model", name: str, own: "Ranked | None") -> None:
    import numpy as np

    from tallybayes.model.importance import cell_effects
    from tallybayes.model.workings import classic_terms

    if name in model.schema.left_out or own is None:
        say(
            f"{name} was left out, as {model.schema.left_out.get(name, 'it gives no evidence alone')}."
        )
        return
    if term := classic_terms(model).get(name):
        _print_lines(model, name, term.parameters(name), _LINES_OF_COLUMN)
        if own.profile.positions is None:
            return
        say()
    profile = own.profile
    cells = np.arange(len(profile.counts))
    if profile.positions is None:
        cells = np.argsort(-cell_effects(model, profile), kind="stable")[:_LINES_OF_COLUMN]
    shares = np.ascontiguousarray(np.log(model.prior.clip(1e-300)) + profile.evidence[cells])
    model.normalise(shares)
    say(f"The probabilities that {name} ({model.column_kinds[name]}) gives on its own:")
    header, rows = _shares_table(model, shares)
    counts = (f"{count:,.0f}" for count in profile.counts[cells].sum(1))
    print_table(
        [shortened(name), "expected rows" if profile.expected else "rows", *header],
        (
            [shortened(profile.axes[0][cell]), count, *row]
            for cell, count, row in zip(cells, counts, rows, strict=True)
        ),
        left=(0, len(header) + 1),
    )
    _say_more(len(profile.counts) - len(cells))


def _shares_table(model: "Model", shares: Any) -> tuple[list[str], list[list[Any]]]:
    labels = [shortened(label, 20) for label in model.classes]
    if len(labels) > _CLASSES_SIDE_BY_SIDE:
        best = ((row, (-row).argsort()[:3]) for row in shares)
        return ["likeliest"], [
            [", ".join(f"{labels[k]} {row[k]:.0%}" for k in ks)] for row, ks in best
        ]
    rows = [[*(f"{share:.1%}" for share in row), bar(row[-1], 20)] for row in shares]
    return [*labels, f"P({labels[-1]})"], rows


def _print_lines(model: "Model", title: str, lines: list["Line"], limit: int) -> None:
    def cell(line: "Line", k: int) -> str:
        return f"{line.formulas[k]} = {line.values[k]:.6g}".removeprefix(" = ")

    labels, shown = [shortened(label, 20) for label in model.classes], lines[:limit]
    if len(labels) <= _CLASSES_SIDE_BY_SIDE:
        rows = [
            [shortened(line.name), *(cell(line, k) for k in range(len(labels)))] for line in shown
        ]
        print_table([shortened(title), *labels], rows)
    else:
        shown = shown[: max(limit * _CLASSES_SIDE_BY_SIDE // len(labels), 4)]
        pairs = product(shown, enumerate(labels))
        rows = [[shortened(line.name), label, cell(line, k)] for line, (k, label) in pairs]
        print_table([shortened(title), "class", ""], rows, left=(0, 1))
    _say_more(len(lines) - len(shown))


def _say_more(lines: int) -> None:
    if lines:
        say(f"... and {counted(lines, 'more line')}; `show MODEL COL --json` has all.")
