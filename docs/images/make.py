"""Rebuild derive.png from the product's real output: `python docs/images/make.py`.

It needs Chromium, and Pillow, which the `plot` extra brings.
"""

import io
import re
import shutil
import subprocess
import tempfile
from html import escape
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

import derive
from derive.api.report import check_document
from derive.checker.extraction import open_text
from derive.rendering.reports import report_text
from derive.rendering.terminal import Screen

MODEL = "x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)"
RULES = ("Log-likelihood", "Posterior", "Differentiate", "Result")
NOTES = r"""Our belief about the mean is
$$p(\theta) = \frac{1}{\sqrt{2\pi}} e^{-(\theta-\mu)^2/2}$$
and the slope of its log is
$$\frac{d}{d\theta} \log p(\theta) = \theta - \mu$$
"""
SIZE = (1320, 724)
LAYOUT = """<style>
body { display: grid; grid-template-columns: 1fr 1fr; gap: 18px; height: 100vh; padding: 14px;
       background: #e9edf2; font-size: 16px; }
.card { overflow: hidden; border-radius: 10px; background: white; box-shadow: 0 1px 5px #0003; }
.card pre { margin: 0; padding: 12px 18px; font: 13.5px/1.7 "DejaVu Sans Mono", monospace; }
.command, .terminal { background: #20252d; color: #f2f2f0; }
.card .command { font-size: 13px; font-weight: bold; }
.terminal .command { padding-bottom: 0; }
.terminal pre + pre:not(.command) { padding-top: 4px; }
.claim { margin: 22px 18px; padding: .7em 1em; }
.claim pre { padding: 6px 0; }
.claim p { font-size: .85em; }
main { padding: 0 22px; }
h1 { display: none; }
.steps > li { display: none; padding: .5em 0; border: 0; }
.steps p { font-size: .85em; }
</style>"""


def derivation() -> str:
    """The HTML page, with only a few steps showing, under their true numbers."""
    estimator = derive.map(MODEL)
    shown = "".join(
        f".steps > li:nth-child({number}) {{ display: block; counter-set: step {number - 1}; }}"
        for number, step in enumerate(estimator.steps, 1)
        if step.rule in RULES
    )
    return estimator.render("html").replace("</head>", f"{LAYOUT}<style>{shown}</style></head>")


def terminal(report: derive.Report) -> str:
    console = Console(record=True, width=200, file=io.StringIO())
    console.print(Text.from_ansi(report_text(report.claims, Screen(70, colour=True)).strip()))
    output = console.export_html(theme=MONOKAI, inline_styles=True, code_format="{code}")
    return (
        f"{command('cat notes.md')}<pre>{escape(NOTES)}</pre>"
        f"{command('derive check notes.md -o report.html')}<pre>{output}</pre>"
    )


def error_card(report: derive.Report) -> str:
    """The error as the HTML report shows it, with the glyphs that it needs."""
    parts = r'<article class="claim wrong".*?</article>|<svg class="glyphs".*?</svg>'
    return "".join(re.findall(parts, report.render("html"), re.S))


def command(line: str) -> str:
    return f'<pre class="command">$ {escape(line)}</pre>'


def picture() -> str:
    report = check_document(open_text(NOTES, "notes.md"))
    assert report.wrong, "the picture is meant to show a caught slip"
    heading = command(f'derive map "{MODEL}" -o map.html')
    checking = f'<div class="terminal">{terminal(report)}</div>{error_card(report)}'
    page = derivation().replace("<main>", f'<div class="card">{heading}<main>')
    return page.replace("</main>", f'</main></div><div class="card">{checking}</div>')


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        page, shot = Path(directory, "page.html"), Path(directory, "shot.png")
        page.write_text(picture(), "utf-8")
        flags = [
            *("headless", "no-sandbox", "hide-scrollbars", "disable-background-networking"),
            *(
                "disable-lcd-text",
                "force-device-scale-factor=2",
                f"user-data-dir={directory}/profile",
            ),
            *(f"window-size={SIZE[0]},{SIZE[1]}", f"screenshot={shot}"),
        ]
        chromium = shutil.which("chromium") or "chromium-browser"
        arguments = [chromium, *(f"--{flag}" for flag in flags), page.as_uri()]
        subprocess.run(arguments, check=True, capture_output=True, timeout=120)
        image = Image.open(shot).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        image.save(Path(__file__).with_name("derive.png"), optimize=True)


if __name__ == "__main__":
    main()
