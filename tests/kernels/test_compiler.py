"""Kernels give their answers whatever state the compile cache is in."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import CacheImpl, IndexDataCacheFile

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
    assert (repaired(21), sum(repaired.stats.cache_hits.values())) == (42, 1)


def test_a_full_disk_only_costs_the_cache(cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(doubled)(21) == 42


def test_kernels_run_where_no_cache_is_writable(monkeypatch):
    # Numba then finds no place for a cache. Permissions cannot stage that for root.
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    compiled = kernel(doubled)
    assert (compiled(21), compiled.stats.cache_path) == (42, None)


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
