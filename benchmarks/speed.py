"""Time tallybayes beside its peers, save the results, and rewrite the docs' tables from them.

python benchmarks/speed.py                       everything
python benchmarks/speed.py targets start-up      some sections
python benchmarks/speed.py grid --rows 5000 --interface pandas     a look, which is not saved
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import grid
import publish
import reading
import targets

SECTIONS = ("targets", "start-up", "reading", "large", "grid")


def line(result: dict[str, Any]) -> str:
    words = [str(value) for value in result.values() if not isinstance(value, dict)]
    if "peer" in result:
        ours, peer = result["ours"], result["peer"]
        words.append(f"| {publish.duration(ours['seconds'])} {ours['megabytes']:.0f} MB")
        words.append(f"| {publish.duration(peer['seconds'])} {peer['megabytes']:.0f} MB")
        words.append(f"| {publish.speed_up(result)}")
    return " ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--rows", type=int, action="append")
    parser.add_argument("--interface", choices=grid.INTERFACES, action="append")
    parser.add_argument("--learner", choices=grid.LEARNERS, action="append")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    runs = {
        "targets": targets.in_memory,
        "start-up": targets.start_up,
        "reading": reading.clean_files,
        "large": targets.large_files,
        "grid": lambda folder: grid.cells(
            folder,
            given.rows or list(grid.WIDE),
            given.interface or grid.INTERFACES,
            given.learner or list(grid.LEARNERS),
        ),
    }
    warnings.simplefilter("ignore")
    saving = not (given.rows or given.interface or given.learner)
    for section in given.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            path = (publish.RESULTS if saving else Path(folder)) / f"{section}.jsonl"
            with path.open("w") as file:
                for result in runs[section](Path(folder)):
                    print(line(result), flush=True)
                    print(json.dumps(result), file=file, flush=True)
    if saving:
        publish.main()


if __name__ == "__main__":
    main()
