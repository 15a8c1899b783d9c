"""How a browser lays the page out, and that users' text stays text."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tallybayes import NaiveBayes, make_report

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
HOSTILE = ["<script>alert(1)</script>", "$x_1$", '_"a" & {{ b }}', "会员等级", "</svg><!--"]


def hostile_table():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=400)
    cells = {name: np.take(HOSTILE, label + rng.integers(4, size=400)) for name in HOSTILE[:3]}
    cells |= {name: rng.normal(label) for name in HOSTILE[3:]}
    return pd.DataFrame(cells), pd.Series(np.take(["$是$", "_<b>no"], label), name="<i>y")


# Runs in a page that frames the report at several widths, since a window cannot be so narrow.
_PROBE = """<body><script>
const results = [];
for (const width of [375, 1200]) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.style = `width:${width}px;height:800px;border:0`;
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    if (!page.querySelector("h1")) return;
    const texts = [...page.querySelectorAll("svg text")];
    const spills = texts.filter(text => {
      const box = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
      return box.left < chart.left - 8 || box.right > chart.right + 8;
    });
    results.push({
      overflow: root.scrollWidth - root.clientWidth,
      injected: page.querySelectorAll("script, i, img").length,
      heading: page.querySelector("h1").textContent,
      texts: texts.map(text => text.textContent),
      spills: spills.map(text => text.textContent),
      smallest: Math.min(...texts.map(text => parseFloat(getComputedStyle(text).fontSize)
        * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))),
    });
    document.querySelector("pre").textContent = JSON.stringify(results);
  };
  frame.src = "page.html";
}
</script><pre></pre>"""


def in_browser(report, folder):
    report.save(folder / "page.html")
    (folder / "probe.html").write_text(_PROBE)
    command = [
        BROWSER,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        *("--dump-dom", (folder / "probe.html").as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert len(views) == 2
    for view in views:
        assert view["overflow"] == view["injected"] == 0
        assert view["spills"] == []
        assert view["smallest"] >= 7
    return views[0]


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_hostile_names_appear_as_written_in_a_browser(tmp_path):
    view = in_browser(make_report(*hostile_table(), NaiveBayes()), tmp_path)
    assert view["heading"] == "Predicting <i>y"
    assert {*HOSTILE, "$是$", "_<b>no"} <= set(view["texts"])


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_26_classes_and_500_columns_fit_a_phone(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(26, size=600)
    X = pd.DataFrame(rng.normal(rng.normal(0, 0.2, (26, 500))[y])).add_prefix("measurement ")
    report = make_report(X, [f"class {chr(65 + k)}" for k in y], train_fraction=0.7)
    assert "class Z" in in_browser(report, tmp_path)["texts"]
    assert (tmp_path / "page.html").stat().st_size < 3_000_000
