from concurrent.futures import ThreadPoolExecutor

import pytest

from derive import limits
from derive.errors import DeriveError, Span, suggest_name


def spin():
    while True:
        try:
            sum(range(100))
        except Exception:
            continue


def test_work_that_finishes_gives_its_value():
    assert limits.run_with_timeout(5, lambda: 6 * 7) == 42


def test_endless_work_is_stopped_even_if_it_swallows_exceptions():
    with pytest.raises(limits.DeriveTimeoutError, match="the loop took more than"):
        limits.run_with_timeout(0.05, spin, "the loop")


def test_endless_work_is_stopped_in_another_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(limits.DeriveTimeoutError):
        pool.submit(limits.run_with_timeout, 0.05, spin).result(timeout=30)


def test_an_outer_deadline_passes_through_an_inner_one():
    with pytest.raises(limits.DeriveTimeoutError, match="outer"):
        limits.run_with_timeout(0.05, lambda: limits.run_with_timeout(60, spin, "inner"), "outer")


def test_an_error_underlines_its_cause_on_the_right_line():
    hint = suggest_name("nromal", ["Gamma", "Normal"])
    error = DeriveError("unknown", source="known a\nx ~ Nromal(a)", span=Span(12, 18), hint=hint)
    assert str(error).splitlines() == [
        "unknown",
        "  x ~ Nromal(a)",
        "      ^^^^^^",
        "hint: did you mean Normal?",
    ]
