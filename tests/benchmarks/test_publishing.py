"""Saved benchmark results reach the docs, with their misses marked."""

from operator import itemgetter


def comparison(case, peer_seconds, target=None):
    return {
        "case": case,
        "section": "features",
        "about": f"{case} rows",
        "step": "fit",
        "beside": "a peer",
        "target": target,
        "match_loss": False,
        "ours": {"seconds": 1.0, "megabytes": 700},
        "peer": {"seconds": peer_seconds},
    }


def test_a_rerun_replaces_only_its_own_case(script, tmp_path):
    records, path = script("records"), tmp_path / "speed.jsonl"
    first, second, rerun = comparison("a", 1), comparison("b", 2), comparison("a", 3)
    for batch in ([first, first], [second], [rerun]):
        records.replace(path, batch, key=itemgetter("case"))
    assert records.read(path) == [rerun, second]


def test_misses_and_failures_are_listed(script, tmp_path):
    results = [
        comparison("met", 5, target=4),
        comparison("short", 3, target=4),
        comparison("slow", 0.5),
        comparison("close", 0.99),
        comparison("large", 2) | {"most_megabytes": 500},
        {"case": "broken", "section": "failed"},
    ]
    script("records").replace(tmp_path / "speed.jsonl", results, key=itemgetter("case"))
    tables = script("publish").tables(tmp_path)
    assert tables["missed"].splitlines() == [
        "- short rows; fit: 3x beside a peer. The target is 4x.",
        "- large rows; fit: 700 MB. The target is 500 MB.",
        "- `broken` failed to run.",
    ]
    assert tables["slower"].splitlines()[2:] == [
        "| slow rows | fit | a peer | 1 s | 500 ms | 0.5x |",
        "",
        "Slower by less than 50 ms: 1 more of all 5 steps.",
    ]


def test_pages_get_geometric_means_in_their_language(script, tmp_path):
    losses = {("tuned", "a"): 0.2, ("tuned", "b"): 0.4, ("CatBoost", "a"): 0.8}
    losses["CatBoost", "b"] = 0.4
    about = {"rows": 10, "classes": 2, "accuracy": 0.9, "seconds": 2}
    results = [
        about | {"model": model, "table": table, "log_loss": loss}
        for (model, table), loss in losses.items()
    ]
    script("records").replace(tmp_path / "holdout.jsonl", results, key=itemgetter("table", "model"))
    for name in ("README.md", "README.zh.md"):
        (tmp_path / name).write_text("<!-- headline-accuracy -->\nold\n<!-- /headline-accuracy -->")
    script("publish").main(tmp_path, tmp_path)
    assert "| tuned | 90.0% | 0.500 | 2 s |" in (tmp_path / "README.md").read_text("utf-8")
    assert "| 调优模型 | 90.0% | 0.500 | 2 s |" in (tmp_path / "README.zh.md").read_text("utf-8")
