"""How much input is accepted, and for how long it may be worked on."""

import ctypes
import threading
import time
from collections.abc import Callable
from functools import wraps

from derive.errors import DeriveError

DOCUMENT_BYTES = 20_000_000
MODEL_CHARACTERS = 10_000
FORMULA_CHARACTERS = 20_000
NESTING_DEPTH = 50
MACRO_DEPTH = 50
INPUT_DEPTH = 20
NUMBER_DIGITS = 1_000
POWER = 1_000
PARAMETERS = 100
SHEET_PROBLEMS = 200
READING_SECONDS = 4.0
DERIVATION_SECONDS = 20.0
CLAIM_SECONDS = 4.0

_REPEAT_SECONDS = 0.1
_MAX_WALL_TIME_FACTOR = (
    3  # However busy the machine, work is stopped after so many times its seconds.
)


class DeriveTimeoutError(DeriveError):
    """A computation was stopped at its deadline."""


def limit_derivation_time[**P, T](work: Callable[P, T]) -> Callable[P, T]:
    """Give each call of a function the time that one derivation may take."""

    @wraps(work)
    def timed(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_with_timeout(DERIVATION_SECONDS, lambda: work(*args, **kwargs), "the derivation")

    return timed


def run_with_timeout[T](seconds: float, work: Callable[[], T], what: str = "this") -> T:
    """Return `work()`, or raise `DeriveTimeoutError` if it computes for longer than `seconds`.

    This is the backstop behind the size limits. Signals reach only the main thread and a worker
    process would have to import SymPy again, so a watchdog raises inside the calling thread.
    That stops Python code, not one long C call: huge powers must be refused before they are built.
    """

    class Deadline(BaseException):
        """Not an `Exception`, which libraries swallow; one class a call, so that calls can nest."""

    caller = ctypes.c_ulong(threading.get_ident())
    finished = threading.Event()
    guard = threading.Lock()
    running = True
    started = time.process_time(), time.monotonic()

    def watch() -> None:
        wait = seconds
        while not finished.wait(wait):
            # On a busy machine the work has had less time than the clock says.
            owed = seconds - (time.process_time() - started[0])
            if owed > 0 and time.monotonic() - started[1] < _MAX_WALL_TIME_FACTOR * seconds:
                wait = max(min(owed, seconds), _REPEAT_SECONDS)
                continue
            with guard:
                if not running:
                    return
                ctypes.pythonapi.PyThreadState_SetAsyncExc(caller, ctypes.py_object(Deadline))
            wait = _REPEAT_SECONDS

    try:
        try:
            threading.Thread(target=watch, daemon=True).start()
            return work()
        finally:
            running = False
            with guard:  # Waits for a watchdog that is about to raise, so that it lands here.
                finished.set()
    except Deadline:
        raise DeriveTimeoutError(
            f"{what} took more than {seconds:g} seconds, so it was stopped"
        ) from None
