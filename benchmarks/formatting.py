"""Figures and Markdown tables, as the docs and the terminal show them."""

from collections.abc import Iterable, Sequence

import records
from records import Record


def table(header: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> str:
    """Markdown, in which all but the first `words` columns are set to the right."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def duration(seconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    seconds = float(f"{seconds:.3g}")
    if seconds >= 1:
        return f"{seconds:,g} s"
    return f"{seconds * 1e3:g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:g} µs"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x" if ratio >= 1 else f"{ratio:.2g}x"


def target(record: Record) -> str:
    aims = [
        record["target"] and times(record["target"]),
        record["match_loss"] and "the peer's log loss",
        record.get("most_megabytes") and f"{record['most_megabytes']} MB",
    ]
    wanted = ", ".join(filter(None, aims))
    missed = records.misses(record)
    return f"{wanted}: **missed** ({', '.join(missed)})" if missed else wanted


def log_losses(record: Record) -> str:
    sides = record["ours"], record["peer"]
    return " / ".join(f"{side['log_loss']:.3f}" for side in sides if "log_loss" in side)


def megabytes(record: Record) -> str:
    return f"{record['ours']['megabytes']:,} / {record['peer']['megabytes']:,}"


def speed_grid(results: list[Record], steps: Sequence[str]) -> str:
    """A line for each case, with our time and the speed-up of each of these steps."""
    cases: dict[str, dict[str, Record]] = {}
    for record in results:
        cases.setdefault(record["case"], {})[record["step"]] = record
    rows = []
    for own in cases.values():
        cells = {
            step: f"{duration(record['ours']['seconds'])}, {times(records.speed_up(record))}"
            for step, record in own.items()
        }
        first = next(iter(own.values()))
        rows.append([first["about"], first["beside"], *(cells.get(step, "") for step in steps)])
    return table(["input", "beside", *steps], rows, words=2)


def speed_table(results: list[Record], memory: bool = False) -> str:
    """A line for each comparison. A column that would be empty is left out."""
    words = {
        "input": [record["about"] for record in results],
        "work": [record["step"] for record in results],
        "beside": [record["beside"] for record in results],
    }
    figures = {
        "ours": [duration(record["ours"]["seconds"]) for record in results],
        "peer": [duration(record["peer"]["seconds"]) for record in results],
        "speed-up": [times(records.speed_up(record)) for record in results],
        "target": [target(record) for record in results],
        "log loss, ours / peer": [log_losses(record) for record in results],
        "MB, ours / peer": [megabytes(record) if memory else "" for record in results],
    }
    columns = {name: cells for name, cells in (words | figures).items() if any(cells)}
    return table(list(columns), zip(*columns.values(), strict=True), words=len(words))
