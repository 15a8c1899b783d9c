"""What a user sees while work is compiled or under way."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tallybayes.cli import console

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    command = [sys.executable, "-m", "tallybayes", "train", WINE, "--classic", "-o", "m.json"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [
        subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
        for _ in range(2)
    ]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


@pytest.mark.parametrize(
    ("is_terminal", "seconds", "is_drawn"), [(True, 2, True), (True, 0.1, False), (False, 2, False)]
)
def test_long_work_on_a_terminal_shows_its_speed_and_time_left(
    monkeypatch, capsys, is_terminal, seconds, is_drawn
):
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=iter([0, seconds]).__next__))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    for name, value in {"TERM": "xterm", "COLUMNS": "100", "TTY_COMPATIBLE": "1"}.items():
        monkeypatch.setenv(name, value)
    with console.progress_bar() as advance:
        if advance:
            advance("Counting", 10_000, 385_000)
    out, err = capsys.readouterr()
    assert not out
    assert "5,000 rows/s, 1:15 left" in err if is_drawn else not err
