"""The HTML files, as Chromium lays them out on a phone and on a desk, in both themes."""

import json
import re
import shutil
import subprocess

import pytest
from support.pages import CLAIMS, PAGE

from derive.rendering.pages import save_page
from derive.rendering.reports import save_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, view => {
  const page = view.document, all = query => [...page.querySelectorAll(query)];
  const brightness = colour => +colour.match(/\\d+/)[0];
  return {
    overflow: [page.documentElement, ...all(".display")]
      .filter(e => e.scrollWidth > e.clientWidth + 2).length,
    heights: all(".maths svg").map(svg => svg.getBoundingClientRect().height),
    missing: all("use").filter(use => !page.querySelector(use.getAttribute("href"))).length,
    foreign: all("script, img, link, b, i").length,
    paper: brightness(view.getComputedStyle(page.body).backgroundColor),
    ink: brightness(view.getComputedStyle(all("use")[0]).fill),
  };
}));
</script>"""


@pytest.mark.parametrize("dark", [False, True])
def test_pages_and_reports_are_readable(tmp_path, dark):
    files = save_page(PAGE, tmp_path / "page.html"), save_report(CLAIMS, tmp_path / "report.html")
    frames = (f'<iframe src="{f.name}" width="{w}"></iframe>' for f in files for w in (360, 1000))
    (tmp_path / "frames.html").write_text(MEASURE + "".join(frames))
    flags = "headless no-sandbox disable-gpu disable-background-networking dump-dom"
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
        (tmp_path / "frames.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    views = json.loads(re.search("<body>(.*)</body>", dom, re.S)[1])
    assert len(views) == 4
    for view in views:
        assert (view["overflow"], view["missing"], view["foreign"]) == (0, 0, 0)
        assert view["heights"] and all(4 < height < 100 for height in view["heights"])
        assert (view["paper"] < 60, view["ink"] > 180) == (dark, dark)
