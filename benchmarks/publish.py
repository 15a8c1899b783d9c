"""Fill the marked tables of the README and the docs, and draw the chart, from the saved results.

A page holds a table between the lines <!-- name --> and <!-- /name -->.
"""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import accuracy_tables
import embeddings
import records
import steadiness
from formatting import duration, log_losses, speed_grid, speed_table, table, target, times
from records import RESULTS, Record

ROOT = Path(__file__).parents[1]
_MARKED = re.compile(r"(<!-- ([\w-]+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)
_BILLION, _WORKERS = 10**9, 100

_HEADLINE_MODELS = ("tuned", "CatBoost", "LightGBM", "logistic regression", "classic", "GaussianNB")
_HEADLINE_CASES = {
    "classic-array": "classic, a million rows of numbers",
    "classic-pandas": "classic, a million rows of mixed columns",
    "classic-sparse": "classic, a million rows of sparse counts",
    "classic-text": "classic, 200,000 texts",
    "real-mean": "tuned, the development tables",
    "rules-1m": "tuned, a million rows of numbers",
}
_CHINESE = {
    "model": "模型",
    "accuracy": "准确率",
    "log loss": "对数损失",
    "log loss, CatBoost = 1": "对数损失（CatBoost = 1）",
    "time to fit, one thread": "训练用时（单线程）",
    "tuned": "调优模型",
    "classic": "经典模型",
    "logistic regression": "逻辑回归",
    "model and input": "模型与输入",
    "times as fast as": "速度倍数的比较对象",
    "fit": "训练",
    "predict": "预测",
    "log loss, ours / peer": "对数损失（本库 / 对方）",
    "LightGBM, 400 trees": "LightGBM（400 棵树）",
    "classic, a million rows of numbers": "经典模型，100 万行数值",
    "classic, a million rows of mixed columns": "经典模型，100 万行数值与类别",
    "classic, a million rows of sparse counts": "经典模型，100 万行稀疏计数",
    "classic, 200,000 texts": "经典模型，20 万条文本",
    "tuned, the development tables": "调优模型，开发用的真实表格",
    "tuned, a million rows of numbers": "调优模型，100 万行数值",
}
# The sections of the speed results that the docs show in full, and whether each shows memory.
_SHOWS_MEMORY = {"serving": False, "onnx": False, "commands": False, "large": True}
# The peers of these sections do less work than we do, and only set a scale.
_UNEQUAL_WORK = ("large", "start-up")
# A step that is slower than its peer is listed if it takes this much longer.
_NOTICEABLE_SECONDS = 0.05


def _in_chinese(text: str) -> str:
    return _CHINESE.get(text, text)


def _steps(speed: list[Record], case: str) -> dict[str, Record]:
    return {record["step"]: record for record in speed if record["case"] == case}


def _section(speed: list[Record], section: str) -> list[Record]:
    return [record for record in speed if record["section"] == section]


def _headline_speed(speed: list[Record], word: Callable[[str], str]) -> str:
    rows = []
    for case, title in _HEADLINE_CASES.items():
        if steps := _steps(speed, case):
            ratios = [
                times(records.speed_up(steps[step])) if step in steps else ""
                for step in ("fit", "predict_proba")
            ]
            losses = log_losses(steps["fit"]) if title.startswith("tuned") else ""
            rows.append([word(title), word(steps["fit"]["beside"]), *ratios, losses])
    header = ["model and input", "times as fast as", "fit", "predict", "log loss, ours / peer"]
    return table(list(map(word, header)), rows, words=2)


def _missed(speed: list[Record], holdout: list[Record], failed: list[str]) -> str:
    lines = [f"- Held-out tables: {line}" for line in accuracy_tables.missed_targets(holdout)]
    for record in speed:
        if not (missed := records.misses(record)):
            continue
        found = {
            "speed": f"{times(records.speed_up(record))} beside {record['beside']}",
            "log loss": f"a log loss of {log_losses(record)} beside the peer",
            "memory": f"{record['ours'].get('megabytes')} MB",
        }
        reached, wanted = " and ".join(map(found.get, missed)), target(record).split(":")[0]
        lines.append(f"- {record['about']}; {record['step']}: {reached}. The target is {wanted}.")
    lines += [f"- `{case}` failed to run." for case in failed]
    return "\n".join(lines) or "Every target is met."


def _slower(speed: list[Record]) -> str:
    """The steps without a target that a peer does faster. The slight ones are only counted."""
    steps = [record for record in speed if record["section"] not in _UNEQUAL_WORK]
    slower = [one for one in steps if one["target"] is None and records.speed_up(one) < 1]
    listed = [
        record | {side: {"seconds": record[side]["seconds"]} for side in ("ours", "peer")}
        for record in slower
        if record["ours"]["seconds"] - record["peer"]["seconds"] >= _NOTICEABLE_SECONDS
    ]
    slight = (
        f"Slower by less than {duration(_NOTICEABLE_SECONDS)}: "
        f"{len(slower) - len(listed)} more of all {len(steps)} steps."
    )
    return f"{speed_table(listed)}\n\n{slight}" if listed else slight


def _first_run(steps: dict[str, Record]) -> str:
    lines = [
        [f"`{step}`", *(duration(record[side]["seconds"]) for side in ("ours", "peer"))]
        for step, record in steps.items()
    ]
    return table(["on wine.csv", "the first run", "later runs"], lines)


def _billion(steps: dict[str, Record]) -> str:
    rows_in_file, gigabytes_in_file = 13_000_000, 2.03
    scale = _BILLION / rows_in_file
    classic, tuned = (
        steps[step]["ours"]["seconds"] * scale / _WORKERS for step in ("train --classic", "train")
    )
    return (
        "This is not a measurement. "
        f"A billion rows like those above are {gigabytes_in_file * scale:.0f} GB of CSV.\n"
        f"At the measured rates, {_WORKERS} two-core workers would each count their share in "
        f"about {classic:.0f} s for the classic model,\nand {tuned:.0f} s for the tuned one."
    )


def _read_speed(folder: Path) -> tuple[list[Record], list[str]]:
    """The comparisons, with the means over the real tables, and the cases that failed."""
    saved = records.read(folder / "speed.jsonl")
    speed = [record for record in saved if record["section"] != "failed"]
    failed = [record["case"] for record in saved if record["section"] == "failed"]
    return speed + records.real_table_means(speed), failed


def tables(folder: Path, word: Callable[[str], str] = str) -> dict[str, str]:
    """The text for each marker that has results. `word` translates those of the README."""
    texts = {}
    for suite in ("holdout", "modern", "tables", "text"):
        results = records.read(folder / f"{suite}.jsonl")
        if any(record["model"] == "tuned" for record in results):
            texts[f"{suite}-mean"] = accuracy_tables.summary(results, word)
            texts[f"{suite}-each"] = accuracy_tables.each_table(results)
    holdout = records.read(folder / "holdout.jsonl")
    if "holdout-mean" in texts:
        texts["headline-accuracy"] = accuracy_tables.summary(holdout, word, _HEADLINE_MODELS)
    for name, summary in (("steadiness", steadiness.summary), ("embeddings", embeddings.summary)):
        if results := records.read(folder / f"{name}.jsonl"):
            texts[name] = summary(results)
    speed, failed = _read_speed(folder)
    if not speed:
        return texts
    for section, memory in _SHOWS_MEMORY.items():
        if results := _section(speed, section):
            texts[section] = speed_table(results, memory)
    for learner, results in (
        ("classic", _section(speed, "classic")),
        ("tuned", _section(speed, "real-mean") + _section(speed, "tuned")),
    ):
        if results:
            texts[learner] = speed_grid(results, ["fit", "predict_proba", "explain"])
    for marker, case, text_of in (
        ("billion", "file-2gb", _billion),
        ("first-run", "first-run", _first_run),
    ):
        if steps := _steps(speed, case):
            texts[marker] = text_of(steps)
    texts["headline-speed"] = _headline_speed(speed, word)
    texts["missed"] = _missed(speed, holdout, failed)
    texts["slower"] = _slower(speed)
    return texts


def fill(page: Path, texts: dict[str, str]) -> set[str]:
    """Replace the page's marked tables, where there is a text for them. Gives its markers."""

    def filled(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        return f"{opening}{texts[name]}\n{closing}" if name in texts else match[0]

    content = page.read_text("utf-8")
    page.write_text(_MARKED.sub(filled, content), "utf-8")
    return {match[2] for match in _MARKED.finditer(content)}


def draw_chart(speed: list[Record], path: Path) -> None:
    """Bars of the classic model's speed-ups on large inputs."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    classic = _section(speed, "classic")
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for step, shift, colour in (("fit", -0.2, "#0072B2"), ("predict_proba", 0.2, "#E69F00")):
        shown = [record for record in classic if record["step"] == step]
        ratios = list(map(records.speed_up, shown))
        places = [place + shift for place in range(len(shown))]
        bars = axes.barh(places, ratios, height=0.4, color=colour, label=step)
        axes.bar_label(bars, list(map(times, ratios)), padding=3)
    inputs = [record["about"].replace(" rows of ", " rows of\n") for record in shown]
    axes.set_yticks(range(len(shown)), inputs)
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as scikit-learn")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.08, y=0.01)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _warn_of_gaps(path: Path) -> None:
    """Means of accuracy cover only the tables that every model has run on."""
    runs = Counter(record["model"] for record in records.read(path) if "model" in record)
    if len(set(runs.values())) > 1:
        print(f"{path.name}: not every model has run on every table: {dict(runs)}")


def main(root: Path = ROOT, folder: Path = RESULTS) -> None:
    for path in sorted(folder.glob("*.jsonl")):
        _warn_of_gaps(path)
    english, chinese = tables(folder), tables(folder, _in_chinese)
    placed: set[str] = set()
    for page in sorted([*root.glob("README*.md"), *root.glob("docs/*.md")]):
        markers = fill(page, chinese if page.name.endswith(".zh.md") else english)
        placed |= markers
        if unfilled := sorted(markers - set(english)):
            print(f"{page.name}: no results for {', '.join(unfilled)}")
    if unplaced := sorted(set(english) - placed):
        print(f"No page has a place for {', '.join(unplaced)}")
    if "classic" in english:
        draw_chart(_read_speed(folder)[0], root / "docs" / "images" / "speed.svg")


if __name__ == "__main__":
    main()
