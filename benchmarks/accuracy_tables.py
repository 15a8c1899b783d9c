"""The tables that sum up the accuracy results."""

from collections.abc import Callable, Sequence
from statistics import fmean, geometric_mean

from formatting import duration, table
from records import Record

_REFERENCE = "CatBoost"
_FIRST = ("tuned", "tuned, pairs=0", _REFERENCE, "LightGBM")
_SHOWN_FOR_EACH_TABLE = ("tuned", _REFERENCE, "LightGBM", "MultinomialNB")
# The tuned model's targets, as ratios to the reference's log loss and time.
_MOST_MEAN_LOSS, _MOST_LOSS_ON_A_TABLE, _MOST_TIME = 0.96, 1.10, 0.01

# One model's records, by table.
ByTable = dict[str, Record]


def _by_model(results: list[Record]) -> dict[str, ByTable]:
    """Each model's records, on the tables that every model has run on."""
    models: dict[str, ByTable] = {name: {} for name in _FIRST}
    for record in results:
        models.setdefault(record["model"], {})[record["table"]] = record
    models = {name: tables for name, tables in models.items() if tables}
    shared = sorted(set.intersection(*map(set, models.values()))) if models else []
    return {name: {key: tables[key] for key in shared} for name, tables in models.items() if shared}


def _mean(tables: ByTable, figure: str) -> float:
    return fmean(record[figure] for record in tables.values())


def _ratios(tables: ByTable, reference: ByTable, figure: str) -> dict[str, float]:
    return {name: record[figure] / reference[name][figure] for name, record in tables.items()}


def summary(
    results: list[Record], word: Callable[[str], str] = str, only: Sequence[str] = ()
) -> str:
    """A line for each model. Log loss is relative to CatBoost's, if that was run."""
    models = _by_model(results)
    reference, rows = models.get(_REFERENCE), []
    for name, tables in models.items():
        if only and name not in only:
            continue
        if reference:
            log_loss = geometric_mean(_ratios(tables, reference, "log_loss").values())
        else:
            log_loss = _mean(tables, "log_loss")
        seconds = geometric_mean(record["seconds"] for record in tables.values())
        accuracy = _mean(tables, "accuracy")
        rows.append([word(name), f"{accuracy:.1%}", f"{log_loss:.3f}", duration(seconds)])
    loss_heading = "log loss, CatBoost = 1" if reference else "log loss"
    header = ["model", "accuracy", loss_heading, "time to fit, one thread"]
    return table(list(map(word, header)), rows)


def each_table(results: list[Record]) -> str:
    """A line for each table, with accuracy / log loss."""
    models = _by_model(results)
    shown = [name for name in _SHOWN_FOR_EACH_TABLE if name in models] or list(models)
    rows = []
    for name, first in next(iter(models.values()), {}).items():
        scores = (models[model][name] for model in shown)
        cells = [f"{score['accuracy']:.1%} / {score['log_loss']:.3f}" for score in scores]
        rows.append([name, f"{first['rows']:,}", first["classes"], *cells])
    return table(["table", "rows", "classes", *shown], rows)


def missed_targets(results: list[Record]) -> list[str]:
    """A sentence for each of the tuned model's targets beside CatBoost that it misses."""
    models = _by_model(results)
    tuned, reference = models.get("tuned"), models.get(_REFERENCE)
    if not tuned or not reference:
        return []
    missed = []
    accuracy, wanted = _mean(tuned, "accuracy"), _mean(reference, "accuracy")
    if accuracy < wanted:
        missed.append(f"Mean accuracy is {accuracy:.2%}; the target is CatBoost's {wanted:.2%}.")
    losses = _ratios(tuned, reference, "log_loss")
    time_ratio = geometric_mean(_ratios(tuned, reference, "seconds").values())
    limits = [
        ("Mean log loss", geometric_mean(losses.values()), _MOST_MEAN_LOSS),
        *((f"Log loss on {name}", loss, _MOST_LOSS_ON_A_TABLE) for name, loss in losses.items()),
        ("Time to fit", time_ratio, _MOST_TIME),
    ]
    for what, ratio, most in limits:
        if ratio > most:
            missed.append(f"{what} is {ratio:.3f} of CatBoost's; the target is {most:.2f} or less.")
    return missed
