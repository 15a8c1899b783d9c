"""Rewrite the docs' speed tables and chart from the saved results."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"
README = DOCS.parent / "README.md"
_BILLION, _WORKERS = 10**9, 100
_HEADLINE = [
    *(("classic", data) for data in ("numbers", "mixed pandas frame", "sparse counts")),
    ("tuned", "2 classes"),
]

Result = dict[str, Any]


def read(section: str) -> list[Result]:
    return list(map(json.loads, (RESULTS / f"{section}.jsonl").read_text().splitlines()))


def rewrite(page: Path, name: str, text: str) -> None:
    """Replace what stands between <!-- name --> and <!-- /name -->."""
    marks = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    content, found = marks.subn(lambda _: text + "\n", page.read_text("utf-8"))
    if not found:
        raise ValueError(f"{page} has no place for {name}")
    page.write_text(content, "utf-8")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> str:
    """Markdown, in which all but the first `words` columns are set to the right."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def ratio(result: Result) -> float:
    return result["peer"]["seconds"] / result["ours"]["seconds"]


def speed_up(result: Result) -> str:
    digits = 0 if ratio(result) >= 10 else 1 if ratio(result) >= 2 else 2
    return f"{'>' * result['peer']['stopped']}{ratio(result):.{digits}f}x"


def _times(result: Result) -> list[str]:
    return [duration(result[side]["seconds"]) for side in ("ours", "peer")]


def _memory(result: Result) -> str:
    return " / ".join(f"{result[side]['megabytes']:,.0f}" for side in ("ours", "peer"))


def _grid_summary(cells: list[Result]) -> str:
    features, interfaces = (
        dict.fromkeys(it[key] for it in cells) for key in ("feature", "interface")
    )
    rows = []
    for learner, interface in product(("classic", "tuned"), interfaces):
        row = [learner, interface]
        for feature in features:
            key = learner, interface, feature
            ratios = [
                ratio(it) for it in cells if (it["learner"], it["interface"], it["feature"]) == key
            ]
            row.append(f"{geometric_mean(ratios):.1f} ({min(ratios):.2g})" if ratios else "")
        rows.append(row)
    return table(["learner", "interface", *features], rows, words=2)


def _slower(cells: list[Result]) -> str:
    rows = []
    for feature in dict.fromkeys(it["feature"] for it in cells):
        own = [it for it in cells if it["feature"] == feature]
        lags = [it["ours"]["seconds"] - it["peer"]["seconds"] for it in own if ratio(it) < 1]
        rows.append([feature, f"{len(lags)} of {len(own)}", duration(max(lags)) if lags else ""])
    return table(["feature", "cells slower than the peer", "by at most"], rows)


def _large(results: list[Result]) -> None:
    sizes = {it["rows"]: it["bytes"] for it in results}
    header = ["", *(f"{rows:,} rows, {size / 1e9:.1f} GB" for rows, size in sizes.items())]
    rows = (
        [work]
        + [
            f"{duration(it['seconds'])}, {it['megabytes']:,.0f} MB"
            for it in results
            if it["work"] == work
        ]
        for work in dict.fromkeys(it["work"] for it in results)
    )
    rewrite(DOCS / "large-data.md", "large", table(header, rows))
    largest = {it["work"]: it for it in results if it["rows"] == max(sizes)}
    share = _BILLION / max(sizes) / _WORKERS
    size = sizes[max(sizes)] * share * _WORKERS / 1e9
    classic, tuned = (share * largest[it]["seconds"] for it in ("train --classic", "train"))
    rewrite(
        DOCS / "large-data.md",
        "billion",
        f"This is not a measurement. A billion rows like those above are {size:.0f} GB of CSV.\n"
        f"At the measured rates, {_WORKERS} two-core workers would each count their share in about "
        f"{classic:.0f} s for the classic model,\nand {tuned:.0f} s for the tuned one.",
    )


def _chart(results: list[Result]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    shown = [it for it in results if "pass" not in it["beside"]]
    shown.sort(key=lambda it: (it["work"].startswith("classic"), ratio(it)))
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072B2" if it["work"].startswith("classic") else "#E69F00" for it in shown]
    bars = axes.barh([it["work"] for it in shown], list(map(ratio, shown)), color=colours)
    axes.bar_label(bars, list(map(speed_up, shown)), padding=3)
    axes.set_xlabel("times as fast as scikit-learn (classic) or LightGBM (tuned)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.08, y=0.01)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})


def _headline(targets: list[Result]) -> str:
    by_work = {it["work"]: it for it in reversed(targets)}
    rows = (
        [f"{learner}, {data}", by_work[f"{learner} fit, {data}"]["beside"]]
        + [speed_up(by_work[f"{learner} {step}, {data}"]) for step in ("fit", "predict_proba")]
        for learner, data in _HEADLINE
    )
    return table(["model and input", "times as fast as", "fit", "predict_proba"], rows, words=2)


def main() -> None:
    page, targets = DOCS / "benchmarks.md", read("targets")
    header = ["work", "beside", "ours", "peer", "speed-up", "added MB, ours / peer"]
    rows = ([it["work"], it["beside"], *_times(it), speed_up(it), _memory(it)] for it in targets)
    rewrite(page, "targets", table(header, rows, words=2))
    rows = ([it["work"], it["beside"], *_times(it)] for it in read("start-up"))
    rewrite(page, "start-up", table(header[:4], rows, words=2))
    rows = ([it["work"], *_times(it), f"{1 / ratio(it):.1f}"] for it in read("reading"))
    rewrite(page, "reading", table(["table", "read_table", "polars.read_csv", "ratio"], rows))
    rewrite(page, "grid", _grid_summary(read("grid")))
    rewrite(page, "slower", _slower(read("grid")))
    rewrite(README, "speed", _headline(targets))
    _large(read("large"))
    _chart(targets)


if __name__ == "__main__":
    main()
