"""Fill the marked tables of the README and the docs, and draw the chart, from the saved results.

A page holds a table between the lines <!-- name --> and <!-- /name -->.
"""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import accuracy_tables
import records
from formatting import duration, log_losses, speed_table, table, times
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
    "real-mean": "tuned, the modern tables",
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
    "tuned, the modern tables": "调优模型，上述真实表格",
    "tuned, a million rows of numbers": "调优模型，100 万行数值",
}
# The sections of the speed results, and whether each shows memory.
_SHOWS_MEMORY = {
    "classic": True,
    "tuned": True,
    "cores": False,
    "small": False,
    "medium": False,
    "features": False,
    "onnx": False,
    "csv": False,
    "formats": False,
    "commands": False,
    "start-up": False,
    "large": True,
}


def _in_chinese(text: str) -> str:
    return _CHINESE.get(text, text)


def _steps(speed: list[Record], case: str) -> dict[str, Record]:
    return {record["step"]: record for record in speed if record["case"] == case}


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


def _real_tables(speed: list[Record]) -> str:
    rows = []
    real = [record for record in speed if record["section"] in ("real", "real-mean")]
    for case in dict.fromkeys(record["case"] for record in real):
        fit, predict = _steps(real, case).values()
        seconds = [duration(fit[side]["seconds"]) for side in ("ours", "peer")]
        ratios = [times(records.speed_up(step)) for step in (fit, predict)]
        rows.append([fit["about"], *seconds, *ratios, log_losses(fit)])
    header = ["table", "our fit", "LightGBM's", "fit speed-up", "predict speed-up"]
    return table([*header, "log loss, ours / LightGBM"], rows)


def _missed(speed: list[Record], modern: list[Record], failed: list[str]) -> str:
    lines = [f"- Modern tables: {sentence}" for sentence in accuracy_tables.missed_targets(modern)]
    for record in speed:
        place = f"- `{record['case']}`, {record['step']}"
        if "speed" in records.misses(record):
            ratio, target = times(records.speed_up(record)), times(record["target"])
            lines.append(f"{place}: {ratio} beside {record['beside']}; the target is {target}.")
        if "log loss" in records.misses(record):
            lines.append(f"{place}: log loss is above the peer's ({log_losses(record)}).")
    lines += [f"- `{case}` failed to run." for case in failed]
    return "\n".join(lines) or "Every target is met."


def _slower(speed: list[Record]) -> str:
    """The steps without a target that a peer does faster, by case."""
    steps: dict[str, list[str]] = {}
    for record in speed:
        # The peers of these two sections do less work than we do, and only set a scale.
        if record["section"] in ("large", "start-up") or record["target"] is not None:
            continue
        if (ratio := records.speed_up(record)) < 1:
            steps.setdefault(record["case"], []).append(f"{record['step']} ({times(ratio)})")
    return "\n".join(f"- `{case}`: {'; '.join(slow)}" for case, slow in steps.items()) or "None."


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
    for suite in ("modern", "tables", "text"):
        if results := records.read(folder / f"{suite}.jsonl"):
            texts[f"{suite}-mean"] = accuracy_tables.summary(results, word)
            texts[f"{suite}-each"] = accuracy_tables.each_table(results)
    if modern := records.read(folder / "modern.jsonl"):
        texts["headline-accuracy"] = accuracy_tables.summary(modern, word, _HEADLINE_MODELS)
    speed, failed = _read_speed(folder)
    if not speed:
        return texts
    for section, memory in _SHOWS_MEMORY.items():
        if results := [record for record in speed if record["section"] == section]:
            texts[section] = speed_table(results, memory)
    if _steps(speed, "real-mean"):
        texts["real"] = _real_tables(speed)
    if steps := _steps(speed, "file-2gb"):
        texts["billion"] = _billion(steps)
    texts["headline-speed"] = _headline_speed(speed, word)
    texts["missed"] = _missed(speed, modern, failed)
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

    classic = [record for record in speed if record["section"] == "classic"]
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
