import importlib
import os
import warnings
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from tallybayes import TallyWarning
from tallybayes.cli import run

os.environ["TALLYBAYES_LANG"] = "en"

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, suppress_health_check=[*HealthCheck]
)
settings.load_profile("quick")

Outcome = namedtuple("Outcome", "status out err")


@pytest.fixture(autouse=True)
def _quiet_notes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TallyWarning)
        yield


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. It must exit with `status`."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        outcome = Outcome(run(list(map(str, arguments))), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return command


@pytest.fixture
def script(monkeypatch):
    """Imports a module of the benchmarks by its name."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


def make_customers(rows=300, seed=0):
    """Numbers, counts, categories, booleans, dates, text and empty cells, with three classes."""
    rng = np.random.default_rng(seed)
    label = rng.integers(3, size=rows)
    words = np.array(["good", "slow", "cheap", "好", "难吃", "very", "the", "service"])
    frame = pd.DataFrame(
        {
            "spend": rng.normal(1000 + 150 * label, 200).round(2),
            "age": rng.normal(40, 8 + 3 * label).round(1),
            "visits": rng.poisson(1 + label),
            "plan": np.array(["basic", "pro", "企业", "o'neil"])[
                (label + rng.binomial(3, 0.25, rows)) % 4
            ],
            "member": rng.random(rows) < 0.3 + 0.2 * label,
            "joined": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(300, size=rows) + 20 * label, "D"),
            "review": [" ".join(words[(k + rng.binomial(7, 0.3, 12)) % 8]) for k in label],
        }
    )
    for name in ("spend", "plan", "joined", "review"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    return frame, pd.Series(np.array(["leave", "stay", "升级"])[label], name="class")


@pytest.fixture(scope="session")
def customers():
    return make_customers


@pytest.fixture(scope="session", params=["sqlite", "duckdb", "postgres"])
def db(request):
    from databases import opened

    with opened(request.param) as database:
        yield database
