"""Time tallybayes beside what a user would otherwise run, and save the results.

python benchmarks/speed.py --tables FOLDER          every case
python benchmarks/speed.py --only 'classic-*' sql   these cases; the other results are kept
python benchmarks/speed.py --quick                  every case on tiny inputs, and nothing saved
"""

import argparse
import logging
import multiprocessing
import sys
import tempfile
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from operator import itemgetter
from pathlib import Path

import formatting
import records
from cases import all_cases
from cases.case import Case, Setup
from labelled import table_paths
from records import Record
from stopwatch import Stopwatch, Timing

# Each child is forked from a process that has imported these, which saves it two seconds.
# polars is not among them, because it cannot work after a fork.
_PRELOADED = ["contenders", "labelled", "stopwatch", "lightgbm", "scipy.stats", "sklearn.datasets"]


def _run_side(setup: Setup, name: str, side: str) -> dict[str, Timing]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    stopwatch = Stopwatch(repeat=not setup.quick)
    getattr(all_cases(setup)[name], side)(stopwatch)
    return stopwatch.results()


def _in_child(setup: Setup, name: str, side: str) -> dict[str, Timing]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
        return child.submit(_run_side, setup, name, side).result()


def measure(setup: Setup, case: Case) -> list[Record]:
    ours, peer = (_in_child(setup, case.name, side) for side in ("ours", "peer"))
    return [
        {
            "case": case.name,
            "section": case.section,
            "about": case.about,
            "step": comparison.step,
            "beside": comparison.beside,
            "target": comparison.target,
            "match_loss": comparison.match_loss,
            "most_megabytes": comparison.most_megabytes,
            "ours": ours[comparison.step],
            "peer": (ours | peer)[comparison.against or comparison.step],
        }
        for comparison in case.comparisons
    ]


def _line(record: Record) -> str:
    ours, peer = (formatting.duration(record[side]["seconds"]) for side in ("ours", "peer"))
    ratio, losses = formatting.times(records.speed_up(record)), formatting.log_losses(record)
    line = f"  {record['step']:30} {ours:>8} {peer:>8} {ratio:>7}  {losses:13}"
    if target := formatting.target(record):
        line += "  target " + target.replace("**missed**", "MISSED")
    return line.rstrip()


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], metavar="CASE", help="names, which may hold *")
    add("--skip", nargs="+", default=[], metavar="CASE", help="names to leave out")
    add("--list", action="store_true", help="list the cases, and run none")
    add("--quick", action="store_true", help="check that the cases run; the times mean nothing")
    add("--tables", type=Path, metavar="FOLDER", help="CSV files whose label is the column class")
    add("--earlier", type=Path, metavar="SRC", help="an earlier version, to compare start-up with")
    add("--results", type=Path, metavar="FOLDER", help="save here, even with --quick")
    options = parser.parse_args()
    if options.tables and not table_paths(options.tables):
        parser.error(f"{options.tables} has no CSV files")
    if options.earlier and not (options.earlier / "tallybayes").is_dir():
        parser.error(f"{options.earlier} does not hold the package tallybayes")
    return options


def _choose(cases: dict[str, Case], only: list[str], skip: list[str]) -> list[Case]:
    for pattern in only + skip:
        if not any(fnmatch(name, pattern) for name in cases):
            sys.exit(f"No case is named {pattern}. See --list.")
    return [
        case
        for name, case in cases.items()
        if any(fnmatch(name, pattern) for pattern in only)
        and not any(fnmatch(name, pattern) for pattern in skip)
    ]


def run(setup: Setup, cases: list[Case], saved: Path | None) -> list[str]:
    """Run, print and save each case. Gives the names of those that failed."""
    measured, failed = [], []
    print(f"  {'':30} {'ours':>8} {'peer':>8} {'ratio':>7}  log losses")
    for case in cases:
        start = time.perf_counter()
        try:
            results = measure(setup, case)
        except Exception:
            print(f"{case.name}: FAILED\n{traceback.format_exc()}", flush=True)
            failed.append(case.name)
            results = [{"case": case.name, "section": "failed"}]
        else:
            print(f"{case.name}: {case.about} ({time.perf_counter() - start:.0f} s)")
            print(*map(_line, results), sep="\n", flush=True)
            measured += results
        if saved:
            records.replace(saved, results, key=itemgetter("case"))
    if means := records.real_table_means(measured):
        print(means[0]["about"], *map(_line, means), sep="\n")
    missed = dict.fromkeys(record["case"] for record in measured + means if records.misses(record))
    print("Missed a target:", " ".join(missed) or "none")
    print("Failed:", " ".join(failed) or "none")
    return failed


def main() -> None:
    options = _parse_arguments()
    multiprocessing.set_forkserver_preload(_PRELOADED)
    tables = table_paths(options.tables) if options.tables else {}
    folder = options.results or (None if options.quick else records.RESULTS)
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(Path(scratch), options.quick, tables, options.earlier)
        cases = _choose(all_cases(setup), options.only, options.skip)
        if options.list:
            print(*(f"{case.name:30} {case.about}" for case in cases), sep="\n")
        elif run(setup, cases, folder and folder / "speed.jsonl"):
            sys.exit(1)


if __name__ == "__main__":
    main()
