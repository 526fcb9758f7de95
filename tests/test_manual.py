"""The examples in the README and in docs/ run, and the gallery is current."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONAL = ("torch", "jax", "duckdb")


def run_command(line):
    arguments = shlex.split(line, comments=True)[1:]
    done = subprocess.run([sys.executable, "-m", "derive", *arguments], capture_output=True)
    found_a_slip = arguments[0] == "check" and done.returncode == 1
    assert b"Traceback" not in done.stderr and (done.returncode == 0 or found_a_slip), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "outputs", tmp_path / "outputs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            for line in re.findall(r"(?:^|&& )(derive .*)", code.replace("\\\n", ""), re.MULTILINE):
                run_command(line)
            continue
        for module in OPTIONAL:
            if re.search(rf"^import {module}\b", code, re.MULTILINE):
                pytest.importorskip(module)
        exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_gallery_is_current():
    gallery = runpy.run_path(str(ROOT / "outputs" / "build.py"))["build_gallery"]()
    stored = {name: (ROOT / "outputs" / name).read_text("utf-8") for name in gallery}
    assert stored == gallery, "run `python outputs/build.py`"
