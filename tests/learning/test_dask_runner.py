"""Dask, on a real cluster of worker processes."""

import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from tallybayes import NaiveBayes, TunedNaiveBayes, load
from tallybayes.io import chunks
from tallybayes.learning import dask_runner

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def table(customers):
    X, y = customers(3000)
    return X.assign(label=y).sort_values("label", ignore_index=True)


def spread(frame):
    return dd.from_pandas(frame, npartitions=7)


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_dask_frame_gives_the_one_machine_model(address, table, learner):
    wanted, frame = learner().fit(table, "label"), spread(table)
    with Client(address):
        model = learner().fit(frame.drop(columns="label"), frame.label)
        probabilities, labels = model.predict_proba(frame).compute(), model.predict(frame).compute()
    np.testing.assert_allclose(probabilities, wanted.predict_proba(table), atol=1e-9)
    assert (labels == wanted.predict(table)).all()


@dataclass
class Fatal:
    """A part that kills the first worker to read it."""

    part: object
    marker: Path

    def read(self):
        if not self.marker.exists():
            self.marker.touch()
            os._exit(1)
        return self.part.read()


def test_no_row_is_lost_or_counted_twice_when_a_worker_dies(address, table, tmp_path, monkeypatch):
    def with_a_fatal_part(*arguments, **options):
        source = dask_source(*arguments, **options)
        source.parts[4] = dask_runner.delayed(Fatal)(source.parts[4], tmp_path / "died")
        return source

    dask_source = dask_runner.dask_source
    monkeypatch.setattr(dask_runner, "dask_source", with_a_fatal_part)
    with Client(address):
        model = NaiveBayes().fit(spread(table), "label")
    assert (tmp_path / "died").exists()
    assert model.model_.rows == len(table)
    wanted = NaiveBayes().fit(table, "label").predict_proba(table)
    np.testing.assert_allclose(model.predict_proba(table), wanted, atol=1e-9)


@pytest.mark.parametrize("flags", [["--classic"], []])
def test_the_command_line_on_a_cluster(address, table, cli, monkeypatch, flags):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40_000)
    table.to_csv("rows.csv", index=False)
    cli("train", "rows.csv", *flags, "-o", "here.json")
    cli("train", "rows.csv", *flags, "-o", "there.json", "--scheduler", address)
    here, there = (load(name).predict_proba(table) for name in ("here.json", "there.json"))
    np.testing.assert_allclose(there, here, atol=1e-9)
    cli("predict", "here.json", "rows.csv", "-o", "here.csv")
    cli("predict", "here.json", "rows.csv", "-o", "one.csv", "--scheduler", address)
    cli("predict", "here.json", "rows.csv", "-o", "part-*.csv", "--scheduler", address)
    assert Path("one.csv").read_bytes() == Path("here.csv").read_bytes()
    parts = sorted(Path().glob("part-*.csv"))
    assert len(parts) > 3
    joined = pd.concat(map(pd.read_csv, parts), ignore_index=True)
    pd.testing.assert_frame_equal(joined, pd.read_csv("here.csv"))


def test_an_unreachable_scheduler(table, cli, monkeypatch):
    monkeypatch.setattr(dask_runner, "_CONNECT_SECONDS", 0.5)
    table.to_csv("rows.csv", index=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        outcome = cli("train", "rows.csv", "-o", "m", "--scheduler", nobody, status=2)
    assert f"cannot reach a Dask scheduler at {nobody}" in outcome.err


def test_a_missing_extra(table, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, dask_runner.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    table.to_csv("rows.csv", index=False)
    assert "[dask]" in cli("train", "rows.csv", "-o", "m", "--scheduler", "unused", status=2).err
