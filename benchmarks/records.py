"""The saved results, one JSON object on each line, and what follows from them."""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).parent / "results"

Record = dict[str, Any]

# For the geometric mean over the real tables: the least speed-up of each step over LightGBM.
_REAL_TABLE_TARGETS = {"fit": 2.5, "predict_proba": 5}


def read(path: Path) -> list[Record]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def replace(path: Path, records: list[Record], key: Callable[[Record], object]) -> None:
    """Save `records` in the place of those that have the same key, or else at the end."""
    groups: dict[object, list[Record]] = {}
    for record in read(path):
        groups.setdefault(key(record), []).append(record)
    for new_key in map(key, records):
        groups[new_key] = [record for record in records if key(record) == new_key]
    lines = [json.dumps(record) + "\n" for group in groups.values() for record in group]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(lines), "utf-8")


def speed_up(record: Record) -> float:
    return record["peer"]["seconds"] / record["ours"]["seconds"]


def misses(record: Record) -> list[str]:
    """What falls short of its target: any of "speed", "log loss" and "memory"."""
    missed = []
    if record["target"] is not None and speed_up(record) < record["target"]:
        missed.append("speed")
    if record["match_loss"] and record["ours"]["log_loss"] > record["peer"]["log_loss"]:
        missed.append("log loss")
    if (most := record.get("most_megabytes")) and record["ours"]["megabytes"] > most:
        missed.append("memory")
    return missed


def real_table_means(records: list[Record]) -> list[Record]:
    """A record for each step, whose figures are geometric means over the real tables."""
    means = []
    for step, target in _REAL_TABLE_TARGETS.items():
        tables = [
            record for record in records if record["section"] == "real" and record["step"] == step
        ]
        if not tables:
            continue
        mean = tables[0] | {"case": "real-mean", "section": "real-mean", "target": target}
        mean["about"] = f"geometric mean of {len(tables)} real tables"
        for side in ("ours", "peer"):
            mean[side] = {
                figure: geometric_mean(table[side][figure] for table in tables)
                for figure in ("seconds", "log_loss")
            }
        means.append(mean)
    return means
