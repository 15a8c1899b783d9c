"""Kernels give their answers whatever state the compile cache is in."""

import json
import runpy
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import Cache, CacheImpl, IndexDataCacheFile

from tallybayes import NaiveBayes, TunedNaiveBayes
from tallybayes.kernels.compiler import kernel


def doubled(number):
    return 2 * number


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_anew(cache, suffix):
    kernel(doubled)(1)
    (path,) = cache.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert kernel(doubled)(21) == 42
    repaired = kernel(doubled)
    assert (repaired(21), sum(repaired.compiled.stats.cache_hits.values())) == (42, 1)


def test_a_full_disk_only_costs_the_cache(cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(doubled)(21) == 42


def test_kernels_run_where_no_cache_is_writable(monkeypatch):
    # Numba then finds no place for a cache. Permissions cannot stage that for root.
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    compiled = kernel(doubled)
    assert (compiled(21), compiled.compiled.stats.cache_path) == (42, None)


@pytest.mark.filterwarnings("error")
def test_without_the_compiler_a_kernel_overflows_as_quietly(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert kernel(doubled)(np.uint64(2**63 + 1)) == 2


def test_a_change_to_an_imported_kernel_reaches_its_cached_caller(tmp_path):
    top = "from tallybayes.kernels.compiler import kernel\n"
    (tmp_path / "outer.py").write_text(
        f"{top}from inner import inner\n@kernel\ndef outer():\n    return inner()\nprint(outer())\n"
    )
    for answer in "1", "22":
        (tmp_path / "inner.py").write_text(f"{top}@kernel\ndef inner():\n    return {answer}\n")
        assert subprocess.check_output([sys.executable, tmp_path / "outer.py"]).split() == [
            answer.encode()
        ]


def test_a_failed_write_never_leaves_the_index_pointing_at_other_code(cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    def version(answer):
        source = cache / "edited.py"
        source.write_text(f"def answer(number):\n    return {answer}\n")
        return kernel(runpy.run_path(str(source), run_name=__name__)["answer"])

    assert version(1)(0) == 1
    with monkeypatch.context() as full_disk:
        full_disk.setattr(IndexDataCacheFile, "_save_data", refuse)
        assert version(22)(0) == 22
    assert version(22)(0) == 22


@pytest.mark.parametrize(
    ("home", "name"),
    [
        (numba.core.caching, "FunctionCache"),
        (numba.core.runtime, "rtsys"),
        (Cache, "_index_key"),
        (IndexDataCacheFile, "load"),
    ],
)
def test_a_private_name_that_numba_moves_only_costs_the_cache(cache, monkeypatch, home, name):
    kernel(doubled)(1)
    monkeypatch.delattr(home, name)
    assert kernel(doubled)(21) == 42


@pytest.mark.parametrize("learner", [NaiveBayes, TunedNaiveBayes])
def test_a_new_process_scores_a_few_rows_alike_without_numba(learner, customers, tmp_path):
    X, y = customers(1000)
    X["age"] = X["age"].astype("float32")
    y = y.mask((X["age"] > 45) & (X["visits"] > 1), "leave")
    model = learner().fit(X, y)
    model.save(tmp_path / "model.json")
    X[:16].to_pickle(tmp_path / "rows")
    script = (
        "import sys, pandas, tallybayes\n"
        "print(tallybayes.load('model.json').predict_proba(pandas.read_pickle('rows')).tolist())\n"
        "assert 'numba' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), model.predict_proba(X[:16]), rtol=1e-12)
