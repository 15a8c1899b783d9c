"""Measure again every figure that the README and the docs publish, and publish it.

python benchmarks/remeasure.py DATA --holdout FOLDER/holdout

DATA holds the folders modern, tables and text. The peers' accuracy and steadiness do not change
with our code, so the slow peers' saved results are kept. Every speed-up is measured on both sides.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

_STAGES = ("accuracy", "embeddings", "steadiness", "speed")


def _commands(options: argparse.Namespace) -> list[list[object]]:
    """Each script with its arguments."""
    modern, ours = options.data / "modern", ["--models", "tuned", "classic"]
    tables = [modern, options.data / "tables"]
    earlier = ["--earlier", options.earlier] if options.earlier else []
    commands: list[list[object]] = [
        *(["accuracy", folder, *ours, "tuned, pairs=0", "LightGBM"] for folder in tables),
        *([["accuracy", options.holdout]] if options.holdout else []),
        ["accuracy", options.data / "text", *ours],
        *([["embeddings", options.embeddings]] if options.embeddings else []),
        ["steadiness", modern, "--models", "tuned"],
        ["speed", "--tables", modern, *earlier],
    ]
    return [*(command for command in commands if command[0] in options.only), ["publish"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path)
    add("--holdout", type=Path, metavar="FOLDER", help="score these too; only for a release")
    add("--embeddings", type=Path, metavar="FILE", help="the input of embeddings.py")
    add("--earlier", type=Path, metavar="SRC", help="an earlier version, to compare start-up with")
    add("--only", nargs="+", choices=_STAGES, default=_STAGES, help="the stages to run")
    options = parser.parse_args()
    if options.holdout and options.holdout.resolve().name != "holdout":
        parser.error("the folder of held-out tables must be named holdout")
    failed = []
    for script, *arguments in _commands(options):
        start, path = time.perf_counter(), Path(__file__).with_name(f"{script}.py")
        if subprocess.run([sys.executable, path, *map(str, arguments)], check=False).returncode:
            failed.append(path.name)
        print(f"{path.name} took {time.perf_counter() - start:.0f} s.\n", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
