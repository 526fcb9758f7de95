"""Single identities against Math-Verify, and a page of notes. `growth` has longer ones."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import math_verify
from sympy.core.cache import clear_cache

import derive
from benchmarks.inputs import generate_notes
from benchmarks.timing import Row, measure_best, measure_command, summarize_rows

IDENTITIES = [
    (r"\frac{k}{p} - \frac{n-k}{1-p}", r"\frac{k-np}{p(1-p)}"),
    (r"(a+b)^3", r"a^3 + 3a^2b + 3ab^2 + b^3"),
    (r"\frac{n}{n+v} x + \frac{v}{n+v} m", r"\frac{nx + vm}{n+v}"),
    (r"\frac{1}{1+e^{-z}}", r"\frac{e^z}{1+e^z}"),
    (r"-\frac{n}{2v} + \frac{s}{2v^2}", r"\frac{s - nv}{2v^2}"),
    (r"\ln(a^2 b)", r"2\ln a + \ln b"),
    (r"\frac{2}{t} - \frac{1}{1+t} - m", r"\frac{2 + t - mt - mt^2}{t(1+t)}"),
    (r"(x-m)^2 - (x-w)^2", r"(w-m)(2x+m-w)"),
]


def with_math_verify(left: str, right: str) -> bool:
    return math_verify.verify(math_verify.parse(f"${left}$"), math_verify.parse(f"${right}$"))


def run() -> Iterator[Row]:
    cold = partial(measure_best, before=clear_cache)
    rows = [
        Row(
            f"`{left} = {right}`",
            cold(partial(derive.check, f"$${left} = {right}$$")),
            "Math-Verify",
            cold(partial(with_math_verify, left, right)),
        )
        for left, right in IDENTITIES
    ]
    yield from rows
    yield summarize_rows("one identity, geometric mean", rows, "2×")
    text = generate_notes(120)
    yield Row("`derive.check`, 120 lines", cold(partial(derive.check, text), 3))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "notes.md")
        path.write_text(text, "utf-8")
        yield Row("`derive check`, 120 lines", measure_command("check", path).seconds, target="2 s")
